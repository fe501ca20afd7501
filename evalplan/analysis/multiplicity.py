"""Corrections for testing several comparisons at once."""

from collections.abc import Sequence
from typing import Literal

Correction = Literal["holm", "bonferroni", "none"]


def adjust_p_values(p_values: Sequence[float | None], correction: Correction) -> list[float | None]:
    """Adjusted p-values. An undefined one stays undefined, and still counts in the family."""
    if correction == "none":
        return list(p_values)
    family = len(p_values)
    adjusted: list[float | None] = [None] * family
    ascending = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    floor = 0.0
    for rank, (p, index) in enumerate(ascending):
        factor = family - rank if correction == "holm" else family
        floor = adjusted[index] = max(floor, min(1.0, factor * p))
    return adjusted


def benjamini_hochberg(p_values: Sequence[float | None]) -> list[float | None]:
    """P-values adjusted for the false discovery rate. Undefined ones count in the family."""
    adjusted: list[float | None] = [None] * len(p_values)
    ascending = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    ceiling = 1.0
    for rank, (p, index) in reversed(list(enumerate(ascending, start=1))):
        ceiling = adjusted[index] = min(ceiling, p * len(p_values) / rank)
    return adjusted


def planning_alpha(alpha: float, comparisons: int, correction: Correction) -> float:
    """The level to size for: Holm's strictest step, which any one comparison may have to pass."""
    return alpha if correction == "none" else alpha / comparisons
