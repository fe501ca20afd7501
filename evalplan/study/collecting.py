"""Collecting whatever a stage still lacks, one model after another."""

from evalplan.protocol.schema import Protocol
from evalplan.records import to_document
from evalplan.runner.collect import collect, loaded
from evalplan.runner.engines.base import Request
from evalplan.runner.progress import Progress
from evalplan.runner.store import Run, request_key
from evalplan.study.answers import checked_answers
from evalplan.study.findings import Findings
from evalplan.study.frozen import FrozenStudy
from evalplan.study.models import pinned_spec
from evalplan.study.scoring import load_graders, write_scores
from evalplan.study.workload import Workload


def complete_stage(
    study: FrozenStudy, current: Protocol, workload: Workload, progress: Progress
) -> None:
    """Store every answer of the stage, then its scores."""
    folder, stage = study.folder, workload.stage
    pending = _pending(study, workload)
    if not pending and folder.scores(stage).exists():
        return
    graders = load_graders(study)
    specs = [pinned_spec(study, current, model) for model in pending]
    folder.scores(stage).unlink(missing_ok=True)
    progress.begin(stage, workload.size - sum(map(len, pending.values())), workload.size)

    def record(run: Run) -> None:
        folder.write(folder.run(stage, run.model, run.run), [to_document(run)])

    for spec in specs:
        with loaded(spec, len(folder.runs(stage, spec.name)) + 1, record, progress) as model:
            path = folder.answers(stage, spec.name)
            collect(model, pending[spec.name], path, workload.plan_hash, progress)
    write_scores(study, workload, graders)


def _pending(study: FrozenStudy, workload: Workload) -> dict[str, list[Request]]:
    findings = Findings()
    answers = checked_answers(study.folder, workload, findings)
    stored = {(each.answer.model, each.answer.key) for each, _ in answers}
    findings.refuse_on_fault()
    pending = {
        model: [r for r in workload.requests(model) if (model, request_key(r)) not in stored]
        for model in study.protocol.models
    }
    return {model: requests for model, requests in pending.items() if requests}
