"""A job's part of a stage, on a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Console

from evalplan.report.terminal import say

if TYPE_CHECKING:
    from evalplan.study.unfinished import Unfinished


def show_unfinished(console: Console, result: Unfinished) -> None:
    owed = ", ".join(f"{answers:,} answers of {model}" for model, answers in result.owed.items())
    say(console, f"Collected all that is asked so far of {', '.join(result.collected)}.")
    say(console, f"The {result.stage} is not finished. It waits for {owed}.")
    if result.stage == "confirmation":
        say(console, "A later look may ask for more of every model.")
    say(console, f"Next, unless it is running already: {result.next_command}")
