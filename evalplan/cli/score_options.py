"""The options of the commands that read scores."""

from typing import Annotated, Literal

from typer import Option

Metric = Annotated[str | None, Option(help="The score's column, metric, scorer or grader.")]
Filter = Annotated[str | None, Option(help="The lm-eval filter.")]
Task = Annotated[str | None, Option(help="One task, or a pattern such as 'mmlu_*'.")]
Stage = Annotated[Literal["pilot", "confirmation"] | None, Option(help="The stage of a study.")]
MaxScore = Annotated[float | None, Option(help="The top of the scale, such as 100.")]
LowerIsBetter = Annotated[
    bool, Option("--lower-is-better", help="The score is an error or a loss.")
]
