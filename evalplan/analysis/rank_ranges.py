"""The ranks that each model could truly hold, for all models at once."""

import numpy as np

from evalplan.analysis.arrays import Flags, Floats, Integers


def rank_ranges(models: int, better: Integers, worse: Integers, separated: Flags) -> Integers:
    """Models × 2: the best and worst rank that the separated pairs leave open.

    If `separated` comes from tests with a family-wise error rate of alpha over all pairs, every
    range holds its model's true rank, together, with chance 1 − alpha.
    """
    above = np.bincount(worse[separated], minlength=models)
    below = np.bincount(better[separated], minlength=models)
    return np.column_stack([1 + above, models - below])


def shared_ranks(neighbour_gaps: Floats) -> Integers:
    """Ranks 1, 2, 2, 4 for models in order, from the gap between each and the next."""
    places = np.arange(2, len(neighbour_gaps) + 2)
    return np.maximum.accumulate(np.append(1, np.where(neighbour_gaps == 0, 0, places)))
