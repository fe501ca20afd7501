"""Scores from any source, as dense arrays of models × items."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from evalplan.analysis.arrays import Floats, Integers
from evalplan.errors import InputError
from evalplan.readers.choices import listing

Setup = dict[tuple[str | None, str], str]
"""From a task and the name of one of its settings, to the value that a run had."""


@dataclass(frozen=True)
class Provenance:
    """What a source says of itself, beyond its scores."""

    source: str
    warnings: tuple[str, ...] = ()
    metric: str | None = None
    filter: str | None = None
    lower_is_better: bool = False
    higher_is_better: bool = False
    """Both are False where the direction is not known."""
    names_models: bool = True
    """False where the one model is called after its file."""
    hash_kind: str | None = None
    """Question hashes can be compared only with others of their kind."""
    absent_items: tuple[int, ...] = ()
    """For each model, items that its run took on but that the log does not even list."""
    setups: tuple[Setup, ...] = ()
    """For each model, where the source is a harness's logs."""
    stage: str | None = None
    """A study's stage. In a confirmation, a model answers only as many items as its pairs need."""


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """An item is a task and an id. Models and items keep the order of their first rows."""

    models: list[str]
    item_ids: list[str]
    means: Floats
    """Models × items: the mean of the scored samples, and NaN where there is none."""
    samples: Integers
    """Models × items: how many samples have a score."""
    unscored: Integers
    """Models × items: how many samples are listed without a score."""
    variances: Floats
    """Models × items: the samples' variance (ddof=1), and 0 with fewer than two."""
    score_ranges: Floats
    """Models × 2: the lowest and highest single score, and NaN for a model with none."""
    tasks: list[str] | None
    clusters: list[str] | None
    hashes: list[str] | None
    """Like `tasks` and `clusters`, one for each item; empty where an item has none."""
    provenance: Provenance
    coupled_samples: Floats | None = None
    """Models × items × samples, where the models shared a random stream for each sample."""

    def model_index(self, name: str | None, flag: str) -> int:
        """The row of a model, which may go unnamed only in a table of one."""
        if name is not None and name.strip() in self.models:
            return self.models.index(name.strip())
        if len(self.models) == 1 and (name is None or not self.provenance.names_models):
            return 0
        fault = f"has {len(self.models)} models" if name is None else f"has no model {name!r}"
        hint = "" if self.provenance.metric else " If these are metrics, choose one with --metric."
        raise InputError(
            f"{self.provenance.source} {fault}. Choose with {flag}: {listing(self.models)}.{hint}"
        )

    def listed(self, model: int) -> Integers:
        """The items for which a model has a row, with or without a score."""
        return np.flatnonzero(self.samples[model] + self.unscored[model])

    def planned_items(self, model: int) -> int:
        """The items that a model's run took on, listed or not. 0 where the source does not say."""
        absent = self.provenance.absent_items
        return len(self.listed(model)) + absent[model] if absent else 0


def unlike_setups(models: list[tuple[ScoreTable, int]]) -> list[str]:
    """A warning where a task was not put to every one of these models in the same way."""
    seen: dict[tuple[str | None, str], dict[str, str]] = defaultdict(dict)
    for table, row in models:
        setups = table.provenance.setups
        for key, value in (setups[row] if setups else {}).items():
            seen[key].setdefault(value, table.models[row])
    # A setting that differs on many tasks is named once.
    unlike = {name: values for (_, name), values in seen.items() if len(values) > 1}
    return [
        f"The runs differ in their {name}, and the gap includes that: "
        f"{listing((f'{value:.40} for {model}' for value, model in values.items()), 5)}."
        for name, values in unlike.items()
    ]
