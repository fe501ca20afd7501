"""A model behind an OpenAI-compatible server: its settings, and what can be pinned of it."""

import re
from pathlib import PurePosixPath, PureWindowsPath
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from evalplan.protocol.fields import PassedThrough, Section, Texts, fault
from evalplan.records import Record

ELSEWHERE = "…"
"""Stands in the lock for a place that may differ by machine."""

CONSTRAINT_FIELDS = ("grammar", "structured_outputs")
# Each is set from the protocol. `extra_body` would replace it unseen.
_OWN_FIELDS = ("model", "messages", "seed", "temperature", "top_p", "top_k", "stop", "n", "stream")
_LENGTH_FIELDS = ("max_tokens", "max_completion_tokens", "n_predict")
_SECRET_FIELD = re.compile(r"api.?key|authorization|secret|password", re.IGNORECASE)


def portable(written: str | None) -> str | None:
    """A name without the folders of an absolute path."""
    if written and (PurePosixPath(written).is_absolute() or PureWindowsPath(written).is_absolute()):
        return f"{ELSEWHERE}/{PureWindowsPath(written).name}"
    return written.removeprefix("./") if written else written


def _check_url(url: str) -> str:
    if url == ELSEWHERE:
        return url
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise fault("must be an address such as http://127.0.0.1:8000/v1.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise fault("must hold no login and no query. Name a key's variable in `api_key_env`.")
    return url.rstrip("/").removesuffix("/chat/completions")


def _check_variable(name: str) -> str:
    # Upper case only, since some keys are otherwise valid names.
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
        raise fault("must be the name of an environment variable, such as MY_KEY, not a key.")
    return name


def _check_body(body: PassedThrough) -> PassedThrough:
    for key in body:
        if key in (*_OWN_FIELDS, *_LENGTH_FIELDS):
            raise fault("is set by the protocol. Remove it.", key)
        if _SECRET_FIELD.search(key):
            raise fault("would put a secret in the study. Use `api_key_env`.", key)
    return body


BaseUrl = Annotated[str, AfterValidator(_check_url)]
KeyVariable = Annotated[str, AfterValidator(_check_variable)]


class ServerArguments(Section):
    """The `engine_args` of `engine: openai`."""

    concurrency: int = Field(32, ge=1, le=1000)
    timeout: float = Field(600, gt=0)
    max_retries: int = Field(5, ge=0, le=100)
    extra_body: Annotated[PassedThrough, AfterValidator(_check_body)] = Field(default_factory=dict)
    omit: Texts = Field(default_factory=list)


class ServerPin(Record):
    """What a server said and did when the study was frozen."""

    model: str | None = None
    """The name in its replies."""
    root: str | None = None
    """What it tells of the weights behind that name: vLLM their path, llama.cpp their size."""
    omitted: list[str] = Field(default_factory=list)
    """Request fields that are not sent."""
    repeats_seeds: bool = True
    obeys_constraints: bool = True

    def identity(self, constrained: bool) -> object:
        """What decides its answers. The trial of seeds does not: a busy server may fail it once."""
        if constrained:
            return self.model, self.root, {*self.omitted}, self.obeys_constraints
        return self.model, self.root, {*self.omitted} - {*CONSTRAINT_FIELDS}
