"""A stage's stored answers, checked against the requests that it consists of."""

from collections.abc import Iterator

from evalplan.protocol.items import Item
from evalplan.runner.store import AnswerKey, StoredAnswer, read_answers, request_digest
from evalplan.study.findings import Findings
from evalplan.study.folder import StudyFolder
from evalplan.study.workload import Workload


def checked_answers(
    folder: StudyFolder, workload: Workload, findings: Findings
) -> Iterator[tuple[StoredAnswer, Item]]:
    """Each answer that the stage asks for, once, with its item. Any other is a fault."""
    check = f"{workload.stage} answers"
    own_files = {folder.answers(workload.stage, model): model for model in workload.protocol.models}
    for path in sorted(set(folder.answer_files(workload.stage)) - own_files.keys()):
        findings.fault(check, f"{folder.name(path)} belongs to none of the study's models.")
    for path, model in own_files.items():
        seen: set[AnswerKey] = set()
        for stored in read_answers(path, folder.name(path)):
            answer = stored.answer
            assignment = workload.assignments.get((model, answer.benchmark))
            position = assignment.position.get(answer.item_id) if assignment else None
            if answer.model != model:
                findings.fault(check, f"{describe(stored)} is an answer of {answer.model}.")
            elif not assignment or position is None or answer.sample not in workload.samples:
                findings.fault(check, f"{describe(stored)} is no part of the {workload.stage}.")
            elif answer.key in seen:
                findings.fault(check, f"{describe(stored)} is there twice.")
            else:
                seen.add(answer.key)
                item = assignment.items[position]
                request = workload.request(assignment, item, answer.sample)
                if answer.plan_hash != workload.plan_hash:
                    findings.fault(check, f"{describe(stored)} is tied to another plan.")
                if answer.request_sha256 != request_digest(request):
                    findings.fault(check, f"{describe(stored)} answers another prompt or decoding.")
                if answer.seed != request.seed:
                    findings.fault(
                        f"{workload.stage} seeds",
                        f"{describe(stored)} has the seed {answer.seed}, not {request.seed}.",
                    )
                yield stored, item


def describe(stored: StoredAnswer) -> str:
    answer = stored.answer
    return f"{stored.where} ({answer.benchmark} item {answer.item_id}, sample {answer.sample})"
