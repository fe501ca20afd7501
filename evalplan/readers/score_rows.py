"""Rows of scores, which every reader produces, checked and gathered into a table."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from evalplan.analysis.arrays import Floats, Integers
from evalplan.errors import InputError
from evalplan.readers.cells import Labels, Locate
from evalplan.readers.files import MAX_CELLS
from evalplan.readers.look_alikes import look_alikes
from evalplan.readers.score_table import Provenance, ScoreTable

_ADD_TASK = "If they are different questions, add a `task` column"


@dataclass(frozen=True, eq=False)
class ScoreRows:
    locate: Locate
    model: Labels
    item: Labels
    score: Floats
    """NaN where missing. With `count`, the share of that many samples that were right."""
    count: Integers | None = None
    sample: Labels | None = None
    task: Labels | None = None
    cluster: Labels | None = None
    question_hash: Labels | None = None
    repeats_fault: str | None = None
    """Why, in this source, an id that comes twice cannot be taken for a repeat."""


def gather(rows: ScoreRows, provenance: Provenance) -> ScoreTable:
    source, models = provenance.source, len(rows.model.names)
    if np.isnan(rows.score).all():
        raise InputError(f"{source} has no scores.")
    items = rows.item.codes
    if rows.task is not None:
        items = pd.factorize(rows.task.codes * len(rows.item.names) + items)[0]
    shape = models, int(items.max()) + 1
    if shape[0] * shape[1] > MAX_CELLS:
        raise InputError(
            f"{source} has {models:,} models × {shape[1]:,} items, over the limit of "
            f"{MAX_CELLS:,} scores. Keep only the models to compare, and give them the same ids."
        )
    item_ids = _per_item(rows, rows.item, items, "id") if rows.task else rows.item.names
    hashes = _per_item(rows, rows.question_hash, items, "question") if rows.question_hash else None
    clusters = _per_item(rows, rows.cluster, items, "cluster") if rows.cluster else None
    tasks = _per_item(rows, rows.task, items, "task") if rows.task else None
    cells = rows.model.codes * shape[1] + items
    listed = np.zeros(shape[0] * shape[1], dtype=bool)
    listed[cells] = True
    repeated = np.count_nonzero(listed) < len(cells)
    warnings = _check_repeats(rows, cells, shape, source) if repeated else []
    warnings += look_alikes(rows.model.names)
    summarise = _summarise if repeated or rows.count is not None else _place_single_scores
    means, samples, unscored, variances = summarise(rows, cells, shape)
    return ScoreTable(
        models=rows.model.names,
        item_ids=item_ids,
        means=means,
        samples=samples,
        unscored=unscored,
        variances=variances,
        score_ranges=_score_ranges(rows),
        tasks=tasks,
        clusters=clusters,
        hashes=hashes,
        provenance=replace(provenance, warnings=(*provenance.warnings, *warnings)),
    )


def _per_item(rows: ScoreRows, labels: Labels, items: Integers, what: str) -> list[str]:
    """The one label of each item. A blank one yields to a row that has it."""
    given = np.arange(len(items))
    if "" in labels.names:
        given = given[labels.codes != labels.names.index("")]
    first = np.full(items.max() + 1, -1)
    first[items[given[::-1]]] = given[::-1]
    if len(clash := given[labels.codes[given] != labels.codes[first][items[given]]]):
        row, earlier = int(clash[0]), int(first[items[clash[0]]])
        raise InputError(
            f"{rows.locate(row)}: item {rows.item.at(row)!r} has a different {what} than at "
            f"{rows.locate(earlier)}. One id must name one question: use runs on the same version "
            "of the data, or add a `task` column if two tasks share ids."
        )
    return [labels.at(row) if row >= 0 else "" for row in first.tolist()]


def _check_repeats(
    rows: ScoreRows, cells: Integers, shape: tuple[int, int], source: str
) -> list[str]:
    repeats = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    if rows.sample is not None:
        keys = cells * len(rows.sample.names) + rows.sample.codes
        if (again := pd.Series(keys).duplicated().to_numpy()).any():
            fix = rows.repeats_fault or f"Its sample is the same too: delete one. {_ADD_TASK}"
            raise _twice(rows, keys, int(again.argmax()), fix)
        return []
    again = pd.Series(cells).duplicated().to_numpy()
    if rows.repeats_fault:
        raise _twice(rows, cells, int(again.argmax()), rows.repeats_fault)
    # Repeats come in equal numbers; a few rows twice are more likely a run that was resumed.
    uneven = ((repeats > 0) & (repeats < repeats.max(axis=1, keepdims=True))).any(axis=1)
    if uneven.any():
        fix = f"Delete one, or number the repeats in a `sample` column. {_ADD_TASK}"
        raise _twice(rows, cells, int((again & uneven[rows.model.codes]).argmax()), fix)
    return [
        f"{source} has up to {repeats.max()} rows for each id and no `sample` column. They were "
        f"averaged as repeats of one item. {_ADD_TASK}."
    ]


def _twice(rows: ScoreRows, keys: Integers, row: int, fix: str) -> InputError:
    earlier = rows.locate(int(np.argmax(keys == keys[row])))
    return InputError(
        f"{rows.locate(row)}: item {rows.item.at(row)!r} of {rows.model.at(row)} is a duplicate of "
        f"{earlier}. {fix}."
    )


def _place_single_scores(
    rows: ScoreRows, cells: Integers, shape: tuple[int, int]
) -> tuple[Floats, Integers, Integers, Floats]:
    """`_summarise` where there is nothing to average, in a fraction of the memory."""
    means, unscored = np.full(shape, np.nan), np.zeros(shape, dtype=np.int64)
    means.ravel()[cells] = rows.score
    unscored.ravel()[cells[np.isnan(rows.score)]] = 1
    return means, (~np.isnan(means)).astype(np.int64), unscored, np.zeros(shape)


def _summarise(
    rows: ScoreRows, cells: Integers, shape: tuple[int, int]
) -> tuple[Floats, Integers, Integers, Floats]:
    def total(values: Floats | Integers) -> Floats:
        summed = np.bincount(cells, values, shape[0] * shape[1])
        return summed.astype(np.float64, copy=False).reshape(shape)

    missing = np.isnan(rows.score)
    count = 1 if rows.count is None else rows.count
    weights, scores = np.where(missing, 0, count), np.where(missing, 0.0, rows.score)
    samples = total(weights).astype(np.int64)
    unscored = total(np.where(missing, np.maximum(count, 1), 0)).astype(np.int64)
    means = total(scores * weights) / np.maximum(samples, 1)
    variances = np.zeros(shape)
    if samples.max() > 1:
        squares = (scores - means.ravel()[cells]) ** 2
        if rows.count is not None:
            squares += scores * (1 - scores)
        variances = total(squares * weights) / np.maximum(samples - 1, 1)
    means[samples == 0] = np.nan
    return means, samples, unscored, variances


def _score_ranges(rows: ScoreRows) -> Floats:
    lowest, highest = np.full((2, len(rows.model.names)), np.nan)
    np.fmin.at(lowest, rows.model.codes, rows.score)
    np.fmax.at(highest, rows.model.codes, rows.score)
    ranges = np.column_stack([lowest, highest])
    return ranges if rows.count is None else np.column_stack([np.floor(lowest), np.ceil(highest)])
