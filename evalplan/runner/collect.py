"""The collection loop: ask one model, and store each answer as it arrives."""

import datetime
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from evalplan.errors import EngineError
from evalplan.runner import engine_process
from evalplan.runner.engines.base import Engine, Failure, ModelSpec, Reply, Request
from evalplan.runner.progress import Progress
from evalplan.runner.store import Answer, Run, StoredAnswer, appending, request_digest


@dataclass(frozen=True)
class LoadedModel:
    engine: Engine
    run: Run


@contextmanager
def loaded(
    spec: ModelSpec, run: int, record: Callable[[Run], None], progress: Progress
) -> Iterator[LoadedModel]:
    progress.loading(spec.name)
    started_at = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    start = time.monotonic()
    with engine_process.running_engine(spec) as engine:
        details = Run(
            model=spec.name,
            run=run,
            started_at=started_at,
            load_seconds=round(time.monotonic() - start, 3),
            environment=engine.environment,
        )
        record(details)
        yield LoadedModel(engine, details)


def collect(
    model: LoadedModel,
    requests: Sequence[Request],
    path: Path,
    plan_hash: str | None,
    progress: Progress,
) -> Iterator[StoredAnswer]:
    """Store and yield an answer to every request, or raise EngineError after all that came."""
    progress.generating(model.run.model)
    missing = dict.fromkeys(range(len(requests)), "the engine never answered it")
    previous = time.monotonic()
    with appending(path) as append:
        for index, outcome in model.engine.generate(requests):
            reply = _obeying(requests[index], outcome)
            if isinstance(reply, Failure):
                missing[index] = reply.reason
                continue
            now = time.monotonic()
            del missing[index]
            stored = append(_answer(model.run, requests[index], reply, plan_hash, now - previous))
            previous = now
            progress.answered()
            yield stored
    for index, reason in missing.items():
        request = requests[index]
        raise EngineError(
            f"{model.run.model} left {len(missing):,} of {len(requests):,} requests unanswered. "
            f"The first is {request.benchmark} item {request.item_id}, sample {request.sample}: "
            f"{reason}. The other answers are stored, and the same command asks for these again."
        )


def _obeying(request: Request, outcome: Reply | Failure) -> Reply | Failure:
    if isinstance(outcome, Failure) or not request.allowed:
        return outcome
    if outcome.text.strip() in map(str.strip, request.allowed):
        return outcome
    return Failure(f"the engine ignored the constraint and wrote {outcome.text[:60]!r}")


def _answer(
    run: Run, request: Request, reply: Reply, plan_hash: str | None, seconds: float
) -> Answer:
    return Answer(
        model=run.model,
        benchmark=request.benchmark,
        item_id=request.item_id,
        sample=request.sample,
        text=reply.text,
        finish_reason=reply.finish_reason,
        seed=request.seed,
        plan_hash=plan_hash,
        request_sha256=request_digest(request),
        prompt_sha256=reply.prompt_sha256,
        prompt_tokens=reply.prompt_tokens,
        reply_tokens=reply.reply_tokens,
        seconds=round(seconds, 6),
        run=run.run,
    )
