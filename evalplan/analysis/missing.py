"""How far a gap could move if the missing scores were known (Manski's worst-case bounds)."""

import numpy as np

from evalplan.analysis.arrays import Floats, Integers, Interval


def mean_bounds(
    means: Floats, samples: Integers, unscored: Integers, items: int, scale: Interval
) -> Interval:
    """A model's mean over `items` items, with each unknown score at the scale's bottom, then top.

    `unscored` counts each item's samples that have no score. Items past the arrays are unknown.
    """
    seen = samples > 0
    known_share = samples[seen] / (samples[seen] + unscored[seen])
    known, unknown = float(np.sum(means[seen] * known_share)), items - float(known_share.sum())
    return (known + unknown * scale[0]) / items, (known + unknown * scale[1]) / items


def gap_bounds(bounds_a: Interval, bounds_b: Interval) -> Interval:
    return bounds_a[0] - bounds_b[1], bounds_a[1] - bounds_b[0]
