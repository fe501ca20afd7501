"""What a server's /models tells of a model. vLLM and llama.cpp tell some, and others nothing."""

from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from evalplan.protocol.server_schema import portable


class ModelCard(NamedTuple):
    context: int | None = None
    root: str | None = None


class _LlamaCpp(BaseModel):
    n_ctx: int | None = None
    n_params: int | None = None
    size: int | None = None


class _Listed(BaseModel):
    max_model_len: int | None = None
    root: str | None = None
    meta: _LlamaCpp | None = None


def read_card(listing: Any, asked: str, reported: str | None) -> ModelCard:
    try:
        cards = {card["id"]: card for card in listing["data"]}
        by_label = {portable(name): card for name, card in cards.items()}
        listed = _Listed.model_validate(cards.get(asked) or by_label[reported])
    except (ValidationError, LookupError, TypeError):
        return ModelCard()
    meta = listed.meta or _LlamaCpp()
    size = f"{meta.n_params} parameters in {meta.size} bytes" if meta.size else None
    return ModelCard(listed.max_model_len or meta.n_ctx or None, portable(listed.root) or size)


def shortest(*contexts: int | None) -> int | None:
    return min(filter(None, contexts), default=None)
