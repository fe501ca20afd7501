from pathlib import Path
from typing import Annotated

import typer

import evalplan
from evalplan.cli.output import JsonFlag, StudyArgument, respond, with_progress
from evalplan.report.study_views import show_confirmation


def run_confirmation(
    folder: StudyArgument = Path(),
    keep_loaded: Annotated[
        bool, typer.Option("--keep-loaded", help="Hold all models in memory between looks.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Answer the planned fresh items and test each comparison. A second call resumes."""
    action = with_progress(
        lambda p: evalplan.run_confirmation(folder, keep_loaded=keep_loaded, progress=p)
    )
    verdicts = {claim.verdict for claim in respond(action, show_confirmation, as_json).claims}
    raise typer.Exit(1 if "fail" in verdicts else 3 if verdicts - {"pass"} else 0)
