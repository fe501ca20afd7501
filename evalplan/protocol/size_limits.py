"""Limits on what a protocol multiplies: a few lines of it can ask for any amount of work."""

from typing import TYPE_CHECKING, Any

from evalplan.errors import InputError
from evalplan.protocol.fields import fault

if TYPE_CHECKING:
    from evalplan.protocol.schema import Protocol

MAX_MODELS = 200
MAX_BENCHMARKS = 500
MAX_COMPARISONS = 10_000
MAX_GRADERS = 20
MAX_AMENDMENTS = 100
MAX_SHARED_CHARACTERS = 10_000
MAX_WORDING_CHARACTERS = 100_000_000
MAX_MODEL_ITEMS = 10_000_000
MAX_POSSIBLE_ANSWERS = 100_000_000


def check_sections(values: dict[str, Any]) -> None:
    """Before the shared settings are copied into every model and benchmark."""
    for key, most in (("models", MAX_MODELS), ("benchmarks", MAX_BENCHMARKS)):
        if isinstance(values.get(key), dict) and len(values[key]) > most:
            raise fault(f"is past the limit of {most:,} {key}.", key)
    for key in ("engine_args", "items"):
        if len(str(values.get(key))) > MAX_SHARED_CHARACTERS:
            raise fault(f"is past the limit of {MAX_SHARED_CHARACTERS:,} characters.", key)


def check_design(protocol: "Protocol") -> None:
    models, benchmarks = protocol.models.values(), protocol.benchmarks.values()
    if len(protocol.claims or protocol.pairs) * len(benchmarks) > MAX_COMPARISONS:
        raise fault(
            f"on all benchmarks are past the limit of {MAX_COMPARISONS:,}. List fewer.",
            "claims" if protocol.claims else "comparisons",
        )
    if any(len(benchmark.secondary_graders) >= MAX_GRADERS for benchmark in benchmarks):
        raise fault(f"has one that is past the limit of {MAX_GRADERS} graders.", "benchmarks")
    characters = len(models) * sum(len(benchmark.prompt) for benchmark in benchmarks)
    characters += len(benchmarks) * sum(len(model.prompt or "") for model in models)
    if characters > MAX_WORDING_CHARACTERS:
        raise fault(
            f"has prompts that, for all models, are past the limit of {MAX_WORDING_CHARACTERS:,} "
            "characters.",
            "benchmarks",
        )


def check_workload(protocol: "Protocol", items: int) -> None:
    """`items` counts the pilots and the pools of all benchmarks."""
    asked = len(protocol.models) * items
    answers = asked * (1 + protocol.decoding.pilot_samples)
    for what, count, most in (
        ("models × items", asked, MAX_MODEL_ITEMS),
        ("models × items × answers an item", answers, MAX_POSSIBLE_ANSWERS),
    ):
        if count > most:
            raise InputError(
                f"The study's {what} is {count:,}, past the limit of {most:,}. Lower items.pool."
            )
