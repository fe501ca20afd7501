"""Checking a version that an amendment replaces, or has replaced."""

from evalplan.preregistration.plan import Plan
from evalplan.study.answers import checked_answers
from evalplan.study.checklist import Checklist
from evalplan.study.committed import check_plan
from evalplan.study.frozen import FrozenStudy
from evalplan.study.integrity import check_items, check_plan_hash
from evalplan.study.outcome import check_results, replay_confirmation
from evalplan.study.review import review_pilot
from evalplan.study.workload import confirmation_workload


def check_version(study: FrozenStudy, checklist: Checklist) -> None:
    """Everything but the protocol file and the graders, which are what an amendment changes.

    Otherwise an amendment could make an edited plan, token or answer look like part of the record.
    """
    folder = study.folder
    check_items(study, checklist)
    if checklist.failed("item split"):
        return
    if not (
        folder.is_planned or (folder.has_answers("confirmation") and not study.since_confirmation)
    ):
        if folder.scores("pilot").exists():
            review_pilot(study, checklist, rerun={})
        return
    plan_hash = check_plan_hash(folder, checklist) or ""
    plan = folder.read(Plan, folder.plan)
    check_plan(study, plan, checklist, rerun={})
    if checklist.failed("plan"):
        return
    if folder.results.exists():
        replayed = replay_confirmation(study, plan, plan_hash, checklist, rerun={})
        check_results(folder, replayed[0] if replayed else None, checklist)
    else:
        for _ in checked_answers(folder, confirmation_workload(study, plan, plan_hash), checklist):
            pass


def check_earlier_versions(study: FrozenStudy, checklist: Checklist) -> None:
    for version in study.history:
        own, where = Checklist(), study.folder.name(version.study.folder.root)
        with own.catching("readable"):
            check_version(version.study, own)
        for check in own.checks:
            if not check.ok:
                checklist.fault("amendments", f"In {where}: {check.detail}")
