"""The protocol's question, as one goal for each pair on each benchmark."""

from evalplan.analysis.multiplicity import planning_alpha
from evalplan.preregistration.plan import Pair
from evalplan.preregistration.sizing import Goal
from evalplan.protocol.schema import Protocol


def goals_of(protocol: Protocol) -> dict[Pair, Goal]:
    return _claim_goals(protocol) if protocol.claims else _comparison_goals(protocol)


def _comparison_goals(protocol: Protocol) -> dict[Pair, Goal]:
    settings = protocol.plan
    pairs = [
        Pair(benchmark=benchmark, model_a=a, model_b=b)
        for benchmark in protocol.benchmarks
        for a, b in protocol.pairs
    ]
    alpha = planning_alpha(settings.alpha, len(pairs), settings.correction)
    return dict.fromkeys(
        pairs, Goal(settings.rule, settings.smallest_effect, alpha, settings.power)
    )


def _claim_goals(protocol: Protocol) -> dict[Pair, Goal]:
    settings, goals = protocol.plan, {}
    # A claim passes only if every benchmark does. That needs no correction within the claim, but
    # more power on each benchmark, so that all pass together as often as promised.
    alpha = planning_alpha(settings.alpha, len(protocol.claims), settings.correction)
    for index, claim in enumerate(protocol.claims):
        benchmarks = protocol.benchmarks_of(claim)
        power = settings.power ** (1 / len(benchmarks))
        for benchmark in benchmarks:
            pair = Pair(
                benchmark=benchmark,
                model_a=claim.model,
                model_b=claim.baseline,
                claim=index,
                at_least=claim.at_least,
            )
            goals[pair] = Goal(settings.rule, claim.effect(settings), alpha, power, claim.at_least)
    return goals
