"""Stage 2: size the confirmation from the pilot, and commit the plan under a hash."""

from contextlib import nullcontext

from evalplan.errors import StageRefusedError
from evalplan.preregistration.plan import Cost, Plan, PlannedComparison
from evalplan.preregistration.sentences import plan_warnings
from evalplan.protocol.schema import Planning
from evalplan.records import Record, digest, to_document
from evalplan.study.committed import open_plan
from evalplan.study.folder import PathLike, StudyFolder
from evalplan.study.frozen import FrozenStudy, open_study
from evalplan.study.integrity import unchanged_protocol
from evalplan.study.planning import build_plan
from evalplan.study.review import trusted_sheets
from evalplan.study.workload import pilot_workload


class PlanResult(Record):
    plan_hash: str | None
    """None for a dry run of a plan that is not committed."""
    newly_committed: bool
    settings: Planning
    samples: int
    sizing_alpha: float
    comparisons: list[PlannedComparison]
    costs: list[Cost]
    answers: int
    tokens: int
    seconds: float
    warnings: list[str]


def commit_plan(folder: PathLike = ".", *, dry_run: bool = False) -> PlanResult:
    """Write plan.json and plan.sha256, once. Later calls check and return the same plan.

    With `dry_run`, return the plan and its cost and write nothing.
    """
    place = StudyFolder(folder)
    place.require_protocol()
    study = open_study(place)
    with nullcontext() if dry_run else place.exclusive():
        unchanged_protocol(study)
        if place.is_planned:
            committed = open_plan(study)
            return _result(committed.plan, committed.hash, newly_committed=False)
        plan = _new_plan(study)
        if dry_run:
            return _result(plan, None, newly_committed=False)
        document = to_document(plan)
        place.write(place.plan, [document])
        # Written last: with this file, the plan is committed.
        place.write(place.plan_hash, [f"{digest(document)}  {place.plan.name}\n".encode()])
        return _result(plan, digest(document), newly_committed=True)


def _new_plan(study: FrozenStudy) -> Plan:
    folder = study.folder
    if folder.has_answers("confirmation") or folder.results.exists():
        raise StageRefusedError(
            f"{folder.plan_hash.name} is missing, but fresh items have been answered, and a plan "
            "cannot be committed after its data. Restore plan.json and plan.sha256."
        )
    if not folder.scores("pilot").exists():
        raise StageRefusedError("The pilot is not finished. `evalplan run-pilot` resumes it.")
    return build_plan(study, trusted_sheets(study, pilot_workload(study), regrade=True))


def _result(plan: Plan, plan_hash: str | None, newly_committed: bool) -> PlanResult:
    return PlanResult(
        plan_hash=plan_hash,
        newly_committed=newly_committed,
        settings=plan.settings,
        samples=plan.samples,
        sizing_alpha=plan.sizing_alpha,
        comparisons=plan.comparisons,
        costs=plan.costs,
        answers=sum(cost.answers for cost in plan.costs),
        tokens=sum(cost.prompt_tokens + cost.reply_tokens for cost in plan.costs),
        seconds=sum(cost.seconds for cost in plan.costs),
        warnings=plan_warnings(plan),
    )
