"""The plan, as a pure function of the frozen study and its pilot."""

from statistics import fmean

from evalplan.analysis.multiplicity import planning_alpha
from evalplan.preregistration.plan import Cost, Pair, Plan, PlannedComparison, items_asked
from evalplan.preregistration.sizing import PilotFigures, plan_comparison
from evalplan.runner.store import Run
from evalplan.study.frozen import FrozenStudy
from evalplan.study.sheets import Sheets
from evalplan.study.workload import confirmation_samples


def build_plan(study: FrozenStudy, pilot: Sheets) -> Plan:
    protocol, settings = study.protocol, study.protocol.plan
    pairs = [
        Pair(benchmark=benchmark, model_a=a, model_b=b)
        for benchmark in protocol.benchmarks
        for a, b in protocol.pairs
    ]
    alpha = planning_alpha(settings.alpha, len(pairs), settings.correction)
    comparisons = []
    for pair in pairs:
        a, b = pilot[pair.model_a, pair.benchmark], pilot[pair.model_b, pair.benchmark]
        assert a.greedy_scores is not None
        assert b.greedy_scores is not None
        tested = PilotFigures.of(a.scores(), b.scores())
        greedy = PilotFigures.of(a.greedy_scores, b.greedy_scores)
        pool = len(study.pool(pair.benchmark))
        comparisons.append(plan_comparison(pair, tested, greedy, pool, settings, alpha))
    samples = protocol.decoding.samples
    with_greedy = protocol.decoding.confirm_greedy or samples == 0
    per_item = len(confirmation_samples(samples, with_greedy))
    return Plan(
        study=protocol.name,
        settings=settings,
        samples=samples,
        greedy=with_greedy,
        sizing_alpha=alpha,
        comparisons=comparisons,
        costs=[_cost(study, pilot, comparisons, model, per_item) for model in protocol.models],
        files=study.folder.digests(study.folder.bound_by_plan()),
    )


def _cost(
    study: FrozenStudy,
    pilot: Sheets,
    comparisons: list[PlannedComparison],
    model: str,
    per_item: int,
) -> Cost:
    answers = {b: per_item * items_asked(comparisons, model, b) for b in study.protocol.benchmarks}
    scaled = [
        (pilot[model, b], count / pilot[model, b].filled.size) for b, count in answers.items()
    ]
    loads = [
        study.folder.read(Run, path).load_seconds for path in study.folder.runs("pilot", model)
    ]
    loading = fmean(loads) if loads and any(answers.values()) else 0.0
    return Cost(
        model=model,
        answers=sum(answers.values()),
        prompt_tokens=round(sum(sheet.prompt_tokens * scale for sheet, scale in scaled)),
        reply_tokens=round(sum(sheet.reply_tokens * scale for sheet, scale in scaled)),
        seconds=loading + sum(sheet.seconds * scale for sheet, scale in scaled),
    )
