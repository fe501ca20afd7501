"""Bisection by the standard library, which spares a command the import of scipy.optimize."""

from bisect import bisect_left
from collections.abc import Callable

_STEPS = 2**52


def first_true(holds: Callable[[float], bool], start: float, end: float) -> float:
    """The point nearest `start` from which `holds` is true all the way to `end`."""

    def point(step: int) -> float:
        return start + (end - start) * step / _STEPS

    return point(bisect_left(range(_STEPS), True, key=lambda step: holds(point(step))))
