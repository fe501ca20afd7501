"""Figures and cautions that several commands word alike."""

from typing import Literal

Unit = Literal["fraction", "score"]
"""Scores from 0 to 1, whose gaps are shown in points; or scores in their own units."""

FEW_CLUSTERS = 30
FEW_UNITS = 20


def amount(value: float, unit: Unit, sign: str = "") -> str:
    """A gap as it is shown: in points for fractions, and never rounded to zero."""
    if unit != "fraction":
        return f"{value + 0:{sign}.4g}"
    shown = 100 * value + 0
    return f"{shown:{sign}.1f}" if abs(shown) >= 0.05 or shown == 0 else f"{shown:{sign}.1g}"


def gap_text(delta: float, unit: Unit) -> str:
    """A gap that the user gave, to follow "a"."""
    return f"{100 * abs(delta):g}-point gap" if unit == "fraction" else f"gap of {abs(delta):g}"


def p_text(p_value: float, alpha: float) -> str:
    """A p-value with enough digits to show which side of alpha it is on."""
    if p_value < 1e-300:
        return "p < 1e-300"
    digits = 3
    while (float(f"{p_value:.{digits}g}") < alpha) != (p_value < alpha):
        digits += 1
    return f"p = {p_value:.{digits}g}"


def q_text(resolution: float) -> str:
    """Never rounded up to 1."""
    return f"{min(resolution, 0.99) if resolution < 1 else resolution:,.2f}"


def confidence(alpha: float) -> str:
    return f"{100 * (1 - alpha):.12g}%"


def pooling_cautions(tasks: int) -> list[str]:
    text = f"{tasks:,} tasks are pooled, with each item weighing the same. Choose one with --task."
    return [text] if tasks > 1 else []
