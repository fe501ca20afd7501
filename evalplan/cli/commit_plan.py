from pathlib import Path
from typing import Annotated

import typer

import evalplan
from evalplan.cli.output import JsonFlag, StudyArgument, respond
from evalplan.report.study_views import show_plan


def commit_plan(
    folder: StudyArgument = Path(),
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the plan and its cost, and write nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Size the confirmation from the pilot, and commit the plan under a hash."""
    respond(lambda: evalplan.commit_plan(folder, dry_run=dry_run), show_plan, as_json)
