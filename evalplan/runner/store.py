"""The answer store: one JSON line an answer, appended as it arrives."""

import mmap
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from evalplan.records import Record, digest, digest_values, parse, to_line
from evalplan.runner.engines.base import FinishReason, Request

AnswerKey = tuple[str, str, int]
"""Benchmark, item id and sample."""


class Answer(Record):
    format_version: Literal[1] = 1
    model: str
    benchmark: str
    item_id: str
    sample: int
    """0 is the greedy answer."""
    text: str
    finish_reason: FinishReason
    seed: int
    plan_hash: str | None
    request_sha256: str
    """Of what was asked, which an audit recomputes."""
    prompt_sha256: str
    """Of the prompt after the chat template."""
    prompt_tokens: int = Field(ge=0)
    reply_tokens: int = Field(ge=0)
    seconds: float = Field(ge=0)
    """Since the answer before, so that these add up to the time spent generating."""
    run: int

    @property
    def key(self) -> AnswerKey:
        return self.benchmark, self.item_id, self.sample


class Run(Record):
    """One loading of a model."""

    format_version: Literal[1] = 1
    model: str
    run: int
    started_at: str
    load_seconds: float = Field(ge=0)
    environment: dict[str, str]


@dataclass(frozen=True, slots=True)
class StoredAnswer:
    answer: Answer
    where: str
    sha256: str


def request_digest(request: Request) -> str:
    wording = (request.system, request.user, request.stop, request.allowed, request.max_tokens)
    return digest_values(*wording, request.temperature, request.top_p, request.top_k)


def read_answers(path: Path, shown_as: str) -> Iterator[StoredAnswer]:
    """The file's answers. A last line without its end was torn by a kill, and is not one."""
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n"):
                where = f"{shown_as}, line {number}"
                yield StoredAnswer(parse(Answer, line, where), where, digest(line))


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Answer], StoredAnswer]]:
    """A function that stores one answer, after cutting off any torn last line."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        if file.tell():
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                whole = content.rfind(b"\n") + 1
            file.truncate(whole)

        def append(answer: Answer) -> StoredAnswer:
            line = to_line(answer)
            file.write(line)
            file.flush()
            return StoredAnswer(answer, f"{path.parent.name}/{path.name}", digest(line))

        try:
            yield append
        finally:
            os.fsync(file.fileno())
