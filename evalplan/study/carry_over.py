"""What an amended study takes over from its earlier versions."""

from collections.abc import Iterator
from itertools import pairwise

from evalplan.preregistration.amendment import (
    Impact,
    Seen,
    same_model,
)
from evalplan.preregistration.continuation import Continuation
from evalplan.preregistration.plan import Plan
from evalplan.preregistration.results import Results
from evalplan.records import digest_file
from evalplan.runner.store import StoredAnswer, read_answers, request_digest
from evalplan.study.folder import Stage, StudyFolder
from evalplan.study.frozen import FrozenStudy
from evalplan.study.workload import Workload, continued_workload, pilot_workload


def seen_in(folder: StudyFolder) -> Seen:
    return Seen(
        pilot_answers=folder.count_answers("pilot"),
        plan_hash=digest_file(folder.plan) if folder.is_planned else None,
        confirmation_answers=folder.count_answers("confirmation"),
        results=folder.results.exists(),
    )


def continuation_of(study: FrozenStudy) -> Continuation | None:
    """None unless the study was amended with confirmation answers at hand."""
    versions = [version.study for version in study.since_confirmation]
    if not versions:
        return None
    finished = [
        v.folder.read(Results, v.folder.results) for v in versions if v.folder.results.exists()
    ]
    steps = list(pairwise((*versions, study)))
    regraded = frozenset(
        name
        for old, new in steps
        for name in old.items.keys() & new.items.keys()
        if _grading(old, name) != _grading(new, name)
    )
    return Continuation(
        original=study.origin.read(Plan, study.origin.plan),
        original_hash=digest_file(study.origin.plan),
        impact=Impact(tuple((old.lock, new.lock) for old, new in steps), regraded),
        original_results=finished[0].comparisons if study.origin.results.exists() else [],
        finished_items={c.pair: c.items for r in finished for c in r.comparisons if c.items},
    )


def _grading(study: FrozenStudy, benchmark: str) -> object:
    """The primary grader, and what it can read of the items."""
    pin = study.lock.benchmarks[benchmark]
    grader = pin.graders[0]
    if grader.is_user_code:
        return grader.name, grader.identity, pin.items_sha256
    return grader.name, grader.identity, [(i.reference, i.labels) for i in study.items[benchmark]]


def kept_answers(study: FrozenStudy, stage: Stage, model: str) -> Iterator[StoredAnswer]:
    """The answers of the version before that are still answers to this version's requests."""
    before, workload = study.history[-1].study, _workload(study, stage)
    if workload is None or not same_model(before.lock, study.lock, model):
        return
    path = before.folder.answers(stage, model)
    for stored in read_answers(
        path,
        f"{before.folder.root.parent.name}/{path.relative_to(before.folder.root.parent).as_posix()}",
    ):
        answer = stored.answer
        assignment = workload.assignments.get((model, answer.benchmark))
        position = assignment.position.get(answer.item_id) if assignment else None
        if assignment and position is not None and answer.sample in workload.samples:
            request = workload.request(assignment, assignment.items[position], answer.sample)
            if (request.seed, request_digest(request)) == (answer.seed, answer.request_sha256):
                yield stored


def _workload(study: FrozenStudy, stage: Stage) -> Workload | None:
    if stage == "pilot":
        return pilot_workload(study)
    continuation = continuation_of(study)
    if continuation is None:
        return None
    return continued_workload(study, continuation.samples(study.protocol.decoding))
