"""What every command shares: `--json`, and errors turned into a message and an exit code."""

import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, NoReturn, TypeVar

import typer
from rich.console import Console

from evalplan.errors import EvalplanError, InputError
from evalplan.report.progress import terminal_progress
from evalplan.report.terminal import say
from evalplan.runner.progress import Progress

T = TypeVar("T")

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document instead.")]
StudyArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The study folder.")]
StudyOrArchive = Annotated[
    Path, typer.Argument(metavar="DIR", help="The study folder, or its exported archive.")
]


def respond(action: Callable[[], T], view: Callable[[Console, T], None], as_json: bool) -> T:
    """Run a command's function and print its result, a pydantic record or a dataclass."""
    try:
        # A user's grader or a library may print, and stdout is for the result alone.
        with redirect_stdout(sys.stderr):
            result = action()
    except EvalplanError as error:
        _fail(str(error), error.exit_code, as_json)
    except OSError as error:
        _fail(str(error), InputError.exit_code, as_json)
    if as_json:
        _print_result(result)
    else:
        view(Console(), result)
    return result


def with_progress(stage: Callable[[Progress], T]) -> Callable[[], T]:
    def action() -> T:
        with terminal_progress() as progress:
            return stage(progress)

    return action


def _fail(message: str, exit_code: int, as_json: bool) -> NoReturn:
    say(Console(stderr=True), f"Error: {message}", "red")
    if as_json:
        _print_json({"error": message, "exit_code": exit_code})
    raise typer.Exit(exit_code)


def _print_result(result: object) -> None:
    from pydantic import TypeAdapter
    from pydantic_core import PydanticSerializationError

    adapter = TypeAdapter(type(result))
    try:
        # Many times faster than the standard library on the pairs of a large leaderboard.
        print(adapter.dump_json(result, indent=2, ensure_ascii=True).decode())
    except PydanticSerializationError:  # It cannot write a lone surrogate.
        _print_json(adapter.dump_python(result))


def _print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))
