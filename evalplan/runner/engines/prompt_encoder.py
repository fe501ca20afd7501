"""A request's prompt as token ids, made the same way for every local engine."""

import datetime
from collections.abc import Sequence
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
            # vLLM installs mistral-common, whose tokenizer would hide a Mistral model's template.
            mistral_format=False,
        )
        self._spec = spec
        has_template = bool(self.tokenizer.chat_template)
        if spec.chat_template and not has_template:
            raise InputError("it has no chat template. Remove `chat_template: true`.")
        self.uses_chat_template = has_template and spec.chat_template is not False
        # An item's samples come one after another.
        self.encode = lru_cache(maxsize=8)(self._encode)
        added = getattr(self.tokenizer, "added_tokens_decoder", {})
        self._special = {token.content: id_ for id_, token in added.items() if token.special}

    def stop_tokens(self, stops: Sequence[str]) -> list[int]:
        """Stop strings that are special tokens, and so never show in a reply's text."""
        return [self._special[stop] for stop in stops if stop in self._special]

    def _encode(self, system: str, user: str) -> Prompt:
        text = self.render(system, user)
        # A chat template writes its own BOS, and the tokenizer would add a second.
        ids = self.tokenizer(text, add_special_tokens=not self.uses_chat_template)["input_ids"]
        # One saved for training may also add an EOS, after which a model starts another text.
        added_end = not self.uses_chat_template and ids[-1:] == [self.tokenizer.eos_token_id]
        if added_end and not text.endswith(self.tokenizer.eos_token):
            ids.pop()
        return Prompt(ids, digest(text.encode()))

    def render(self, system: str, user: str) -> str:
        if not self.uses_chat_template:
            return f"{system}\n\n{user}" if system else user
        text = self.apply_template(system, user)
        if system.strip() not in text:
            raise InputError("its chat template drops the system prompt. Move it into `prompt`.")
        return text

    def apply_template(self, system: str, user: str, template: str | None = None) -> str:
        messages = [{"role": "system", "content": system}] if system else []
        with _frozen_clock(self._spec.template_date):
            text: str = self.tokenizer.apply_chat_template(
                [*messages, {"role": "user", "content": user}],
                chat_template=template,
                add_generation_prompt=True,
                tokenize=False,
                **self._spec.template_args,
            )
        return text


def _frozen_clock(date: str) -> AbstractContextManager[object]:
    """Some chat templates write today's date, and transformers has no argument to set it."""
    clock = SimpleNamespace(now=lambda: datetime.datetime.fromisoformat(date))
    return patch("transformers.utils.chat_template_utils.datetime", clock)
