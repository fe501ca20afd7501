"""The options and the output that `leaderboard` and `arena` share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from rich.console import Console
from typer import Option

import evalplan
from evalplan.cli.output import respond
from evalplan.report.terminal import warn

if TYPE_CHECKING:
    from evalplan import ArenaResult, LeaderboardResult

Ranking = TypeVar("Ranking", "LeaderboardResult", "ArenaResult")

HtmlOption = Annotated[Path | None, Option(help="Write a page with a plot of the ranks.")]
CsvOption = Annotated[Path | None, Option(help="Write the pairs as CSV.")]
ModelsCsvOption = Annotated[Path | None, Option(help="Write the models as CSV.")]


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

    result = respond(rank_and_save, view, as_json)
    if as_json:
        warn(Console(stderr=True), result.warnings)
