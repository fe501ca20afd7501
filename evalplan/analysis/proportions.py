"""Intervals for one accuracy."""

import math
from typing import Literal

from scipy import special

from evalplan.analysis.arrays import Interval

ProportionMethod = Literal["wilson", "clopper-pearson"]


def proportion_interval(right: int, items: int, alpha: float, method: ProportionMethod) -> Interval:
    """Wilson's (1927) score interval, or the exact one of Clopper and Pearson (1934)."""
    wrong = items - right
    if method == "wilson":
        z = -float(special.ndtri(alpha / 2))
        centre, half_width = right + z**2 / 2, z * math.sqrt(right * wrong / items + z**2 / 4)
        low, high = (centre - half_width) / (items + z**2), (centre + half_width) / (items + z**2)
    else:
        low = float(special.betaincinv(right, wrong + 1, alpha / 2))
        high = float(special.betaincinv(right + 1, wrong, 1 - alpha / 2))
    return low if right else 0.0, high if wrong else 1.0
