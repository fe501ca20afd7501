"""Choosing each row's next token with that row's own seed, which transformers cannot do."""

import math
from collections.abc import Collection
from typing import Any

from evalplan.runner.engines.base import FinishReason, Request


class Row:
    """One reply being written."""

    def __init__(
        self, request: Request, tokenizer: Any, end_tokens: Collection[int], device: Any
    ) -> None:
        import torch

        self.request = request
        self.tokens: list[int] = []
        self.finish_reason: FinishReason | None = None
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens
        self._generator = torch.Generator(device).manual_seed(request.seed)
        self._allowed = [
            tokenizer.encode(reply, add_special_tokens=False) for reply in request.allowed
        ]
        # A token is at least one byte, so a new stop string lies within this many last tokens.
        self._stop_span = max((len(stop.encode()) + 1 for stop in request.stop), default=0)

    def choose(self, logits: Any) -> Any:
        """The next token, as a tensor, from float32 logits over the vocabulary."""
        import torch

        if self._allowed:
            mask = torch.full_like(logits, -math.inf)
            mask[self._allowed_next()] = 0
            logits = logits + mask
        if self.request.temperature == 0:
            return logits.argmax()
        logits = _truncate(logits / self.request.temperature, self.request)
        # Gumbel noise: argmax(logit − log E) with E exponential is a draw from the softmax.
        noise = torch.empty_like(logits).exponential_(generator=self._generator)
        return (logits - noise.clamp_(min=1e-30).log_()).argmax()

    def append(self, token: int) -> None:
        self.tokens.append(token)
        if token in self._end_tokens or self._wrote_stop_string():
            self.finish_reason = "stop"
        elif len(self.tokens) == self.request.max_tokens:
            self.finish_reason = "length"

    @property
    def text(self) -> str:
        ended = self.tokens[-1] in self._end_tokens
        return self.request.until_stop(self._decode(self.tokens[:-1] if ended else self.tokens))

    def _allowed_next(self) -> list[int]:
        written = len(self.tokens)
        rests = [reply[written:] for reply in self._allowed if reply[:written] == self.tokens]
        return [token for rest in rests for token in rest[:1] or self._end_tokens]

    def _wrote_stop_string(self) -> bool:
        if not self._stop_span:
            return False
        tail = self._decode(self.tokens[-self._stop_span :])
        return any(stop in tail for stop in self.request.stop)

    def _decode(self, tokens: list[int]) -> str:
        text: str = self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text


def _truncate(logits: Any, request: Request) -> Any:
    from transformers import TopKLogitsWarper, TopPLogitsWarper

    if request.top_k:
        logits = TopKLogitsWarper(request.top_k)(None, logits[None])[0]
    if request.top_p < 1:
        logits = TopPLogitsWarper(request.top_p)(None, logits[None])[0]
    return logits
