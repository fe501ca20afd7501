"""What the page and the Markdown both say around a study's verdicts."""

from collections import Counter

from evalplan.preregistration.amendment import Amendment
from evalplan.preregistration.plan import Plan
from evalplan.preregistration.results import ClaimOutcome, ConfirmedComparison
from evalplan.preregistration.sentences import why_not_run
from evalplan.study.auditing import AuditResult
from evalplan.study.dossier import Dossier
from evalplan.study.spending import FixedDesign

WITHHELD = (
    "This study failed its checks, so its stored results cannot be trusted and are not shown."
)
SUPERSEDED = (
    "These were the results before it, as stored then. The audit checks their digest and does not "
    "recompute them."
)
_VERDICTS = {
    "no_meaningful_difference": "no meaningful difference",
    "not_run": "not run",
    "pass": "above the margin",
    "fail": "below the margin",
}
_HOLDS = {True: "yes", False: "NO", None: "not shown"}
_FINDINGS = {
    "unchanged": "Unchanged",
    "recomputed": "Recomputed",
    "came_first": "Plan came first",
}


def exact_points(gap: float) -> str:
    """A margin or an effect, which is a setting and so is not rounded as an estimate is."""
    return f"{round(100 * gap, 6):+g}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def verdict_words(result: ConfirmedComparison) -> str:
    """For one benchmark, which alone does not settle a claim on several."""
    better = {"a_better": result.model_a, "b_better": result.model_b}.get(result.verdict)
    return f"{better} is better" if better else _VERDICTS.get(result.verdict, result.verdict)


def claim_words(claim: ClaimOutcome) -> str:
    verdict = {"pass": "passes", "fail": "fails", "not_run": "could not be run in full"}
    return (
        f"{'Exploratory: the' if claim.exploratory else 'The'} claim that {claim.model} − "
        f"{claim.baseline} is at least {exact_points(claim.at_least)} points on "
        f"{', '.join(claim.benchmarks)} {verdict.get(claim.verdict, 'is inconclusive')}."
    )


def headline(dossier: Dossier) -> str:
    """Where the study stands, and once it is finished, the count of each verdict."""
    if not dossier.sound:
        return WITHHELD
    if results := dossier.results:
        kinds = Counter(
            "with a better model" if each.verdict.endswith("better") else each.verdict
            for each in results.claims or results.comparisons
        )
        words = {"no_meaningful_difference": "with no meaningful difference", "not_run": "not run"}
        words |= {"pass": "passed", "fail": "failed"}
        total = counted(kinds.total(), "claim" if results.claims else "comparison")
        parts = ", ".join(f"{n} {words.get(kind, kind)}" for kind, n in kinds.most_common())
        late = sum(each.exploratory for each in results.claims or results.comparisons)
        if len(results.comparisons) == 1:
            only = results.comparisons[0]
            claim = {"pass": "the claim passes", "fail": "the claim fails"}.get(only.verdict)
            verdict = claim or verdict_words(only)
            return (
                f"The study is finished. {'Exploratory verdict' if late else 'Verdict'}: {verdict}."
            )
        exploratory = f" Exploratory: {late} of {kinds.total()}." * bool(late)
        return f"The study is finished. Of {total}: {parts}.{exploratory}"
    stored, needed = f"{dossier.stored_answers:,}", f"{dossier.needed_answers:,}"
    standing = {
        "draft": "The protocol is a draft, and nothing has been run.",
        "piloting": f"The pilot is under way, with {stored} of {needed} answers.",
        "piloted": "The pilot is finished, and no plan is committed.",
        "planned": "The plan is committed, and the confirmation has not begun.",
        "confirming": f"The confirmation is under way, with {stored} answers so far.",
    }
    return f"There are no verdicts yet. {standing[dossier.state or 'draft']}"


def cautions(dossier: Dossier) -> list[str]:
    """What a reader must know before relying on a verdict."""
    notes = [
        f"The audit skipped {check.name}: {check.detail.rstrip('.')}."
        for check in dossier.checks
        if check.skipped and check.name.startswith("regrading")
    ]
    if late := [a for a in dossier.amendments if a.seen.confirmation_answers]:
        notes.append(
            f"The study has {counted(len(late), 'amendment')} made after confirmation answers "
            "existed. Whatever that affected is marked exploratory."
        )
    if dossier.plan and dossier.plan.settings.rule == "pilot-gap":
        notes.append("Sizes come from the pilot's gaps, a rule that misses the power it promises.")
    return notes + dossier.warnings


def not_run(plan: Plan) -> list[str]:
    return [why_not_run(planned, plan) for planned in plan.comparisons if not planned.items]


def amendment_words(amendment: Amendment) -> str:
    seen = amendment.seen
    plan = f"the plan {seen.plan_hash}" if seen.plan_hash else "no plan"
    return (
        f"Dated {amendment.made_at} by its author. Seen by then: "
        f"{counted(seen.pilot_answers, 'pilot answer')}, {plan}, "
        f"{counted(seen.confirmation_answers, 'confirmation answer')}"
        f"{' and the results' * seen.results}."
    )


def audit_findings(audit: AuditResult) -> list[tuple[str, bool | None, str]]:
    """Each finding's title with its answer, whether it holds, and its detail."""
    return [
        (f"{_FINDINGS[name]}: {_HOLDS[finding.holds]}", finding.holds, finding.detail)
        for name, finding in audit.findings
    ]


def audit_limits(audit: AuditResult) -> str:
    return f"No audit can exclude {'; or '.join(audit.cannot_exclude)}."


def against_fixed(dossier: Dossier, fixed: FixedDesign) -> str:
    assert dossier.results
    spent = sum(model.answers for model in dossier.results.models)
    beyond = "" if fixed.fits else " That is more items than the pool or the budget allows."
    return (
        f"The confirmation took {spent:,} answers, {spent / fixed.spent.answers:.0%} of the "
        f"{fixed.spent.answers:,} that a fixed design would ask for, sized from the same pilot for "
        f"the same pairs, effects and power.{beyond}"
    )
