"""What a stage returns when it has done its own models' part, and others still owe theirs."""

import shlex

from evalplan.records import Record
from evalplan.study.folder import Stage, StudyFolder


class Unfinished(Record):
    """A stage that waits for models which this call was not asked to run."""

    stage: Stage
    collected: list[str]
    owed: dict[str, int]
    """Answers by model, for the pilot or for the confirmation's next look."""
    undecided_claims: int
    """The claims that an unfinished confirmation has yet to decide."""
    next_command: str


def unfinished(
    folder: StudyFolder, stage: Stage, collected: list[str], owed: dict[str, int], claims: int = 0
) -> Unfinished:
    command = ["evalplan", f"run-{stage}", str(folder.root), "--models", ",".join(owed)]
    return Unfinished(
        stage=stage,
        collected=collected,
        owed=owed,
        undecided_claims=claims,
        next_command=shlex.join(command),
    )
