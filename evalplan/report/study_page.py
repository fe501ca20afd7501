"""A study as one HTML page."""

from evalplan.preregistration.plan import Pair, PlannedComparison
from evalplan.preregistration.results import ConfirmedComparison
from evalplan.preregistration.sentences import plan_notes
from evalplan.report import audit_words, study_figures, study_tables, study_words
from evalplan.report.html import render_page
from evalplan.report.methods import methods_paragraph
from evalplan.study.disagreements import Disagreements, disagreements
from evalplan.study.dossier import Dossier
from evalplan.study.folder import Stage
from evalplan.study.spending import FixedDesign

# Beyond this many pairs, paths are tables alone and no replies are quoted. The page says so.
MOST_DETAILED_PAIRS = 60
MOST_QUOTED_CHARACTERS = 2_000

TEMPLATE_MODULES = {
    "words": study_words,
    "audit_words": audit_words,
    "tables": study_tables,
    "figures": study_figures,
}

_TONES = {"a_better": "clear", "b_better": "clear", "no_meaningful_difference": "good"}
_TONES |= {"pass": "good", "fail": "bad"}


def study_page(dossier: Dossier, fixed: FixedDesign | None) -> str:
    plan, run = dossier.plan, _pairs_run(dossier)
    return render_page(
        "study.html",
        title=f"{dossier.name}: evalplan report",
        dossier=dossier,
        tones=_TONES,
        run=[result for _, result in run],
        paths=[(planned, result) for planned, result in run if planned.sequential],
        fixed=fixed,
        plan_notes=plan_notes(plan) if plan else [],
        methods=methods_paragraph(dossier) if plan and dossier.plan_hash else None,
        disagreements=_disagreements(dossier),
        most_pairs=MOST_DETAILED_PAIRS,
        excerpt=_excerpt,
        **TEMPLATE_MODULES,
    )


def _pairs_run(dossier: Dossier) -> list[tuple[PlannedComparison, ConfirmedComparison]]:
    """Each result has the smallest effect that its verdict uses, for the plot to show."""
    plan, results = dossier.plan, dossier.results
    if not (plan and results):
        return []
    return [
        (planned, result.model_copy(update={"smallest_effect": plan.equivalence_margin(planned)}))
        for planned, result in zip(plan.comparisons, results.comparisons, strict=True)
        if result.items
    ]


def _disagreements(dossier: Dossier) -> list[Disagreements]:
    if not (dossier.study and dossier.plan):
        return []
    stage: Stage = "confirmation" if dossier.results else "pilot"
    sizes: list[tuple[Pair, int]]
    if dossier.results:
        sizes = [(c, c.items) for c in dossier.results.comparisons if c.items]
    else:
        sizes = [(c, len(dossier.pilot[c.cells[0]].filled)) for c in dossier.plan.comparisons]
    sheets = dossier.fresh if dossier.results else dossier.pilot
    return disagreements(dossier.study.folder, stage, sheets, sizes[:MOST_DETAILED_PAIRS])


def _excerpt(text: str) -> str:
    """Both ends, since a question or an answer mostly comes last."""
    half, left_out = MOST_QUOTED_CHARACTERS // 2, len(text) - MOST_QUOTED_CHARACTERS
    if left_out <= 0:
        return text
    return f"{text[:half]}\n[… {left_out:,} characters left out …]\n{text[-half:]}"
