"""results.json, as a pure function of the plan and the fresh answers."""

from evalplan.preregistration.course import Course
from evalplan.preregistration.plan import Plan
from evalplan.preregistration.results import (
    OtherScores,
    Results,
    claim_outcomes,
    confirm,
)
from evalplan.preregistration.sentences import result_sentence
from evalplan.study.checklist import Checklist
from evalplan.study.folder import StudyFolder
from evalplan.study.frozen import FrozenStudy
from evalplan.study.integrity import changed_figures, changed_files
from evalplan.study.review import check_extent, review_stage
from evalplan.study.scoring import Graders
from evalplan.study.sheets import Sheet, Sheets
from evalplan.study.summaries import grading_caveat, summarise
from evalplan.study.workload import confirmation_workload


def replay_confirmation(
    study: FrozenStudy, plan: Plan, plan_hash: str, checklist: Checklist, rerun: Graders
) -> tuple[Results, Sheets] | None:
    """Take every look again on the stored answers. None if they are not those that it asks for."""
    workload = confirmation_workload(study, plan, plan_hash)
    sheets, course = review_stage(study, workload, checklist, rerun), Course(plan)
    while course.next_round():
        if any(sheets[cell].count_missing(items) for cell, items in course.asked.items()):
            check_extent(study.folder, workload, sheets, course.asked, checklist, may_exceed=True)
            return None
        course.observe(lambda cell: sheets[cell].scores())
    if not check_extent(
        study.folder, workload, sheets, course.asked, checklist, bool(plan.continues)
    ):
        return None
    fresh = {
        cell: sheet.head(course.asked[cell])
        for cell, sheet in sheets.items()
        if cell in course.asked
    }
    comparisons = confirm(plan, course, {cell: _others(sheet) for cell, sheet in fresh.items()})
    results = Results(
        plan_hash=plan_hash,
        comparisons=comparisons,
        claims=claim_outcomes(comparisons),
        models=summarise(fresh),
        files=study.folder.digests(study.folder.stage_files("confirmation")),
    )
    return results, fresh


def outcome_sentences(results: Results, plan: Plan) -> list[str]:
    """One plain account of each comparison."""
    sentences = []
    for result, planned in zip(results.comparisons, plan.comparisons, strict=True):
        sentence = result_sentence(result, planned, plan)
        if result.verdict in ("no_meaningful_difference", "pass"):
            compared = [m for m in results.models if (m.model, m.benchmark) in result.cells]
            sentence = f"{sentence} {grading_caveat(compared)}".strip()
        sentences.append(sentence)
    return sentences


def _others(sheet: Sheet) -> OtherScores:
    return OtherScores(
        greedy=sheet.greedy_scores if len(sheet.samples) > 1 else None,
        secondary={grader: sheet.scores(grader) for grader in sheet.graders[1:]},
    )


def check_results(folder: StudyFolder, recomputed: Results | None, checklist: Checklist) -> None:
    with checklist.catching("results"):
        stored = folder.read(Results, folder.results)
        checklist.checked(
            "confirmation files",
            f"the {len(stored.files)} files that the results bind are unchanged",
            changed_files(folder, stored.files, folder.stage_files("confirmation"), folder.results),
        )
        faults = ["The results cannot be recomputed, since the plan or the answers are not whole."]
        if recomputed:
            faults = list(changed_figures(folder.results, stored, recomputed))
        checklist.checked("results", "every look, interval, p-value and verdict recomputes", faults)
