"""Stage 3: answer the planned fresh items, and run the committed tests."""

from evalplan.errors import StageRefusedError
from evalplan.preregistration.results import ConfirmedComparison
from evalplan.preregistration.sentences import result_sentence
from evalplan.records import Record, to_document
from evalplan.runner.progress import Progress
from evalplan.study.collecting import complete_stage
from evalplan.study.committed import open_plan
from evalplan.study.findings import Findings
from evalplan.study.folder import PathLike, StudyFolder
from evalplan.study.frozen import open_study
from evalplan.study.integrity import unchanged_protocol
from evalplan.study.outcome import build_results, check_results
from evalplan.study.review import trusted_sheets
from evalplan.study.summaries import ModelSummary, stage_warnings
from evalplan.study.workload import confirmation_workload


class ComparisonResult(ConfirmedComparison):
    sentence: str


class ConfirmationResult(Record):
    plan_hash: str
    answers: int
    comparisons: list[ComparisonResult]
    models: list[ModelSummary]
    warnings: list[str]


def run_confirmation(
    folder: PathLike = ".", *, progress: Progress | None = None
) -> ConfirmationResult:
    """Collect the plan's fresh items, test each comparison, and write results.json.

    Refuses, before a model loads, without a plan or if anything that the plan binds has changed.
    A second call resumes, or checks and returns the finished results.
    """
    place = StudyFolder(folder)
    place.require_protocol()
    if not place.is_planned:
        first = "commit-plan" if place.scores("pilot").exists() else "run-pilot"
        raise StageRefusedError(f"No plan is committed. Run `evalplan {first}` first.")
    with place.exclusive():
        study = open_study(place)
        current = unchanged_protocol(study)
        committed = open_plan(study)
        plan = committed.plan
        workload = confirmation_workload(study, plan, committed.hash)
        finished = place.results.exists()
        if not finished:
            complete_stage(study, current, workload, progress or Progress())
        fresh = trusted_sheets(study, workload, regrade=True)
        results = build_results(place, plan, committed.hash, fresh)
        if finished:
            findings = Findings()
            check_results(place, results, findings)
            findings.refuse_on_fault()
        else:
            place.write(place.results, [to_document(results)])
    return ConfirmationResult(
        plan_hash=committed.hash,
        answers=workload.size,
        comparisons=[
            ComparisonResult(**dict(result), sentence=result_sentence(result, planned, plan))
            for result, planned in zip(results.comparisons, plan.comparisons, strict=True)
        ],
        models=results.models,
        warnings=stage_warnings(study.protocol, fresh),
    )
