"""What a result's figures mean."""

from collections.abc import Sequence
from typing import Literal

from evalplan.preregistration.looks import Stop

Verdict = Literal["a_better", "b_better", "no_meaningful_difference", "inconclusive", "not_run"]
ClaimVerdict = Literal["pass", "fail", "inconclusive", "not_run"]


def comparison_verdict(significant: bool, gap: float, equivalent: bool) -> Verdict:
    if significant:
        return "a_better" if gap > 0 else "b_better"
    return "no_meaningful_difference" if equivalent else "inconclusive"


def claim_verdict(stop: Stop, z: float) -> ClaimVerdict:
    """A claim fails only where the gap is shown to be below its margin."""
    if stop != Stop.DIFFERENCE:
        return "inconclusive"
    return "pass" if z > 0 else "fail"


def joint_verdict(parts: Sequence[str]) -> ClaimVerdict:
    """A claim's verdict over its benchmarks is that of the worst."""
    worst_first: tuple[ClaimVerdict, ...] = ("fail", "not_run", "inconclusive", "pass")
    return next(verdict for verdict in worst_first if verdict in parts)
