"""Prompt templates, and what one model is asked on one benchmark."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from evalplan.delimited import column_key
from evalplan.errors import InputError
from evalplan.protocol.model_schema import Prompting
from evalplan.protocol.schema import Protocol

CHOICES = "choices"
MAX_PROMPT_CHARACTERS = 16_000_000
# Narrower than str.format, so that \boxed{} and JSON examples need no escaping.
_PLACEHOLDER = re.compile(r"\{\{([^{}]*)\}\}|\{ ?([^\W\d][\w .-]*)\}")


@dataclass(frozen=True)
class Wording:
    prompt: str
    system: str
    few_shot: str
    stop: list[str]
    max_tokens: int

    def user_text(self, columns: Mapping[str, str]) -> str:
        room = MAX_PROMPT_CHARACTERS

        def fill(match: re.Match[str]) -> str:
            nonlocal room
            text = columns[column_key(match[2])] if match[2] else "{" + match[1] + "}"
            if (room := room - len(text)) < 0:
                raise InputError(
                    f"A prompt is past the limit of {MAX_PROMPT_CHARACTERS:,} characters."
                )
            return text

        filled = _PLACEHOLDER.sub(fill, self.prompt)
        return f"{self.few_shot.rstrip()}\n\n{filled}" if self.few_shot else filled

    @property
    def placeholders(self) -> set[str]:
        return {column_key(name) for _, name in _PLACEHOLDER.findall(self.prompt) if name}


def wording(protocol: Protocol, model: str, benchmark: str) -> Wording:
    """The benchmark's wording, under the model's, under the model's for this benchmark."""
    arm = protocol.models[model]
    layers = [arm.benchmarks.get(benchmark, Prompting()), arm, protocol.benchmarks[benchmark]]
    return Wording(
        **{
            key: next(value for layer in layers if (value := getattr(layer, key)) is not None)
            for key in Prompting.model_fields
        }
    )


def prompt_columns(protocol: Protocol, benchmark: str) -> list[str]:
    """The columns that any model is shown, which make up an item's content."""
    used = set().union(*(wording(protocol, m, benchmark).placeholders for m in protocol.models))
    return sorted(used - {CHOICES} if protocol.benchmarks[benchmark].choices else used)


def check_prompts(protocol: Protocol) -> None:
    for name, benchmark in protocol.benchmarks.items():
        for model in protocol.models:
            asked = wording(protocol, model, name)
            where = f"benchmarks.{name}.prompt"
            if asked.prompt != benchmark.prompt:
                where = f"The prompt of models.{model} for {name}"
            if not asked.placeholders:
                raise InputError(
                    f"{where} is the same for every item. Add a {{column}}, in single braces."
                )
            if asked.placeholders == {CHOICES} and benchmark.choices and "{{" in asked.prompt:
                raise InputError(f"{where} shows only the options. A column takes single braces.")
            if column_key(benchmark.reference) in asked.placeholders:
                raise InputError(
                    f"{where} would show the model the reference. Remove "
                    f"{{{benchmark.reference}}}, or double its braces to keep it as text."
                )
            if benchmark.choices and not (
                CHOICES in asked.placeholders
                or asked.placeholders >= set(map(column_key, benchmark.choices))
            ):
                raise InputError(f"{where} does not show the options. Add {{choices}} to it.")
