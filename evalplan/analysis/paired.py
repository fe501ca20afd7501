"""The paired t-test on item means."""

import math
from dataclasses import dataclass
from typing import Literal

from numpy.typing import ArrayLike
from scipy import special

from evalplan.analysis.arrays import Floats, Interval, exact_mean, exact_variance, item_differences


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
    return difference_test(item_differences(scores_a, scores_b), alpha)


def difference_test(differences: Floats, alpha: float = 0.05, span: float = 1.0) -> PairedTest:
    """`paired_test` on the differences of scores whose scale is `span` wide."""
    items = len(differences)
    gap, variance = exact_mean(differences, span), exact_variance(differences, span)
    if variance == 0:
        return constant_difference_test(gap, items, alpha, span)
    return t_test(gap, math.sqrt(variance / items), items, alpha, span)


def t_test(
    gap: float, standard_error: float, items: int, alpha: float = 0.05, span: float = 1.0
) -> PairedTest:
    """The paired t-test from its summary figures."""
    degrees = items - 1
    half_width = -float(special.stdtrit(degrees, alpha / 2)) * standard_error
    p_value = 2 * float(special.stdtr(degrees, -abs(gap) / standard_error))
    interval = (max(gap - half_width, -span), min(gap + half_width, span))
    return PairedTest(items, gap, standard_error, interval, p_value, "paired-t")


def constant_interval(value: float, items: int, alpha: float, bounds: Interval) -> Interval:
    """The interval for a mean when every item showed the same value."""
    # At most this share of all items has another value (Clopper–Pearson for 0 of n), and those
    # could lie at either bound.
    unseen = 1 - (alpha / 2) ** (1 / items)
    return value - unseen * (value - bounds[0]), value + unseen * (bounds[1] - value)


def constant_difference_test(gap: float, items: int, alpha: float, span: float) -> PairedTest:
    interval = constant_interval(gap, items, alpha, (-span, span))
    p_value = 1.0 if gap == 0 else 2 * 0.5**items
    return PairedTest(items, gap, 0.0, interval, p_value, "sign")
