"""The committed tests, run on the fresh items."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from evalplan.analysis.arrays import Floats
from evalplan.analysis.multiplicity import adjust_p_values
from evalplan.analysis.paired import paired_test
from evalplan.preregistration.plan import Pair, Plan, PlannedComparison, Status
from evalplan.protocol.schema import Planning
from evalplan.records import Record

Verdict = Literal["a_better", "b_better", "no_meaningful_difference", "inconclusive", "not_run"]
Method = Literal["paired-t", "sign"]


class Estimate(Record):
    items: int
    gap: float
    standard_error: float
    interval: tuple[float, float]
    p_value: float
    method: Method


class ConfirmedComparison(Pair):
    """The figures are None for a comparison that was not run."""

    status: Status
    verdict: Verdict
    pilot_gap: float
    items: int | None = None
    gap: float | None = None
    standard_error: float | None = None
    interval: tuple[float, float] | None = None
    p_value: float | None = None
    adjusted_p_value: float | None = None
    method: Method | None = None
    against_pilot: bool = False
    greedy: Estimate | None = None
    secondary: dict[str, Estimate] = {}  # noqa: RUF012 (pydantic copies defaults)
    """By grader. Like `greedy`, outside the corrected family and behind no verdict."""


@dataclass(frozen=True)
class FreshScores:
    """One model's scores on one benchmark, as items × samples in the pool's order."""

    primary: Floats
    greedy: Floats | None
    secondary: Mapping[str, Floats]


def confirm(plan: Plan, scores: Mapping[tuple[str, str], FreshScores]) -> list[ConfirmedComparison]:
    """Test each feasible comparison. `scores` is keyed by model and benchmark."""
    # Which comparisons run was settled by the pilot alone, so only they form the family.
    run = [planned for planned in plan.comparisons if planned.items]
    sides = [(scores[c.model_a, c.benchmark], scores[c.model_b, c.benchmark]) for c in run]
    tests = [
        _estimate(a.primary, b.primary, planned, plan.settings)
        for planned, (a, b) in zip(run, sides, strict=True)
    ]
    adjusted = adjust_p_values([test.p_value for test in tests], plan.settings.correction)
    confirmed = iter(
        _confirmed(planned, pair, test, p_value, plan.settings)
        for planned, pair, test, p_value in zip(run, sides, tests, adjusted, strict=True)
    )
    return [
        next(confirmed) if c.items else ConfirmedComparison(**_carried(c), verdict="not_run")
        for c in plan.comparisons
    ]


def _carried(planned: PlannedComparison) -> dict[str, object]:
    return planned.model_dump(include={*Pair.model_fields, "status", "pilot_gap"})


def _estimate(a: Floats, b: Floats, planned: PlannedComparison, settings: Planning) -> Estimate:
    return Estimate(**asdict(paired_test(a[: planned.items], b[: planned.items], settings.alpha)))


def _confirmed(
    planned: PlannedComparison,
    pair: Sequence[FreshScores],
    test: Estimate,
    adjusted_p_value: float | None,
    settings: Planning,
) -> ConfirmedComparison:
    a, b = pair
    greedy = None
    if a.greedy is not None and b.greedy is not None:
        greedy = _estimate(a.greedy, b.greedy, planned, settings)
    return ConfirmedComparison(
        **_carried(planned),
        **test.model_dump(),
        adjusted_p_value=adjusted_p_value,
        verdict=_verdict(test, adjusted_p_value, settings),
        against_pilot=test.gap * planned.pilot_gap < 0,
        greedy=greedy,
        secondary={
            grader: _estimate(a.secondary[grader], b.secondary[grader], planned, settings)
            for grader in a.secondary
        },
    )


def _verdict(test: Estimate, adjusted_p_value: float | None, settings: Planning) -> Verdict:
    if adjusted_p_value is not None and adjusted_p_value <= settings.alpha:
        return "a_better" if test.gap > 0 else "b_better"
    if settings.smallest_effect and max(map(abs, test.interval)) < settings.smallest_effect:
        return "no_meaningful_difference"
    return "inconclusive"
