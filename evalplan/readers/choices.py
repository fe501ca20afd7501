"""Picking one metric, filter or task out of a source that has several. Nothing is guessed."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from evalplan.errors import InputError

_MOST_LISTED = 60


@dataclass(frozen=True)
class Selection:
    metric: str | None = None
    """A table's score column, lm-eval's metric, Inspect's scorer or a study's grader."""
    filter: str | None = None
    task: str | None = None
    """A name, or a pattern such as `mmlu_*`."""
    stage: str | None = None

    def wants_task(self, task: str) -> bool:
        return self.task is None or task == self.task or fnmatchcase(task, self.task)

    def matching_tasks(self, tasks: Iterable[str], source: str) -> list[str]:
        tasks = list(dict.fromkeys(tasks))
        if matching := [task for task in tasks if self.wants_task(task)]:
            return matching
        raise InputError(
            f"{source} has no task {self.task!r}. Choose with --task: {listing(tasks)}."
        )


def choose(kind: str, wanted: str | None, choices: Iterable[str], source: str) -> str:
    """The wanted choice, or the only one. `kind` is also the name of the flag."""
    choices = list(dict.fromkeys(choices))
    if not choices:
        raise InputError(f"{source} has no {kind} with a number for each item.")
    if wanted is None and len(choices) == 1:
        return choices[0]
    if wanted is not None and wanted in choices:
        return wanted
    fault = f"has {len(choices)} {kind}s" if wanted is None else f"has no {kind} {wanted!r}"
    raise InputError(f"{source} {fault}. Choose with --{kind}: {listing(choices)}.")


def listing(names: Iterable[str], most: int = _MOST_LISTED) -> str:
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(name[:120] for name in names[:most]) + rest
