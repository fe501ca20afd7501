"""The offline audit: the stages' own code, run again on the stored text and compared."""

import re

from evalplan.errors import InputError, StageRefusedError
from evalplan.preregistration.plan import Plan
from evalplan.records import Record
from evalplan.study.answers import checked_answers
from evalplan.study.committed import check_plan
from evalplan.study.findings import Check, Findings
from evalplan.study.folder import PathLike, StudyFolder
from evalplan.study.frozen import FrozenStudy, open_study
from evalplan.study.integrity import check_items, check_plan_hash, check_protocol
from evalplan.study.outcome import check_results, replay_confirmation
from evalplan.study.review import graders_to_rerun
from evalplan.study.scoring import Graders
from evalplan.study.workload import confirmation_workload


class AuditResult(Record):
    ok: bool
    plan_hash: str | None
    checks: list[Check]


def audit(
    folder: PathLike = ".", *, expect: str | None = None, allow_code: bool = False
) -> AuditResult:
    """Check a study's hashes, and recompute its split, seeds, scores, plan and results.

    Needs no network and no model, and writes nothing. `expect` is the plan hash as it was
    published. A grader from the study folder runs only with `allow_code`.
    """
    place, findings = StudyFolder(folder), Findings()
    expected = None if expect is None else expect.strip().lower().removeprefix("sha256:")
    if expected is not None and not re.fullmatch(r"[0-9a-f]{64}", expected):
        raise InputError("The expected hash must be all 64 hexadecimal digits of the plan hash.")
    traces = (place.plan, place.plan_hash, place.results, *place.answer_files("confirmation"))
    if not any(path.exists() for path in traces):
        place.require_protocol()
        raise StageRefusedError("There is nothing to audit before `evalplan commit-plan`.")
    plan_hash = check_plan_hash(place, findings)
    if expected:
        faults = [f"plan.json has the digest {plan_hash}, not {expected}."] * (
            plan_hash != expected
        )
        findings.checked("expected hash", "the plan is the one that you expected", faults)
    with findings.catching("readable"):
        _check_study(open_study(place), plan_hash, findings, allow_code)
    checks = findings.checks
    return AuditResult(ok=all(check.ok for check in checks), plan_hash=plan_hash, checks=checks)


def _check_study(
    study: FrozenStudy, plan_hash: str | None, findings: Findings, allow_code: bool
) -> None:
    with findings.catching("protocol"):
        check_protocol(study, findings, look_outside=False)
    check_items(study, findings)
    if findings.failed("item split"):
        findings.skip("answers", "they cannot be checked against items that are not whole")
        return
    plan = study.folder.read(Plan, study.folder.plan)
    assert plan_hash is not None
    rerun = graders_to_rerun(study, findings, allow_code)
    check_plan(study, plan, findings, rerun)
    _check_confirmation(study, plan, plan_hash, findings, rerun)


def _check_confirmation(
    study: FrozenStudy, plan: Plan, plan_hash: str, findings: Findings, rerun: Graders
) -> None:
    folder = study.folder
    if findings.failed("plan"):
        findings.skip("confirmation", "it cannot be checked against a plan that does not recompute")
        return
    if not folder.results.exists() and folder.scores("confirmation").exists():
        replay_confirmation(study, plan, plan_hash, findings, rerun)
        findings.skip("results", "there is no results.json; run-confirmation writes it")
        return
    if not folder.results.exists():
        workload = confirmation_workload(study, plan, plan_hash)
        with findings.catching("confirmation answers"):
            stored = sum(1 for _ in checked_answers(folder, workload, findings))
            findings.checked("confirmation answers", f"{stored:,} so far")
        findings.skip("results", "there is no results.json: the confirmation is not finished")
        return
    replayed = replay_confirmation(study, plan, plan_hash, findings, rerun)
    check_results(folder, replayed[0] if replayed else None, findings)
