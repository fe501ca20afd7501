"""The graded answers of an evalplan study."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from evalplan.analysis.arrays import Floats
from evalplan.readers.cells import clean_id, clean_name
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
    coupled = _by_sample(frame, table) if frame.attrs["coupled"] else None
    return replace(table, provenance=provenance, coupled_samples=coupled)


def _by_sample(frame: pd.DataFrame, table: ScoreTable) -> Floats:
    items = pd.MultiIndex.from_arrays([table.tasks or [], table.item_ids])
    keys = [frame["benchmark"].map(clean_id), frame["item_id"].map(clean_id)]
    item = items.get_indexer(pd.MultiIndex.from_arrays(keys))
    model = pd.Index(table.models).get_indexer(pd.Index(frame["model"].map(clean_name)))
    sample, samples = pd.factorize(frame["sample"], sort=True)
    scores, wanted = np.full((*table.means.shape, len(samples)), np.nan), item >= 0
    scores[model[wanted], item[wanted], sample[wanted]] = frame["score"].to_numpy()[wanted]
    return scores
