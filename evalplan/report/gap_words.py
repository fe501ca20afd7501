"""The gaps and shares that a plan commits to, in points and percent."""

from __future__ import annotations

from typing import TYPE_CHECKING

from evalplan.report.terminal import MISSING

if TYPE_CHECKING:
    from evalplan.preregistration.plan import PlannedComparison


def exact_points(gap: float) -> str:
    """A margin or an effect, which is a setting and so is not rounded as an estimate is."""
    return f"{round(100 * gap, 6):+g}"


def exact_percent(share: float) -> str:
    """Likewise a level, a power or a look's share of the information."""
    return f"{100 * share:.4g}%"


def powered_gap(planned: PlannedComparison, rule: str) -> str:
    """The true gap, in points, at which the test has its planned power."""
    if rule == "pilot-gap" and not planned.on_stored_items:
        return f"±{100 * abs(planned.pilot_gap):.1f}"
    effect = planned.detectable_gap if planned.on_stored_items else planned.smallest_effect
    if effect is None:
        return MISSING
    if planned.at_least is None:
        return f"±{100 * effect:.4g}"
    return exact_points(planned.at_least + effect)
