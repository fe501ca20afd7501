"""Grading stored text into score records."""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from evalplan.errors import GraderError, StageRefusedError
from evalplan.protocol.grader_pins import library_mismatch, load_grader
from evalplan.protocol.graders import Grade, Grader
from evalplan.protocol.items import Item
from evalplan.records import Record
from evalplan.runner.store import StoredAnswer
from evalplan.study.answers import describe
from evalplan.study.frozen import FrozenStudy

Graders = Mapping[str, Mapping[str, Grader]]
"""By benchmark, then by name."""


class Score(Record):
    format_version: Literal[1] = 1
    model: str
    benchmark: str
    item_id: str
    sample: int
    scores: dict[str, Annotated[float, Field(ge=0, le=1)]]
    """By grader."""
    parsed: bool
    """Whether the primary grader could read an answer from the reply."""
    answer_sha256: str
    """Of the answer's line, so that an audit can name a changed one."""


def load_graders(study: FrozenStudy) -> Graders:
    """Every grader exactly as pinned, so that both stages are scored alike."""
    loaded: dict[str, dict[str, Grader]] = {}
    for name, benchmark in study.lock.benchmarks.items():
        loaded[name] = {pin.name: load_grader(pin, study.folder.root) for pin in benchmark.graders}
        for pin in benchmark.graders:
            if mismatch := library_mismatch(pin):
                raise StageRefusedError(mismatch)
    return loaded


def grade_answer(
    stored: StoredAnswer, item: Item, graders: Mapping[str, Grader]
) -> dict[str, Grade]:
    try:
        return {
            name: grader(stored.answer.text, item.reference, item.labels, item.columns)
            for name, grader in graders.items()
        }
    except GraderError as error:
        raise GraderError(f"{describe(stored)} could not be graded: {error}") from error


def score_answer(stored: StoredAnswer, item: Item, graders: Mapping[str, Grader]) -> Score:
    answer, grades = stored.answer, grade_answer(stored, item, graders)
    return Score(
        model=answer.model,
        benchmark=answer.benchmark,
        item_id=answer.item_id,
        sample=answer.sample,
        scores={name: grade.score for name, grade in grades.items()},
        parsed=next(iter(grades.values())).parsed,
        answer_sha256=stored.sha256,
    )
