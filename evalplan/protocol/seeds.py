"""One seed for each answer."""

from functools import lru_cache

from evalplan.records import digest, digest_values

GREEDY = 0
"""The sample number of the greedy answer. Sampled answers count from 1."""

# 52 bits: no collisions in practice, and exact in a JSON reader that holds numbers as floats.
_HEX_DIGITS = 13


def answer_seed(
    study_seed: int,
    entropy: str | None,
    model: str | None,
    benchmark: str,
    item_id: str,
    sample: int,
) -> int:
    """A hashed, non-negative seed. Only confirmation has `entropy`, so no pilot seed is reused.

    Without a `model`, every model gets the same stream on an item and sample.
    """
    item = _item_digest(study_seed, entropy, model, benchmark, item_id)
    return int(digest(f"{item} {sample}".encode())[:_HEX_DIGITS], 16)


@lru_cache(maxsize=4096)
def _item_digest(*identity: object) -> str:
    return digest_values("answer", *identity)
