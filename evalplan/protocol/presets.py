"""Ready-made benchmarks. A frozen study is compared with these, so a preset never changes."""

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "gsm8k": {
        "dataset": "openai/gsm8k",
        "config": "main",
        "split": "test",
        "revision": "740312add88f781978c0658806c59bc2815b9866",
        "prompt": (
            "{question}\n\nWork through the problem step by step. "
            "Finish with a line that holds #### followed by the final number alone."
        ),
        "reference": "answer",
        "reference_after": "####",
        "grader": "numeric",
        "max_tokens": 512,
    },
    "arc-challenge": {
        "dataset": "allenai/ai2_arc",
        "config": "ARC-Challenge",
        "split": "test",
        "revision": "210d026faf9955653af8916fad021475a3f00453",
        "prompt": (
            "{question}\n\n{choices}\n\n"
            'Pick the best option. Reply with "Answer: " followed by its label.'
        ),
        "reference": "answerKey",
        "choices": "choices",
        "constrain": "Answer: {label}",
        "grader": "choice",
        "max_tokens": 16,
    },
    "arithmetic": {
        "generator": "arithmetic",
        "prompt": "{question} Answer in one short sentence.",
        "grader": "numeric",
        "max_tokens": 48,
    },
}

_HUB_KEYS = ("dataset", "config", "split", "revision")


def with_preset(name: str, overrides: dict[str, Any]) -> dict[str, Any]:
    """The preset's fields under the user's. A source of the user's replaces the preset's."""
    preset = dict(PRESETS[name])
    if overrides.get("path") or overrides.get("generator"):
        for key in (*_HUB_KEYS, "generator"):
            preset.pop(key, None)
    elif overrides.get("dataset") not in (None, preset.get("dataset")):
        for key in ("config", "revision", "generator"):
            preset.pop(key, None)
    return preset | overrides
