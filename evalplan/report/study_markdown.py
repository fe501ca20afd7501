"""A study in Markdown, short enough for a pull request."""

from collections.abc import Iterator

from evalplan.preregistration.amendment import Amendment
from evalplan.report import audit_words
from evalplan.report import study_tables as tables
from evalplan.report import study_words as words
from evalplan.report.markdown import bullets, document, folded, table, text
from evalplan.report.methods import methods_paragraph
from evalplan.study.dossier import Dossier
from evalplan.study.spending import FixedDesign


def study_markdown(dossier: Dossier, fixed: FixedDesign | None) -> str:
    body = _findings(dossier, fixed) if dossier.ok else _failure(dossier)
    return document([f"## {text(dossier.name)}", *body, *_audit(dossier)])


def _failure(dossier: Dossier) -> Iterator[str]:
    yield f"**{'Audit' if dossier.audit else 'Checks'} FAILED.** {words.headline(dossier)}"
    yield bullets(f"{check.name}: {check.detail}" for check in dossier.checks if not check.ok)


def _findings(dossier: Dossier, fixed: FixedDesign | None) -> Iterator[str]:
    plan, results = dossier.plan, dossier.results
    yield text(words.headline(dossier))
    if results:
        yield from (f"**{text(words.claim_words(claim))}**" for claim in results.claims)
        yield bullets(dossier.sentences)
        yield table(tables.results_table(results))
    elif plan:
        yield "The plan:" if dossier.plan_hash else "A preview of the plan, not committed:"
        yield table(tables.plan_table(plan))
        yield bullets(dossier.not_run)
    yield from (f"> {text(warning)}" for warning in words.warnings(dossier))
    if plan:
        yield "Gaps are A minus B, in points."
        yield words.CLAIM_P_VALUES * bool(results and results.claims)
        confirmed = results.models if results else []
        stage = "Confirmation" if confirmed else "Pilot"
        rates = tables.models_table(confirmed or dossier.pilot_models)
        yield folded(f"{stage}: accuracy, truncated and unparsed replies", table(rates))
        against = [text(words.against_fixed(dossier, fixed))] if fixed else []
        yield folded("Answers and time", table(tables.spending_table(dossier, fixed)), *against)
    if plan and dossier.plan_hash:
        yield folded("Methods", text(methods_paragraph(dossier)))
    for amendment in dossier.amendments:
        yield from amendment_blocks(amendment)
        if before := dossier.results_before(amendment):
            yield from (words.SUPERSEDED, table(tables.results_table(before)))


def amendment_blocks(amendment: Amendment) -> Iterator[str]:
    yield f"### Amendment {amendment.number}"
    yield f"> {text(amendment.reason)}"
    yield text(audit_words.circumstances(amendment))
    if amendment.changes:
        yield table(tables.changes_table(amendment))


def _audit(dossier: Dossier) -> Iterator[str]:
    if audit := dossier.audit:
        yield f"### Audit {'passed' if audit.ok else 'FAILED'}"
        yield bullets(f"{title}. {detail}" for title, _, detail in audit_words.findings(audit))
        yield text(audit_words.limits(audit))
        if audit.ok:
            yield f"Plan hash: `{audit.plan_hash}`"
