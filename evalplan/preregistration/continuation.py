"""A plan that is committed after an amendment, when confirmation answers exist already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from evalplan.preregistration.amendment import Impact
from evalplan.preregistration.plan import Pair, Plan, PlannedComparison
from evalplan.preregistration.results import ConfirmedComparison, family_p_value
from evalplan.preregistration.sizing import Sizer
from evalplan.protocol.design_schema import Decoding


@dataclass(frozen=True)
class Continuation:
    original: Plan
    """The plan under which confirmation began. Its order of items and its seeds stay."""
    original_hash: str
    impact: Impact
    original_results: Sequence[ConfirmedComparison]
    """Empty unless that plan was run to its end."""
    finished_items: Mapping[Pair, int]
    """How many items each pair had taken, if there were results."""

    def samples(self, decoding: Decoding) -> int:
        return max(self.original.samples, 1) if decoding.samples == "auto" else decoding.samples

    def touches(self, pair: Pair) -> bool:
        return self._is_new(pair) or pair.benchmark in self.impact.regraded

    def _original(self, pair: Pair) -> PlannedComparison | None:
        return next((c for c in self.original.comparisons if c.pair == pair), None)

    def _is_new(self, pair: Pair) -> bool:
        return self._original(pair) is None or self.impact.redesigns(pair)

    def carry(self, new: PlannedComparison, sizer: Sizer) -> PlannedComparison:
        """An untouched pair keeps its original plan. Any other is exploratory."""
        old = self._original(new.pair)
        late = new.model_copy(update={"exploratory": True})
        if old is None or self._is_new(new.pair) or (new.items and not old.items):
            return late
        if not self.touches(new.pair):
            return old
        items = self.finished_items.get(new.pair)
        return _on_stored_items(late, sizer, items) if items else late

    def departed_p_values(self, comparisons: Sequence[PlannedComparison]) -> list[float | None]:
        """Those of the original family that are now dropped or exploratory, where known."""
        staying = {planned.pair for planned in comparisons if not planned.exploratory}
        known = {c.pair: family_p_value(c.p_value, c.stop) for c in self.original_results}
        return [
            known.get(c.pair)
            for c in self.original.comparisons
            if c.items and c.pair not in staying
        ]


def _on_stored_items(planned: PlannedComparison, sizer: Sizer, items: int) -> PlannedComparison:
    """One look at the answers that are there, so that regrading needs no model."""
    once = replace(sizer, goal=replace(sizer.goal, rule="fixed"), limit=items)
    return planned.model_copy(
        update={
            "on_stored_items": True,
            "status": "feasible",
            "items": items,
            "item_limit": items,
            "detectable_gap": once.detectable_gap,
            "samples_to_fit": None,
            "sequential": None,
        }
    )
