"""`evalplan compare`."""

from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console
from typer import Argument, Option

import evalplan
from evalplan.cli import score_options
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
    metric: score_options.Metric = None,
    filter: score_options.Filter = None,
    task: score_options.Task = None,
    stage: score_options.Stage = None,
    max_score: score_options.MaxScore = None,
    lower_is_better: score_options.LowerIsBetter = False,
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
