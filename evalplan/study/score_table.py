"""A study's scores as a table, for the calculators."""

from typing import get_args

import pandas as pd

from evalplan.errors import InputError
from evalplan.protocol.lock import Lock
from evalplan.protocol.seeds import GREEDY
from evalplan.study.folder import PathLike, Stage, StudyFolder
from evalplan.study.scoring import Score


def read_scores(
    folder: PathLike, stage: str | None = None, grader: str | None = None
) -> pd.DataFrame:
    """The tested answers' scores in one stage, by default the last that has any.

    The columns are benchmark, model, item_id, sample and score. `attrs["stage"]` is the stage,
    and `attrs["coupled"]` whether the models shared a random stream for each sample.
    """
    place = StudyFolder(folder)
    stages: tuple[Stage, ...] = get_args(Stage)
    scored = [s for s in stages if place.scores(s).exists() and place.scores(s).stat().st_size]
    chosen = next((s for s in reversed(scored) if stage in (None, s)), None)
    if chosen is None:
        raise InputError(f"{place.root} has no finished {stage or 'stage'} to take scores from.")
    lock = place.read(Lock, place.lock)
    names = {name: [pin.name for pin in each.graders] for name, each in lock.benchmarks.items()}
    used = {name: grader or own[0] for name, own in names.items() if grader in (None, *own)}
    if not used:
        known = ", ".join(sorted({name for own in names.values() for name in own}))
        raise InputError(f"{place.root} has no grader `{grader}`. Choose from: {known}.")
    greedy_only = lock.protocol.decoding.samples == 0
    rows = [
        (each.benchmark, each.model, each.item_id, each.sample, each.scores[used[each.benchmark]])
        for each in place.read_lines(Score, place.scores(chosen))
        if each.benchmark in used and (greedy_only or each.sample != GREEDY)
    ]
    frame = pd.DataFrame(rows, columns=["benchmark", "model", "item_id", "sample", "score"])
    frame.attrs.update(stage=chosen, coupled=lock.protocol.decoding.coupled)
    return frame
