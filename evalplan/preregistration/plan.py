"""plan.json: what is committed before any fresh item is asked."""

from typing import Literal

from evalplan.protocol.schema import Planning
from evalplan.records import Record

Status = Literal["feasible", "infeasible", "nonestimable"]


class Pair(Record):
    """Two models on one benchmark. A gap is A minus B."""

    benchmark: str
    model_a: str
    model_b: str

    @property
    def label(self) -> str:
        return f"{self.model_a} − {self.model_b} on {self.benchmark}"


class GreedyFigures(Record):
    gap: float
    variance: float
    required_items: int | None


class PlannedComparison(Pair):
    status: Status
    items: int | None
    """The fresh items to run. None unless feasible."""
    required_items: int | None
    required_items_k1: int | None
    items_for_one_point: int | None
    pilot_gap: float
    pilot_variance: float
    """V(k), the variance of the difference of item means."""
    planning_variance: float
    """What the sizes rest on: V(k), or under the fixed rule an upper bound on it."""
    decoding_variance: float | None
    item_variance: float
    item_variance_unclipped: float
    decoding_share: float | None
    greedy: GreedyFigures
    pool: int
    detectable_gap: float | None
    """The smallest gap that the whole pool could detect."""
    samples_to_fit: int | None
    """If infeasible, the fewest samples an item with which the pool would do, if any."""


class Cost(Record):
    """What one model has to answer, with tokens and time forecast from its pilot."""

    model: str
    answers: int
    prompt_tokens: int
    reply_tokens: int
    seconds: float


class Plan(Record):
    format_version: Literal[1] = 1
    study: str
    settings: Planning
    samples: int
    greedy: bool
    """Whether confirmation collects greedy answers."""
    sizing_alpha: float
    test: Literal["two-sided paired t on item means"] = "two-sided paired t on item means"
    comparisons: list[PlannedComparison]
    costs: list[Cost]
    files: dict[str, str]
    """The SHA-256 of the lock, the items, and the pilot's answers, runs and scores."""


def items_asked(comparisons: list[PlannedComparison], model: str, benchmark: str) -> int:
    """A pair takes the pool's first n, so a model answers the longest run that any pair needs."""
    own = (c for c in comparisons if c.benchmark == benchmark and model in (c.model_a, c.model_b))
    return max((comparison.items or 0 for comparison in own), default=0)
