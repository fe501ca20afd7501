"""Plans and results in plain words. They are derived, never stored, so their wording may change."""

from evalplan.preregistration.plan import Plan, PlannedComparison
from evalplan.preregistration.results import ConfirmedComparison
from evalplan.preregistration.sizing import MIN_ITEMS
from evalplan.protocol.schema import Planning


def plan_warnings(plan: Plan) -> list[str]:
    warnings = [why_not_run(c, plan) for c in plan.comparisons if c.status != "feasible"]
    if plan.settings.rule == "pilot-gap":
        warnings.append(
            "The pilot-gap rule under-delivers: a pilot's gap is noisy, and plans sized from it "
            "for 80% power reach about 50–80%. Prefer a rule with a declared smallest_effect."
        )
    return warnings


def why_not_run(planned: PlannedComparison, plan: Plan) -> str:
    if planned.required_items is None or planned.detectable_gap is None:
        cause = "gap" if planned.pilot_gap == 0 else "variance"
        return (
            f"{planned.label} is nonestimable: the pilot's {cause} is zero, so the pilot-gap rule "
            "gives no size. A rule with a declared smallest_effect would."
        )
    needed = max(MIN_ITEMS, planned.required_items)
    reach = "no gap at all"
    if planned.detectable_gap <= 1:
        reach = f"a gap of {100 * planned.detectable_gap:.1f} points"
    if planned.samples_to_fit:
        samples = f", or {planned.samples_to_fit} samples an item instead of {plan.samples}"
    elif planned.decoding_variance is not None:
        samples = "; more samples an item would not"
    else:
        samples = "; only a pilot with 2 or more samples shows whether more samples would"
    return (
        f"{planned.label} is infeasible: it needs {needed:,} fresh items and the pool has "
        f"{planned.pool:,}, which could detect {reach}. A pool of {needed:,} would do{samples}."
    )


def result_sentence(result: ConfirmedComparison, planned: PlannedComparison, plan: Plan) -> str:
    if result.gap is None or result.interval is None:
        return f"Not run. {why_not_run(planned, plan)}"
    sentence = _finding(result, result.gap, result.interval, plan.settings)
    if result.method == "sign":
        sentence += " Every item showed the same difference, so the exact sign test was used."
    if result.against_pilot:
        sentence += (
            f" This is against the pilot's direction ({100 * result.pilot_gap:+.1f} points)."
        )
    return sentence


def _finding(
    result: ConfirmedComparison, gap: float, interval: tuple[float, float], settings: Planning
) -> str:
    a, b, effect = result.model_a, result.model_b, settings.smallest_effect
    low, high = (100 * end for end in interval)
    level = f"{100 * (1 - settings.alpha):g}% interval"
    p = f"p = {result.p_value:.2g}"
    if result.adjusted_p_value != result.p_value:
        p = f"adjusted p = {result.adjusted_p_value:.2g}"
    basis = f"{p}, {result.items:,} fresh items"
    if result.verdict in ("a_better", "b_better"):
        if gap < 0:
            a, b, low, high = b, a, -high, -low
        small = effect and high < 100 * effect
        return (
            f"On {result.benchmark}, {a} is better than {b} by {100 * abs(gap):.1f} points "
            f"({level} {low:.1f} to {high:.1f}; {basis})."
            + (" That is less than the smallest effect that you declared." if small else "")
        )
    figures = f"{a} − {b} is {100 * gap:+.1f} points ({level} {low:+.1f} to {high:+.1f}; {basis})"
    if result.verdict == "no_meaningful_difference" and effect:
        return (
            f"On {result.benchmark}, any gap between {a} and {b} is smaller than the "
            f"{100 * effect:g} points that you declared to matter: {figures}."
        )
    corrected = " once the number of comparisons is allowed for" if low * high > 0 else ""
    return (
        f"On {result.benchmark}, no difference was detected{corrected}: {figures}. "
        "Any gap in that interval remains possible."
    )
