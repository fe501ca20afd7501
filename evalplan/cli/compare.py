"""`evalplan compare`."""

from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console
from typer import Argument, Option

import evalplan
from evalplan.cli.output import JsonFlag, respond
from evalplan.report.compare_view import show_comparison
from evalplan.report.terminal import warn

Name = str | None


def compare(
    a: Annotated[
        Path, Argument(metavar="A", help="A score table, lm-eval or Inspect logs, or a study.")
    ],
    b: Annotated[
        Path | None, Argument(metavar="[B]", help="Leave out to compare two models of A.")
    ] = None,
    model_a: Annotated[Name, Option(help="Model A, where there are several.")] = None,
    model_b: Annotated[Name, Option(help="Model B, where there are several.")] = None,
    metric: Annotated[Name, Option(help="The score's column, metric, scorer or grader.")] = None,
    filter: Annotated[Name, Option(help="The lm-eval filter.")] = None,
    task: Annotated[Name, Option(help="One task, or a pattern such as 'mmlu_*'.")] = None,
    stage: Annotated[
        Literal["pilot", "confirmation"] | None, Option(help="The stage of a study.")
    ] = None,
    max_score: Annotated[float | None, Option(help="The top of both scales, such as 100.")] = None,
    lower_is_better: Annotated[
        bool, Option("--lower-is-better", help="The score is an error or a loss.")
    ] = False,
    cluster: Annotated[
        bool, Option("--cluster", help="Take clusters, or else tasks, as the units.")
    ] = False,
    permutations: Annotated[int, Option(help="Sign flips for a permutation test.")] = 0,
    bootstraps: Annotated[int, Option(help="Resamples for a bootstrap interval.")] = 0,
    seed: Annotated[int, Option(help="Seed of the permutations and bootstraps.")] = 0,
    interval: Annotated[
        Literal["wilson", "clopper-pearson"], Option(help="The interval for each accuracy.")
    ] = "wilson",
    alpha: Annotated[float, Option(help="Two-sided level of the test and intervals.")] = 0.05,
    power: Annotated[float, Option(help="Power for the smallest detectable gap.")] = 0.8,
    as_json: JsonFlag = False,
) -> None:
    """Test which of two models is better, from results that you already have."""
    result = respond(
        lambda: evalplan.compare(
            a,
            b,
            model_a=model_a,
            model_b=model_b,
            metric=metric,
            filter=filter,
            task=task,
            stage=stage,
            max_score=max_score,
            lower_is_better=lower_is_better,
            cluster=cluster,
            permutations=permutations,
            bootstraps=bootstraps,
            seed=seed,
            interval=interval,
            alpha=alpha,
            power=power,
        ),
        show_comparison,
        as_json,
    )
    if as_json:
        warn(Console(stderr=True), result.warnings)
