"""Stage 2: size the confirmation from the pilot, and commit the plan under a hash."""

from contextlib import nullcontext

from evalplan.errors import InputError, StageRefusedError
from evalplan.preregistration.plan import Cost, Plan, PlannedComparison
from evalplan.preregistration.sentences import plan_notes, plan_warnings
from evalplan.protocol.design_schema import Budget, Planning
from evalplan.records import Record, digest, to_document
from evalplan.study.committed import open_plan
from evalplan.study.folder import PathLike, StudyFolder
from evalplan.study.frozen import FrozenStudy, open_study
from evalplan.study.integrity import unchanged_protocol
from evalplan.study.planning import build_plan
from evalplan.study.review import trusted_pilot
from evalplan.study.sheets import Sheets


class PlanResult(Record):
    plan_hash: str | None
    """None for a dry run of a plan that is not committed."""
    newly_committed: bool
    settings: Planning
    samples: int
    comparisons: list[PlannedComparison]
    costs: list[Cost]
    answers: int
    """Like `tokens` and `seconds`, for a sequential plan if no pair stops early."""
    tokens: int
    seconds: float
    notes: list[str]
    warnings: list[str]


def commit_plan(
    folder: PathLike = ".",
    *,
    dry_run: bool = False,
    auto_effect: bool = False,
    budget_answers: int | None = None,
    budget_hours: float | None = None,
) -> PlanResult:
    """Write plan.json and plan.sha256, once. Later calls check and return the same plan.

    With `dry_run`, return the plan and its cost and write nothing; a budget may then be tried in
    place of the protocol's. With `auto_effect`, a pair that is infeasible at its declared effect
    is planned for the smallest that it can detect.
    """
    budget = _trial_budget(budget_answers, budget_hours, dry_run)
    place = StudyFolder(folder)
    place.require_protocol()
    study = open_study(place)
    with nullcontext() if dry_run else place.exclusive():
        unchanged_protocol(study)
        if auto_effect and study.protocol.plan.rule == "pilot-gap":
            raise InputError("The pilot-gap rule declares no effect, so it has no automatic one.")
        if place.is_planned:
            committed = open_plan(study)
            if not budget and (committed.plan.auto_where_infeasible or not auto_effect):
                return _result(committed.plan, committed.hash, newly_committed=False)
            if not dry_run:
                raise StageRefusedError(
                    "A plan without --auto-effect is committed already. If it is neither "
                    "published nor run, delete plan.json and plan.sha256 and commit again."
                )
        pilot = committed.pilot if place.is_planned else _pilot_to_plan_from(study)
        plan = build_plan(study, pilot, auto_effect, budget)
        if dry_run:
            return _result(plan, None, newly_committed=False)
        document = to_document(plan)
        place.write(place.plan, [document])
        # Written last: with this file, the plan is committed.
        place.write(place.plan_hash, [f"{digest(document)}  {place.plan.name}\n".encode()])
        return _result(plan, digest(document), newly_committed=True)


def current_plan(folder: PathLike) -> tuple[Plan, Sheets]:
    """The committed plan, or the one that would be committed, and the pilot that it rests on."""
    study = open_study(StudyFolder(folder))
    unchanged_protocol(study)
    if study.folder.is_planned:
        committed = open_plan(study)
        return committed.plan, committed.pilot
    pilot = _pilot_to_plan_from(study)
    return build_plan(study, pilot, auto_where_infeasible=False), pilot


def _trial_budget(answers: int | None, hours: float | None, dry_run: bool) -> Budget | None:
    if answers is None and hours is None:
        return None
    if not dry_run:
        raise InputError("A budget can be tried with --dry-run. To commit one, set plan.budget.")
    try:
        return Budget(answers=answers, hours=hours)
    except ValueError:
        raise InputError("A budget must be a positive number of answers or hours.") from None


def _pilot_to_plan_from(study: FrozenStudy) -> Sheets:
    folder = study.folder
    if folder.has_answers("confirmation") or folder.results.exists():
        raise StageRefusedError(
            f"{folder.plan_hash.name} is missing, but fresh items have been answered, and a plan "
            "cannot be committed after its data. Restore plan.json and plan.sha256."
        )
    if not folder.scores("pilot").exists():
        raise StageRefusedError("The pilot is not finished. `evalplan run-pilot` resumes it.")
    return trusted_pilot(study)


def _result(plan: Plan, plan_hash: str | None, newly_committed: bool) -> PlanResult:
    return PlanResult(
        plan_hash=plan_hash,
        newly_committed=newly_committed,
        settings=plan.settings,
        samples=plan.samples,
        comparisons=plan.comparisons,
        costs=plan.costs,
        answers=sum(cost.answers for cost in plan.costs),
        tokens=sum(cost.prompt_tokens + cost.reply_tokens for cost in plan.costs),
        seconds=sum(cost.seconds for cost in plan.costs),
        notes=plan_notes(plan),
        warnings=plan_warnings(plan),
    )
