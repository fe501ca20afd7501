"""Reading a chat completion, whose shape no server is trusted with."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError

from evalplan.protocol.server_schema import portable
from evalplan.records import digest_values
from evalplan.runner.engines.base import Failure, Outcome, Reply, Request
from evalplan.runner.engines.chat_client import messages_of

_STOPS = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")


class _Part(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = Field(None, ge=0)
    completion_tokens: int | None = Field(None, ge=0)


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1, max_length=1)
    usage: _Usage | None = None


def reported_model(completion: Any) -> str | None:
    name = completion.get("model") if isinstance(completion, dict) else None
    return portable(name) if isinstance(name, str) and name else None


def read_reply(completion: Any, request: Request) -> Outcome:
    try:
        parsed = _Completion.model_validate(completion)
    except ValidationError:
        return Failure("the server's reply is not a chat completion")
    message, ending = parsed.choices[0].message, parsed.choices[0].finish_reason
    if ending not in (*_STOPS, "length"):
        return Failure(f"the server ended it with finish reason `{ending!s:.40}`")
    text = message.content if message.content is not None else message.refusal
    if isinstance(text, list):
        text = "".join(part.text for part in text if part.type == "text")
    reasoning = message.reasoning or message.reasoning_content or None
    # A model that only reasons, or runs out of tokens first, has given an empty answer.
    if text is None and ending != "length" and not reasoning:
        return Failure("the server's reply has null content")
    text, usage = text or "", parsed.usage or _Usage.model_validate({})
    # Some servers ignore stop strings, or leave them in.
    kept = request.until_stop(text)
    return Reply(
        text=kept,
        finish_reason="length" if ending == "length" and kept == text else "stop",
        prompt_tokens=usage.prompt_tokens or 0,
        reply_tokens=usage.completion_tokens or 0,
        prompt_sha256=digest_values(messages_of(request)),
        reasoning=reasoning,
    )
