"""A plan that is committed after an amendment, when confirmation answers exist already."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evalplan.preregistration.amendment import Impact
from evalplan.preregistration.plan import Pair, Plan, PlannedComparison
from evalplan.preregistration.results import ConfirmedComparison, family_p_value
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
        return self._is_new(pair) or self.impact.regrades(pair)

    def _original(self, pair: Pair) -> PlannedComparison | None:
        return next((c for c in self.original.comparisons if c.pair == pair), None)

    def _is_new(self, pair: Pair) -> bool:
        return self._original(pair) is None or self.impact.redesigns(pair)

    def carry(self, new: PlannedComparison) -> PlannedComparison:
        """An untouched pair keeps its original plan. Any other is exploratory."""
        old = self._original(new.pair)
        if old is None or self._is_new(new.pair) or (new.items and not old.items):
            return new.model_copy(update={"exploratory": True})
        if not self.impact.regrades(new):
            return old
        # One look at the answers that are there, so that regrading needs no model.
        items = self.finished_items.get(new.pair)
        as_stored = {"items": items, "sequential": None} if items else {}
        return old.model_copy(update={"exploratory": True, **as_stored})

    def departed_p_values(self, comparisons: Sequence[PlannedComparison]) -> list[float | None]:
        """Those of the original family that are now dropped or exploratory, where known."""
        staying = {planned.pair for planned in comparisons if not planned.exploratory}
        known = {c.pair: family_p_value(c.p_value, c.stop) for c in self.original_results}
        return [
            known.get(c.pair)
            for c in self.original.comparisons
            if c.items and c.pair not in staying
        ]
