"""The graded answers of an evalplan study."""

from dataclasses import replace
from pathlib import Path

from evalplan.readers.choices import Selection
from evalplan.readers.score_table import ScoreTable
from evalplan.readers.sheet import frame_sheet
from evalplan.readers.tables import read_table


def is_study(folder: Path) -> bool:
    return any((folder / name).exists() for name in ("protocol.yaml", "protocol.lock.json"))


def read_study(folder: Path, selection: Selection) -> ScoreTable:
    from evalplan.study.score_table import read_scores

    frame = read_scores(folder, stage=selection.stage, grader=selection.metric)
    stage = frame.attrs["stage"]
    table = read_table(frame_sheet(frame, str(folder)), Selection(task=selection.task), folder.name)
    warning = (
        f"These are the {stage} answers of the study in {folder}. This comparison is exploratory: "
        "it knows nothing of the plan, its stopping rule or its other pairs. The study's verdict "
        "comes from `evalplan run-confirmation`."
    )
    provenance = replace(
        table.provenance,
        warnings=(*table.provenance.warnings, warning),
        metric=selection.metric or "score",
        stage=stage,
    )
    return replace(table, provenance=provenance)
