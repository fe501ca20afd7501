"""The `evalplan` command, and the three stages as commands of their own."""

import io
import sys
import traceback
from typing import Annotated

import typer

from evalplan.cli import amend, audit, commit_plan, demo, init, run_confirmation, run_pilot, status
from evalplan.cli.arena import arena
from evalplan.cli.calibrate import calibrate
from evalplan.cli.compare import compare
from evalplan.cli.export import export
from evalplan.cli.leaderboard import leaderboard
from evalplan.cli.power import power
from evalplan.cli.report import report
from evalplan.version import __version__

# Python's own 1 would read as a failed claim or audit.
CRASHED = 5

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for study_command in (
    init.init,
    run_pilot.run_pilot,
    commit_plan.commit_plan,
    run_confirmation.run_confirmation,
    audit.audit,
    report,
    export,
    status.status,
    amend.amend,
    demo.demo,
):
    app.command(rich_help_panel="Run a study")(study_command)
for tool_command in (power, compare, leaderboard, arena, calibrate):
    app.command(rich_help_panel="Without a study")(tool_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"evalplan {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Preregistered comparisons of language models."""


def main(*command: str) -> None:
    # A pipe on Windows, or an old locale, has no minus sign and no Greek letters.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    try:
        app([*command, *sys.argv[1:]], prog_name="evalplan")
    except Exception:
        traceback.print_exc()
        sys.exit(CRASHED)


def run_pilot_main() -> None:
    main("run-pilot")


def commit_plan_main() -> None:
    main("commit-plan")


def run_confirmation_main() -> None:
    main("run-confirmation")
