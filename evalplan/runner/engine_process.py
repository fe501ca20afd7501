"""An engine in a process of its own, since only ending a process returns all of its memory."""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from evalplan.errors import EngineError
from evalplan.runner.engines import ENGINES
from evalplan.runner.engines.base import Engine, ModelSpec, Outcome, Request

_SHUTDOWN_SECONDS = 20
# vLLM logs the cause in its own process, and then two long tracebacks that do not name it.
_LOG_TAIL = 50_000
_LESS_MEMORY = (
    "In engine_args, lower batch_size or max_num_seqs, or change gpu_memory_utilization or "
    "tensor_parallel_size; none of these is frozen."
)
_FIXES = {
    ("out of memory", "memoryerror", "kv cache", "free memory", "allocate memory"): (
        f" It looks short of memory. {_LESS_MEMORY}"
    ),
    ("gated repo",): (
        " The model is gated: accept its terms on the hub, then run `hf auth login` or set "
        "HF_TOKEN on the machine that loads it."
    ),
    ("no space left",): " Free some disk space, or point HF_HOME at a larger disk.",
    ("ended with code -9",): f" The system may have killed it for its memory. {_LESS_MEMORY}",
}


@contextlib.contextmanager
def running_engine(spec: ModelSpec) -> Iterator[Engine]:
    """Load the model in a new process, which ends with the block or with this process."""
    with _lifeline() as lifeline, _running_engine(spec, lifeline) as engine:
        yield engine


@contextlib.contextmanager
def _lifeline() -> Iterator[list[int]]:
    """The far end of a pipe that only this process holds open. Windows cannot pass one on."""
    far, near = os.pipe()
    with os.fdopen(far), os.fdopen(near, "w"):
        yield [] if sys.platform == "win32" else [far]


@contextlib.contextmanager
def _running_engine(spec: ModelSpec, lifeline: list[int]) -> Iterator[Engine]:
    # The log holds this machine's paths, so it stays out of the study.
    with tempfile.NamedTemporaryFile(prefix="evalplan-engine-", suffix=".log", delete=False) as log:
        # Not multiprocessing, which would run the user's script again in the child.
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "evalplan.runner.worker", *map(str, lifeline)],
            pass_fds=lifeline,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
        )
    with process:
        try:
            engine = _RemoteEngine(process, spec, Path(log.name))
            yield engine
            engine.shut_down()
        finally:
            _kill_group(process)
    Path(log.name).unlink(missing_ok=True)


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        if sys.platform != "win32":
            os.killpg(process.pid, signal.SIGKILL)
        process.kill()
    with contextlib.suppress(OSError):
        assert process.stdin
        process.stdin.close()


class _RemoteEngine:
    def __init__(self, process: subprocess.Popen[bytes], spec: ModelSpec, log: Path) -> None:
        self._process, self._spec, self._log = process, spec, log
        self._send((ENGINES[spec.engine], spec))
        self.environment: dict[str, str] = self._receive()[1]

    def generate(self, requests: Sequence[Request]) -> Iterator[Outcome]:
        self._send(requests)
        while (message := self._receive())[0] == "outcome":
            yield message[1]

    def shut_down(self) -> None:
        self._send(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SHUTDOWN_SECONDS)

    def _send(self, message: Any) -> None:
        assert self._process.stdin
        # If the engine has died, the next receive says why.
        with contextlib.suppress(BrokenPipeError):
            pickle.dump(message, self._process.stdin)
            self._process.stdin.flush()

    def _receive(self) -> tuple[str, Any]:
        assert self._process.stdout
        try:
            kind, content = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            kind, content = "error", f"its process ended with code {self._process.wait()}"
        if kind != "error":
            return kind, content
        logged = self._log.read_text(encoding="utf-8", errors="replace")[-_LOG_TAIL:]
        fix = "" if self._spec.engine == "openai" else _fix_for(content, logged)
        raise EngineError(
            f"The {self._spec.engine} engine failed on {self._spec.name}: {content.rstrip('.')}."
            f"{fix} Its log is {self._log}."
        )


def _fix_for(cause: str, log: str) -> str:
    errors = [cause.lower(), *(line for line in log.lower().splitlines() if "error:" in line)]
    found = (fix for signs, fix in _FIXES.items() if any(s in e for s in signs for e in errors))
    return next(found, "")
