"""The paired t-test on item means."""

import math
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike
from scipy import special

from evalplan.analysis.arrays import exact_mean, exact_variance, item_differences


@dataclass(frozen=True)
class PairedTest:
    items: int
    gap: float
    standard_error: float
    interval: tuple[float, float]
    p_value: float
    method: Literal["paired-t", "sign"]


def paired_test(scores_a: ArrayLike, scores_b: ArrayLike, alpha: float = 0.05) -> PairedTest:
    """Test A − B, two-sided. Repeats are averaged first: items are the independent units.

    Where every item shows the same difference, t is undefined, and the exact sign test is used.
    """
    differences = item_differences(scores_a, scores_b)
    items, gap, variance = len(differences), exact_mean(differences), exact_variance(differences)
    if variance == 0:
        return _constant_difference(gap, items, alpha)
    return t_test(gap, math.sqrt(variance / items), items, alpha)


def t_test(gap: float, standard_error: float, items: int, alpha: float = 0.05) -> PairedTest:
    """The paired t-test from its summary figures."""
    degrees = items - 1
    half_width = -float(special.stdtrit(degrees, alpha / 2)) * standard_error
    p_value = 2 * float(special.stdtr(degrees, -abs(gap) / standard_error))
    interval = (max(gap - half_width, -1.0), min(gap + half_width, 1.0))
    return PairedTest(items, gap, standard_error, interval, p_value, "paired-t")


def _constant_difference(gap: float, items: int, alpha: float) -> PairedTest:
    # At most this share of all items differs otherwise (Clopper–Pearson for 0 of n), and those
    # could differ by as much as a whole point in either direction.
    unseen = 1 - (alpha / 2) ** (1 / items)
    interval = (gap - unseen * (1 + gap), gap + unseen * (1 - gap))
    p_value = 1.0 if gap == 0 else 2 * 0.5**items
    return PairedTest(items, gap, 0.0, interval, p_value, "sign")
