"""The terminal view of `evalplan compare`."""

from typing import TYPE_CHECKING

from rich.console import Console

from evalplan.report.terminal import figure, percent, print_table, say, warn
from evalplan.tools.wording import amount, confidence, p_text

if TYPE_CHECKING:
    from evalplan.tools.comparison import Accuracy, Comparison

_METHODS = {
    "exact-mcnemar": "exact McNemar test",
    "paired-t": "paired t-test on item means",
    "sign": "exact sign test, as every difference is the same",
    "cluster-t": "cluster-robust t",
    "cluster-sign": "exact sign test on clusters, as every difference is the same",
    "wilson": "Wilson",
    "clopper-pearson": "Clopper–Pearson",
    "t": "t",
}


def show_comparison(console: Console, result: "Comparison") -> None:
    score = "Accuracy" if result.unit == "fraction" else "Mean"
    print_table(
        console,
        ["", "Model", score, f"{confidence(result.alpha)} interval", "Method", "Samples"],
        [
            ["A", result.model_a, *_accuracy(result.accuracy_a, result.unit)],
            ["B", result.model_b, *_accuracy(result.accuracy_b, result.unit)],
        ],
        labels=2,
    )
    say(console)
    for label, text in _facts(result):
        say(console, f"{label:<12}{text}")
    say(console)
    warn(console, result.warnings)
    say(console, result.summary, "bold")


def _accuracy(accuracy: "Accuracy", unit: str) -> list[str]:
    mean, low, high = (
        percent(value) if unit == "fraction" else amount(value, unit)
        for value in (accuracy.mean, *accuracy.interval)
    )
    return [mean, f"[{low}, {high}]", _METHODS[accuracy.method], f"{round(accuracy.samples, 2):g}"]


def _facts(result: "Comparison") -> list[tuple[str, str]]:
    points = " points" if result.unit == "fraction" else ""

    def interval(limits: tuple[float, float]) -> str:
        low, high = (amount(limit, result.unit, "+") for limit in limits)
        return f"{confidence(result.alpha)} interval [{low}, {high}]"

    items = f"{result.items:,} paired"
    if result.clusters:
        items += f", in {result.clusters:,} clusters"
    if result.only_a is not None:
        items += f"; only A right on {result.only_a:,}, only B on {result.only_b:,}"
    facts = [("Items", items)]
    if result.metric not in (None, "score", "correct") or result.lower_is_better:
        details = [result.metric or "score"]
        details += [f"filter {result.filter}"] * (result.filter not in (None, "none"))
        facts.append(("Metric", ", ".join(details + ["lower is better"] * result.lower_is_better)))
    facts += [
        (
            "Gap A − B",
            f"{amount(result.gap, result.unit, '+')}{points}, {interval(result.interval)}",
        ),
        ("Test", f"{p_text(result.p_value, result.alpha)} ({_METHODS[result.test]})"),
    ]
    if (checks := result.resampled) and checks.permutation_p_value is not None:
        p = p_text(checks.permutation_p_value, result.alpha)
        facts.append(
            ("Permutation", f"{p} ({checks.permutations:,} sign flips, seed {checks.seed})")
        )
    if checks and checks.bootstrap_interval:
        drawn = f"{checks.bootstraps:,} resamples, seed {checks.seed}"
        facts.append(("Bootstrap", f"{interval(checks.bootstrap_interval)} ({drawn})"))
    if result.resolution is not None and result.detectable_gap is not None:
        resolved = result.resolution >= 1 and result.verdict != "inconclusive"
        facts.append(
            (
                "Resolution",
                f"q = {result.resolution:.2f} ({'' if resolved else 'un'}resolved); "
                f"these items detect {amount(result.detectable_gap, result.unit)}{points} with "
                f"{100 * result.power:g}% power",
            )
        )
    if parts := result.variance:
        facts.append(
            (
                "Variance",
                f"item {figure(parts.item_variance)}, decoding {figure(parts.decoding_variance)} "
                f"a sample; decoding is {percent(parts.decoding_share)} of the gap's variance",
            )
        )
    return facts
