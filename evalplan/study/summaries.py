"""Each model's accuracy in a stage, and what could make a gap misleading."""

from collections.abc import Iterator

from evalplan.analysis.arrays import FLOAT_NOISE
from evalplan.preregistration.results import ModelSummary
from evalplan.protocol.schema import Protocol
from evalplan.study.sheets import Sheet, Sheets

HIGH_RATE = 0.25


def summarise(sheets: Sheets) -> list[ModelSummary]:
    return [_summary(sheet) for sheet in sheets.values()]


def _summary(sheet: Sheet) -> ModelSummary:
    greedy = sheet.greedy_scores
    return ModelSummary(
        model=sheet.assignment.model,
        benchmark=sheet.assignment.benchmark,
        items=len(sheet.filled),
        answers=sheet.filled.size,
        accuracy=float(sheet.scores().mean()),
        greedy_accuracy=None if greedy is None else float(greedy.mean()),
        secondary_accuracy={name: float(sheet.scores(name).mean()) for name in sheet.graders[1:]},
        truncated_rate=sheet.rate(sheet.truncated),
        unparsed_rate=sheet.rate(sheet.unparsed),
        reply_tokens=sheet.reply_tokens,
    )


def stage_warnings(protocol: Protocol, sheets: Sheets) -> list[str]:
    warnings = [
        f"Every sampled answer of {model} on {benchmark} is the same as the others to its item. "
        "Either the model is that certain, or its engine ignores the temperature."
        for (model, benchmark), sheet in sheets.items()
        if sheet.samples_never_vary
    ]
    for benchmark in protocol.benchmarks:
        warnings += _twins(protocol, sheets, benchmark)
        warnings += _spoiled_gaps(protocol, sheets, benchmark)
        summaries = [_summary(sheet) for (_, name), sheet in sheets.items() if name == benchmark]
        if caveat := grading_caveat(summaries):
            warnings.append(f"On {benchmark}: {caveat}")
    return [*warnings, *_lax_margins(protocol, sheets)]


def grading_caveat(compared: list[ModelSummary]) -> str:
    """Why these models may look alike whatever their ability, if there is such a reason."""
    fix = "Check the replies against the prompt, max_tokens and the grader."
    if compared and all(each.accuracy == 0 for each in compared):
        return f"Not one answer scored above zero, which hides any real gap. {fix}"
    spoiled = [
        f"{each.truncated_rate:.0%} of {each.model}'s replies were truncated and "
        f"{each.unparsed_rate:.0%} unparsed"
        for each in compared
        if max(each.truncated_rate, each.unparsed_rate) >= HIGH_RATE
    ]
    if spoiled:
        return f"{'; '.join(spoiled)}. That can hide a gap, or open one. {fix}"
    return ""


def _twins(protocol: Protocol, sheets: Sheets, benchmark: str) -> Iterator[str]:
    """A model compared with itself passes any gate."""
    for a, b in protocol.pairs:
        first, second = sheets.get((a, benchmark)), sheets.get((b, benchmark))
        if first and second and first.repeats(second):
            yield (
                f"On {benchmark}, {a} and {b} gave the same text in every answer. Check that they "
                "differ as you meant: in id, adapter or dtype, or in what their server loads."
            )


def _lax_margins(protocol: Protocol, sheets: Sheets) -> Iterator[str]:
    """A gate can hardly fail if its baseline has little more to lose than the margin allows."""
    for claim in protocol.claims:
        for benchmark in protocol.benchmarks_of(claim):
            sheet = sheets.get((claim.baseline, benchmark))
            if sheet and 0 < (accuracy := sheet.scores().mean()) <= -2 * claim.at_least:
                yield (
                    f"On {benchmark}, {claim.baseline} scores only {accuracy:.1%}, so "
                    f"{claim.model} could lose {min(1, -claim.at_least / accuracy):.0%} of that "
                    "and stay within the margin. Narrow the margin, or use easier items."
                )


def _spoiled_gaps(protocol: Protocol, sheets: Sheets, benchmark: str) -> Iterator[str]:
    """Warn where the trailing model's cut or unread replies amount to half of a gap or more."""
    own = {model: sheet for (model, name), sheet in sheets.items() if name == benchmark}
    for model, sheet in own.items():
        rivals = [b if a == model else a for a, b in protocol.pairs if model in (a, b)]
        gaps = {r: _lead(own[r], sheet) for r in rivals if r in own}
        explained = [
            f"{rival} ({100 * gap:.1f} points)"
            for rival, gap in gaps.items()
            if FLOAT_NOISE < gap <= 2 * sheet.score_lost + FLOAT_NOISE
        ]
        if explained:
            yield (
                f"On {benchmark}, {sheet.rate(sheet.truncated):.1%} of {model}'s replies were "
                f"truncated and {sheet.rate(sheet.unparsed):.1%} unparsed. They cost it up to "
                f"{100 * sheet.score_lost:.1f} points, which could explain much of its gap to "
                f"{', '.join(explained)}. Read them before you put that gap down to ability."
            )


def _lead(ahead: Sheet, behind: Sheet) -> float:
    shared = min(len(ahead.filled), len(behind.filled))
    return float(ahead.scores()[:shared].mean() - behind.scores()[:shared].mean())
