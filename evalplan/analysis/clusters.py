"""Means of items that come in clusters, which are then the independent units."""

import math
from dataclasses import dataclass, replace

import numpy as np

from evalplan.analysis.arrays import FLOAT_NOISE, Floats, Integers, exact_mean
from evalplan.analysis.paired import PairedTest, constant_difference_test, t_test
from evalplan.errors import InputError


@dataclass(frozen=True)
class Units:
    """Independent units, items or clusters: the sum of each one's values and how many it has."""

    sums: Floats
    sizes: Integers


def units_of(values: Floats, clusters: Integers | None = None) -> Units:
    if clusters is None:
        return Units(values, np.ones(len(values), dtype=np.int64))
    _, codes, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("A clustered comparison needs at least 2 clusters, and these are in one.")
    return Units(np.bincount(codes, weights=values).astype(np.float64), sizes)


def clustered_test(values: Floats, clusters: Integers, alpha: float, span: float) -> PairedTest:
    """A t-test with the cluster-robust standard error (CR1), on G − 1 degrees of freedom."""
    units = units_of(values, clusters)
    count, mean = len(units.sums), exact_mean(values, span)
    residuals = units.sums - mean * units.sizes
    if np.abs(residuals / units.sizes).max() < FLOAT_NOISE * span:
        test = constant_difference_test(mean, count, alpha, span)
    else:
        error = math.sqrt(count / (count - 1) * float(residuals @ residuals)) / len(values)
        test = t_test(mean, error, count, alpha, span)
    return replace(test, items=len(values))
