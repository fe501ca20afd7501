"""Where a study stands, and what to run next."""

import shlex
from typing import Literal

from evalplan.preregistration.plan import Plan
from evalplan.protocol.lock import changed_settings
from evalplan.protocol.reading import read_protocol
from evalplan.records import Record
from evalplan.study.folder import PathLike, StudyFolder
from evalplan.study.frozen import open_study
from evalplan.study.integrity import recorded_plan_hash
from evalplan.study.workload import pilot_workload

State = Literal["draft", "piloting", "piloted", "planned", "confirming", "finished"]

_NEXT: dict[State, str] = {
    "draft": "run-pilot",
    "piloting": "run-pilot",
    "piloted": "commit-plan",
    "planned": "run-confirmation",
    "confirming": "run-confirmation",
    "finished": "audit",
}


class StageCount(Record):
    stored: int
    needed: int
    """For an unfinished sequential confirmation, a forecast if no pair stops early."""


class StatusResult(Record):
    study: str
    state: State
    next_command: str
    pilot: StageCount | None = None
    confirmation: StageCount | None = None
    plan_hash: str | None = None
    warnings: list[str]


def status(folder: PathLike = ".") -> StatusResult:
    """Say where a study stands. It counts answers and leaves checking them to `audit`."""
    place = StudyFolder(folder)
    place.require_protocol()
    protocol = read_protocol(place.protocol)
    state: State = "draft"
    pilot = confirmation = plan_hash = None
    changes = []
    if place.is_frozen:
        study = open_study(place)
        pilot = StageCount(stored=place.count_answers("pilot"), needed=pilot_workload(study).size)
        state = "piloted" if place.scores("pilot").exists() else "piloting"
        changes = changed_settings(study.lock, protocol) if pilot.stored or study.history else []
    if place.is_planned:
        plan_hash = recorded_plan_hash(place)
        needed = sum(cost.answers for cost in place.read(Plan, place.plan).costs)
        confirmation = StageCount(stored=place.count_answers("confirmation"), needed=needed)
        state = "confirming" if confirmation.stored else "planned"
        if place.results.exists():
            state = "finished"
            confirmation = StageCount(stored=confirmation.stored, needed=confirmation.stored)
    return StatusResult(
        study=protocol.name,
        state=state,
        next_command=f"evalplan {_NEXT[state]} {shlex.quote(str(place.root))}",
        pilot=pilot,
        confirmation=confirmation,
        plan_hash=plan_hash,
        warnings=[
            f"Undo this change, or record it with `evalplan amend`: {change}" for change in changes
        ],
    )
