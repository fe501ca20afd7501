"""A committed plan, checked against everything that it binds."""

from dataclasses import dataclass

from evalplan.preregistration.plan import Plan
from evalplan.protocol.schema import Protocol
from evalplan.study.amendment_checks import check_amendments
from evalplan.study.checklist import Checklist
from evalplan.study.frozen import FrozenStudy
from evalplan.study.integrity import (
    changed_figures,
    changed_files,
    check_items,
    check_plan_hash,
    check_protocol,
)
from evalplan.study.planning import build_plan
from evalplan.study.review import graders_to_rerun, review_pilot
from evalplan.study.scoring import Graders
from evalplan.study.sheets import Sheets


@dataclass(frozen=True)
class CommittedPlan:
    plan: Plan
    hash: str
    pilot: Sheets


def unchanged_protocol(study: FrozenStudy) -> Protocol:
    """Refuse unless the protocol and the items are as they were frozen."""
    checklist = Checklist()
    current = check_protocol(study, checklist, look_outside=True)
    check_items(study, checklist)
    if not checklist.failed("item split"):
        check_amendments(study, checklist)
    checklist.refuse_on_fault()
    return current


def check_plan(
    study: FrozenStudy, plan: Plan, checklist: Checklist, rerun: Graders
) -> Sheets | None:
    """Check the plan's files and recompute it. Returns the pilot's sheets if they are whole."""
    folder = study.folder
    checklist.checked(
        "plan files",
        f"the {len(plan.files)} files that the plan binds are unchanged",
        changed_files(folder, plan.files, folder.bound_by_plan(), folder.plan),
    )
    pilot = review_pilot(study, checklist, rerun)
    if pilot is None:
        checklist.fault("plan", "The plan cannot be recomputed, since the pilot is not whole.")
        return None
    with checklist.catching("plan"):
        recomputed = build_plan(study, pilot, plan.auto_where_infeasible)
        faults = changed_figures(folder.plan, plan, recomputed)
        checklist.checked("plan", "every size recomputes from the pilot", faults)
    return pilot


def open_plan(study: FrozenStudy) -> CommittedPlan:
    """The plan, or a refusal if it or anything that it binds has changed."""
    checklist = Checklist()
    plan_hash = check_plan_hash(study.folder, checklist)
    checklist.refuse_on_fault()
    plan = study.folder.read(Plan, study.folder.plan)
    pilot = check_plan(study, plan, checklist, graders_to_rerun(study, checklist, allow_code=False))
    checklist.refuse_on_fault()
    assert plan_hash is not None
    assert pilot is not None
    return CommittedPlan(plan, plan_hash, pilot)
