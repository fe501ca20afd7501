"""A request's prompt as token ids, made the same way for every local engine."""

import datetime
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from evalplan.errors import InputError
from evalplan.records import digest
from evalplan.runner.engines.base import ModelSpec


@dataclass(frozen=True)
class Prompt:
    token_ids: list[int]
    sha256: str


class PromptEncoder:
    def __init__(self, spec: ModelSpec) -> None:
        from transformers import AutoTokenizer

        self.tokenizer: Any = AutoTokenizer.from_pretrained(
            spec.source,
            revision=spec.revision,
            trust_remote_code=spec.engine_args.get("trust_remote_code", False),
        )
        self._spec = spec
        has_template = bool(self.tokenizer.chat_template)
        if spec.chat_template and not has_template:
            raise InputError("it has no chat template. Remove `chat_template: true`.")
        self.uses_chat_template = has_template and spec.chat_template is not False
        # An item's samples come one after another.
        self.encode = lru_cache(maxsize=8)(self._encode)

    def _encode(self, system: str, user: str) -> Prompt:
        text = self.render(system, user)
        # A chat template writes its own BOS, and the tokenizer would add a second.
        encoded = self.tokenizer(text, add_special_tokens=not self.uses_chat_template)
        return Prompt(encoded["input_ids"], digest(text.encode()))

    def render(self, system: str, user: str) -> str:
        if not self.uses_chat_template:
            return f"{system}\n\n{user}" if system else user
        messages = [{"role": "system", "content": system}] if system else []
        with _frozen_clock(self._spec.template_date):
            text: str = self.tokenizer.apply_chat_template(
                [*messages, {"role": "user", "content": user}],
                add_generation_prompt=True,
                tokenize=False,
                **self._spec.template_args,
            )
        if system.strip() not in text:
            raise InputError("its chat template drops the system prompt. Move it into `prompt`.")
        return text


def _frozen_clock(date: str) -> AbstractContextManager[object]:
    """Some chat templates write today's date, and transformers has no argument to set it."""
    clock = SimpleNamespace(now=lambda: datetime.datetime.fromisoformat(date))
    return patch("transformers.utils.chat_template_utils.datetime", clock)
