"""The plan, as a pure function of the frozen study and its pilot."""

from statistics import fmean

from evalplan.preregistration.costs import Pace, Prices
from evalplan.preregistration.goals import goals_of
from evalplan.preregistration.plan import Plan
from evalplan.preregistration.planner import PairPilot, Planner
from evalplan.preregistration.sizing import PilotFigures
from evalplan.protocol.design_schema import Budget
from evalplan.runner.store import Run
from evalplan.study.carry_over import continuation_of
from evalplan.study.frozen import FrozenStudy
from evalplan.study.sheets import Sheet, Sheets


def build_plan(
    study: FrozenStudy, pilot: Sheets, auto_where_infeasible: bool, budget: Budget | None = None
) -> Plan:
    protocol, folder = study.protocol, study.folder
    loads = {
        model: fmean([folder.read(Run, p).load_seconds for p in folder.runs("pilot", model)] or [0])
        for model in protocol.models
    }
    planner = Planner(
        protocol=protocol,
        settings=protocol.plan.model_copy(update={"budget": budget or protocol.plan.budget}),
        auto_where_infeasible=auto_where_infeasible,
        pilots={
            pair: _pair_pilot(pilot[pair.cells[0]], pilot[pair.cells[1]], protocol.decoding.coupled)
            for pair in goals_of(protocol)
        },
        pools={name: len(study.pool(name)) for name in protocol.benchmarks},
        prices=Prices({cell: _pace(sheet) for cell, sheet in pilot.items()}, loads),
        continuation=continuation_of(study),
    )
    return planner.plan(folder.digests(folder.bound_by_plan()))


def _pair_pilot(a: Sheet, b: Sheet, coupled: bool) -> PairPilot:
    assert a.greedy_scores is not None
    assert b.greedy_scores is not None
    tested = PilotFigures.of(a.scores(), b.scores(), coupled)
    return PairPilot(tested, PilotFigures.of(a.greedy_scores, b.greedy_scores))


def _pace(sheet: Sheet) -> Pace:
    totals = (sheet.prompt_tokens, sheet.reply_tokens, sheet.seconds)
    prompt, reply, seconds = (total / sheet.filled.size for total in totals)
    return Pace(prompt, reply, seconds, len(sheet.samples))
