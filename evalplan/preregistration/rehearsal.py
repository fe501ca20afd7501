"""Simulated studies, planned and decided by the same code as real ones."""

from dataclasses import dataclass

import numpy as np

from evalplan.analysis.arrays import Floats, Integers
from evalplan.analysis.populations import Differences, PairedItems
from evalplan.analysis.tally import Tally
from evalplan.preregistration.looks import Looks, Reestimation, Stop
from evalplan.preregistration.sizing import Goal, PilotFigures, Sizer


@dataclass(frozen=True, eq=False)
class Rehearsal:
    """Finished studies, one entry each."""

    items: Integers
    direction: Floats
    """1 or −1 where a difference was found, and 0 elsewhere."""
    low: Floats
    high: Floats


def planned_from_pilots(
    goal: Goal,
    items: PairedItems,
    pilot: int,
    limit: int,
    swap: bool,
    trials: int,
    rng: np.random.Generator,
) -> Looks:
    """Draw and plan `trials` pilots. Those that give no feasible plan are left out."""
    samples = items.samples or 1
    sizers = [
        Sizer(goal, PilotFigures.of(*items.pilot(pilot, swap, rng)), samples, limit)
        for _ in range(trials)
    ]
    feasible = [sizer for sizer in sizers if sizer.items]
    if goal.rule != "sequential":
        return Looks(goal.bounds, goal.margin, np.array([s.items for s in feasible], int), None)
    assert isinstance(goal.effect, float)
    squares = np.array([sizer.pilot.sum_of_squares(samples) for sizer in feasible])
    basis = Reestimation(goal.effect, pilot, squares)
    return Looks(goal.bounds, goal.margin, np.full(len(feasible), limit), basis)


def rehearse(looks: Looks, truth: Differences, alpha: float, rng: np.random.Generator) -> Rehearsal:
    """Run each planned study on fresh draws. `alpha` is the intervals' two-sided level."""
    counts = np.zeros((len(looks.items), len(truth.values)), dtype=np.int64)
    while len(at := looks.open):
        counts[at] += rng.multinomial(looks.items[at] - counts[at].sum(axis=1), truth.chances)
        looks.take(Tally(truth.values, counts[at]))
    low, high = looks.interval(Tally(truth.values, counts), alpha)
    return Rehearsal(looks.items, np.sign(looks.z) * (looks.stop == Stop.DIFFERENCE), low, high)
