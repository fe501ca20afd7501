"""results.json, as a pure function of the plan and the fresh answers."""

from typing import Literal

from evalplan.preregistration.plan import Plan
from evalplan.preregistration.results import ConfirmedComparison, FreshScores, confirm
from evalplan.records import Record
from evalplan.study.findings import Findings
from evalplan.study.folder import StudyFolder
from evalplan.study.integrity import changed_figures, changed_files
from evalplan.study.sheets import Sheet, Sheets
from evalplan.study.summaries import ModelSummary, summarise


class Results(Record):
    format_version: Literal[1] = 1
    plan_hash: str
    comparisons: list[ConfirmedComparison]
    models: list[ModelSummary]
    files: dict[str, str]
    """The SHA-256 of the confirmation's answers, runs and scores."""


def build_results(folder: StudyFolder, plan: Plan, plan_hash: str, fresh: Sheets) -> Results:
    return Results(
        plan_hash=plan_hash,
        comparisons=confirm(plan, {key: _fresh_scores(sheet) for key, sheet in fresh.items()}),
        models=summarise(fresh),
        files=folder.digests(folder.stage_files("confirmation")),
    )


def _fresh_scores(sheet: Sheet) -> FreshScores:
    return FreshScores(
        primary=sheet.scores(),
        greedy=sheet.greedy_scores if len(sheet.samples) > 1 else None,
        secondary={grader: sheet.scores(grader) for grader in sheet.graders[1:]},
    )


def check_results(folder: StudyFolder, recomputed: Results | None, findings: Findings) -> None:
    with findings.catching("results"):
        stored = folder.read(Results, folder.results)
        findings.checked(
            "confirmation files",
            f"the {len(stored.files)} files that the results bind are unchanged",
            changed_files(folder, stored.files, folder.stage_files("confirmation"), folder.results),
        )
        faults = ["The results cannot be recomputed, since the plan or the answers are not whole."]
        if recomputed:
            faults = list(changed_figures(folder.results, stored, recomputed))
        findings.checked("results", "every gap, interval, p-value and verdict recomputes", faults)
