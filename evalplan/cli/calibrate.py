from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import evalplan
from evalplan.cli.output import JsonFlag, respond
from evalplan.report.calibration_view import show_calibration

Count = int | None
Share = float | None


def calibrate(
    source: Annotated[
        Path, Argument(metavar="FILE|DIR", help="A score table, or a piloted study.")
    ],
    rule: Annotated[
        Literal["sequential", "fixed", "pilot-gap"] | None, Option(help="By default sequential.")
    ] = None,
    pilot: Annotated[Count, Option(help="Items in each pilot; by default 64.")] = None,
    samples: Annotated[Count, Option(help="Answers an item: 5, or 1 for single answers.")] = None,
    pairs: Annotated[Count, Option(help="Pairs of models to draw; by default 40.")] = None,
    smallest_effect: Annotated[Share, Option(help="By default each pair's true gap.")] = None,
    min_gap: Annotated[Share, Option(help="0.03, or 0 with --smallest-effect.")] = None,
    max_gap: Annotated[Share, Option(help="0.15, or 1 with --smallest-effect.")] = None,
    alpha: Annotated[Share, Option(help="By default 0.05.")] = None,
    power: Annotated[Share, Option(help="The promised power; by default 0.8.")] = None,
    metric: Annotated[str | None, Option(help="The score's column or metric.")] = None,
    task: Annotated[str | None, Option(help="One task, or a pattern.")] = None,
    trials: Annotated[int, Option(help="Simulated studies a pair.")] = 1000,
    seed: Annotated[int, Option(help="Seed of all draws.")] = 0,
    plot: Annotated[Path | None, Option(help="Write a plot: .png, .svg or .pdf.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Rehearse a planning rule on real scores: what power does it deliver, at what cost?"""
    respond(
        lambda: evalplan.calibrate(
            source,
            rule=rule,
            pilot=pilot,
            samples=samples,
            pairs=pairs,
            smallest_effect=smallest_effect,
            min_gap=min_gap,
            max_gap=max_gap,
            alpha=alpha,
            power=power,
            metric=metric,
            task=task,
            trials=trials,
            seed=seed,
            plot=plot,
        ),
        show_calibration,
        as_json,
    )
