"""How the commands that need no study print their results, and save a ranking."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Protocol, TypeVar

from rich.console import Console
from typer import Option

import evalplan
from evalplan.cli.output import respond
from evalplan.report.terminal import warn

if TYPE_CHECKING:
    from evalplan import ArenaResult, LeaderboardResult


class _Warns(Protocol):
    @property
    def warnings(self) -> list[str]: ...


Result = TypeVar("Result", bound=_Warns)
Ranking = TypeVar("Ranking", "LeaderboardResult", "ArenaResult")

HtmlOption = Annotated[Path | None, Option(help="Write a page with a plot of the ranks.")]
CsvOption = Annotated[Path | None, Option(help="Write the pairs as CSV.")]
ModelsCsvOption = Annotated[Path | None, Option(help="Write the models as CSV.")]


def respond_with_warnings(
    action: Callable[[], Result], view: Callable[[Console, Result], None], as_json: bool
) -> None:
    """A view shows the warnings itself. With `--json` they go to stderr, lest a pipe hide them."""
    result = respond(action, view, as_json)
    if as_json:
        warn(Console(stderr=True), result.warnings)


def respond_with_ranking(
    rank: Callable[[], Ranking],
    view: Callable[[Console, Ranking], None],
    as_json: bool,
    **files: Path | None,
) -> None:
    def rank_and_save() -> Ranking:
        result = rank()
        evalplan.save_ranking(result, **files)
        return result

    respond_with_warnings(rank_and_save, view, as_json)
