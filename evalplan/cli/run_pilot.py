from pathlib import Path

import evalplan
from evalplan.cli.output import JsonFlag, StudyArgument, respond, with_progress
from evalplan.report.study_views import show_pilot


def run_pilot(folder: StudyArgument = Path(), as_json: JsonFlag = False) -> None:
    """Freeze the protocol and run the pilot. A second call resumes."""
    respond(with_progress(lambda p: evalplan.run_pilot(folder, progress=p)), show_pilot, as_json)
