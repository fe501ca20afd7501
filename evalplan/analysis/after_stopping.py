"""p-values and intervals that stay valid after a sequential stop.

Outcomes are ordered by their estimate Z/√t (Emerson and Fleming 1990). Each tail is the larger of
those with and without the futility bounds, so it holds either way, and p ≤ alpha exactly when an
efficacy bound was reached. Neither figure is ever more confident than a fixed design would be
with the same data.
"""

import math
from functools import lru_cache

import numpy as np
from scipy import special

from evalplan.analysis.arrays import Floats, Integers
from evalplan.analysis.boundaries import Boundaries, arrivals

_HALVINGS = 40
# Past this many outcomes at once, as in a simulation, limits are read from a table.
_SOLVE_UP_TO = 20
_TABLE = np.sinh(np.linspace(-5.5, 5.5, 361)) * 2
_TABLE_HALVINGS = 18


def tail_chances(bounds: Boundaries, look: Integers, z: Floats) -> tuple[Floats, Floats]:
    """With no true difference, the chances of an outcome at least as high, and at least as low."""
    estimate = z / np.sqrt(np.take(bounds.fractions, look))
    above, below = _upper_tail(bounds, estimate, 0.0), _upper_tail(bounds, -estimate, 0.0)
    return np.maximum(above, special.ndtr(-z)), np.maximum(below, special.ndtr(z))


def interval_reach(
    bounds: Boundaries, look: Integers, z: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """How far the interval reaches below and above z, on z's scale. With one look, 1.96 each."""
    root = np.sqrt(np.take(bounds.fractions, look))
    estimate = z / root
    both = np.concatenate([estimate, -estimate])
    if len(z) > _SOLVE_UP_TO:
        reach = np.interp(both, _TABLE, _reach_table(bounds, alpha))
    else:
        reach = _reach(bounds, both, alpha)
    below, above = np.maximum(reach.reshape(2, -1) * root, -special.ndtri(alpha / 2))
    return below, above


@lru_cache(maxsize=16)
def _reach_table(bounds: Boundaries, alpha: float) -> Floats:
    return _reach(bounds, _TABLE, alpha, _TABLE_HALVINGS)


def _reach(bounds: Boundaries, estimate: Floats, alpha: float, halvings: int = _HALVINGS) -> Floats:
    """The distance down to the drift under which so high an estimate has chance alpha/2."""
    near, far = np.zeros_like(estimate), np.full_like(estimate, 8 / math.sqrt(bounds.fractions[0]))
    for _ in range(halvings):
        middle = (near + far) / 2
        plausible = _upper_tail(bounds, estimate, estimate - middle) > alpha / 2
        near, far = np.where(plausible, middle, near), np.where(plausible, far, middle)
    return far


def _upper_tail(bounds: Boundaries, estimate: Floats, drift: Floats | float) -> Floats:
    tails = [_design_tail(design, estimate, drift) for design in {bounds, bounds.without_futility}]
    larger: Floats = np.clip(np.max(tails, axis=0), 0.0, 1.0)
    return larger


def _design_tail(bounds: Boundaries, estimate: Floats, drift: Floats | float) -> Floats:
    tail = np.zeros_like(estimate)
    for paths, time, futility, efficacy in arrivals(bounds):
        z = estimate * math.sqrt(time)
        tail += paths.above(time, np.maximum(z, efficacy), drift)
        for low, high in ((-futility, futility), (-math.inf, -efficacy)):
            if low < high:
                tail += paths.above(time, np.clip(z, low, high), drift)
                tail -= paths.above(time, high, drift)
    return tail
