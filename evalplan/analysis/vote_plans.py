"""The votes that a gap in ratings would need, and how such plans fare on other votes."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from evalplan.analysis.arrays import Flags, Floats, Integers
from evalplan.analysis.ballots import Ballots
from evalplan.analysis.ratings import WaldMethod, rate
from evalplan.analysis.sample_size import required_items


def votes_needed(gap: Floats, error: Floats, votes: int, alpha: float, power: float) -> Floats:
    """N·K·(SE/gap)² votes over the whole network, in its present mix. Infinite for a tie."""
    with np.errstate(divide="ignore"):
        return np.ceil(required_items(gap, votes * error**2, alpha, power))


@dataclass(frozen=True, eq=False)
class HeldOutPlans:
    """One entry for each two models that are neighbours in the planning half."""

    planning_votes: int
    held_out_votes: int
    first: Integers
    second: Integers
    planning_gap: Floats
    needed: Floats
    held_out_gap: Floats
    confirmed: Flags
    """Significant in the held-out half, in the planned direction."""
    delivered_power: Floats
    """The power of `needed` votes, were the held-out half's gap and variance the truth."""


def check_plans(
    ballots: Ballots, method: WaldMethod, alpha: float, power: float, rng: np.random.Generator
) -> HeldOutPlans | None:
    """Plan on a random half of the units, and try on the rest. None if the votes are too few."""
    halves, models = ballots.halves(rng), np.arange(ballots.models)
    while len(models) > 1:
        members = halves[0].largest_group() & halves[1].largest_group()
        if members.all():
            break
        models = models[members]
        halves = halves[0].among(members), halves[1].among(members)
    if len(models) < 2:
        return None
    planning, held_out = map(rate, halves)
    order = np.argsort(-planning.elo, kind="stable")
    untied = np.diff(planning.elo[order]) != 0
    first, second = order[:-1][untied], order[1:][untied]
    if not len(first):
        return None
    gap, fresh_gap = (half.elo[first] - half.elo[second] for half in (planning, held_out))
    error = planning.gap_errors(first, second, method)
    needed = votes_needed(gap, error, halves[0].votes, alpha, power)
    statistic = fresh_gap / held_out.gap_errors(first, second, method)
    shift = statistic * np.sqrt(needed / halves[1].votes)
    return HeldOutPlans(
        halves[0].votes,
        halves[1].votes,
        models[first],
        models[second],
        gap,
        needed,
        fresh_gap,
        statistic > held_out.critical(method, alpha),
        special.ndtr(shift + special.ndtri(alpha / 2)),
    )
