"""Item differences as counts of their values, for one study or for many simulated ones at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from evalplan.analysis.arrays import FLOAT_NOISE, Floats, Integers
from evalplan.analysis.paired import constant_interval

_SMALLEST_TAIL = 1e-300


@dataclass(frozen=True, eq=False)
class Tally:
    values: Floats
    counts: Integers
    """Studies × values."""

    @classmethod
    def of(cls, differences: Floats) -> "Tally":
        values, counts = np.unique(differences, return_counts=True)
        return cls(values, counts[np.newaxis])

    @cached_property
    def items(self) -> Integers:
        items: Integers = self.counts.sum(axis=1)
        return items

    @cached_property
    def gap(self) -> Floats:
        mean = self.counts @ self.values / self.items
        return np.where(abs(mean) < FLOAT_NOISE, 0.0, mean)

    @cached_property
    def sum_of_squares(self) -> Floats:
        total = (self.counts * (self.values - self.gap[:, np.newaxis]) ** 2).sum(axis=1)
        return np.where(total < self.items * FLOAT_NOISE**2, 0.0, total)

    @cached_property
    def standard_error(self) -> Floats:
        return np.sqrt(self.sum_of_squares / (self.items - 1) / self.items)


def t_as_z(tally: Tally) -> Floats:
    """The z that has the paired t-test's p-value, or the sign test's where nothing varies."""
    varies = tally.standard_error > 0
    t = abs(tally.gap) / np.where(varies, tally.standard_error, 1.0)
    tail = np.where(varies, special.stdtr(tally.items - 1, -t), 0.5**tally.items)
    z: Floats = -special.ndtri(np.maximum(tail, _SMALLEST_TAIL)) * np.sign(tally.gap) + 0.0
    return z


def t_limit(tally: Tally, reach: Floats) -> Floats:
    """One end of the t interval, `reach` above the gap on z's scale, or below it if negative."""
    tail, side = special.ndtr(-abs(reach)), np.sign(reach)
    limit = tally.gap - side * special.stdtrit(tally.items - 1, tail) * tally.standard_error
    for at in np.flatnonzero(tally.standard_error == 0):
        ends = constant_interval(tally.gap[at], tally.items[at], 2 * tail[at], (-1, 1))
        limit[at] = ends[int(side[at] > 0)]
    clipped: Floats = np.clip(limit, -1.0, 1.0)
    return clipped
