from pathlib import Path

import evalplan
from evalplan.cli.output import JsonFlag, StudyArgument, respond, with_progress
from evalplan.report.study_views import show_confirmation


def run_confirmation(folder: StudyArgument = Path(), as_json: JsonFlag = False) -> None:
    """Answer the planned fresh items and test each comparison. A second call resumes."""
    action = with_progress(lambda progress: evalplan.run_confirmation(folder, progress=progress))
    respond(action, show_confirmation, as_json)
