"""The planning rules: from a pilot's figures to a number of fresh items."""

from bisect import bisect_left
from dataclasses import dataclass

from evalplan.analysis import sample_size
from evalplan.analysis.arrays import Floats
from evalplan.analysis.variance import VarianceSplit, split_variance, variance_upper_bound
from evalplan.preregistration.plan import GreedyFigures, Pair, PlannedComparison, Status
from evalplan.protocol.schema import MAX_SAMPLES, Planning

MIN_ITEMS = 16
VARIANCE_CONFIDENCE = 0.8
ONE_POINT = 0.01


@dataclass(frozen=True)
class PilotFigures:
    split: VarianceSplit
    variance_bound: float

    @classmethod
    def of(cls, scores_a: Floats, scores_b: Floats) -> "PilotFigures":
        bound = variance_upper_bound(scores_a, scores_b, VARIANCE_CONFIDENCE)
        return cls(split_variance(scores_a, scores_b), bound)


@dataclass(frozen=True)
class Sizer:
    """A rule applied to one pair's pilot, at the level `alpha` that allows for the correction."""

    settings: Planning
    alpha: float
    pilot: PilotFigures

    @property
    def _from_pilot_gap(self) -> bool:
        return self.settings.rule == "pilot-gap"

    def variance(self, samples: float | None = None) -> float:
        split = self.pilot.split
        estimate = split.variance_at(samples or split.samples)
        if self._from_pilot_gap:
            return estimate
        if split.variance == 0:
            return self.pilot.variance_bound
        return self.pilot.variance_bound * estimate / split.variance

    def items(self, samples: int | None = None, gap: float | None = None) -> int | None:
        """Items for `gap`, by default the rule's own. None where that is not estimable."""
        gap = gap or (
            self.pilot.split.gap if self._from_pilot_gap else self.settings.smallest_effect
        )
        variance = self.variance(samples)
        if not gap or variance == 0:
            return None
        formula = sample_size.z_items if self._from_pilot_gap else sample_size.t_items
        return formula(gap, variance, self.alpha, self.settings.power)

    def detectable_gap(self, items: int) -> float | None:
        if self.variance() == 0:
            return None
        formula = (
            sample_size.z_detectable_gap if self._from_pilot_gap else sample_size.t_detectable_gap
        )
        return formula(items, self.variance(), self.alpha, self.settings.power)

    def samples_to_fit(self, pool: int) -> int | None:
        more = range(int(self.pilot.split.samples) + 1, MAX_SAMPLES + 1)
        at = bisect_left(more, True, key=lambda k: max(MIN_ITEMS, self.items(k) or 0) <= pool)
        return more[at] if at < len(more) else None


def plan_comparison(
    pair: Pair,
    pilot: PilotFigures,
    greedy: PilotFigures,
    pool: int,
    settings: Planning,
    alpha: float,
) -> PlannedComparison:
    """Size one pair. A size over the pool is infeasible, and is never capped."""
    sizer, split = Sizer(settings, alpha, pilot), pilot.split
    required = sizer.items()
    status: Status = "nonestimable"
    items = None
    if required is not None:
        items = max(MIN_ITEMS, required)
        status = "feasible" if items <= pool else "infeasible"
    return PlannedComparison(
        **pair.model_dump(),
        status=status,
        items=items if status == "feasible" else None,
        required_items=required,
        required_items_k1=sizer.items(samples=1),
        items_for_one_point=sizer.items(gap=ONE_POINT),
        pilot_gap=split.gap,
        pilot_variance=split.variance,
        planning_variance=sizer.variance(),
        decoding_variance=split.decoding_variance,
        item_variance=split.item_variance,
        item_variance_unclipped=split.unclipped_item_variance,
        decoding_share=split.decoding_share,
        greedy=GreedyFigures(
            gap=greedy.split.gap,
            variance=greedy.split.variance,
            required_items=Sizer(settings, alpha, greedy).items(),
        ),
        pool=pool,
        detectable_gap=sizer.detectable_gap(pool),
        samples_to_fit=sizer.samples_to_fit(pool) if status == "infeasible" else None,
    )
