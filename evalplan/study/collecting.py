"""Collecting and grading a stage's answers, in as many rounds as it takes."""

from collections.abc import Mapping
from contextlib import ExitStack
from types import TracebackType
from typing import Self

from evalplan.preregistration.plan import Cell
from evalplan.protocol.items import Item
from evalplan.protocol.schema import Protocol
from evalplan.records import to_document, to_line
from evalplan.runner.collect import LoadedModel, collect, loaded
from evalplan.runner.engines.base import ModelSpec, Request
from evalplan.runner.progress import Progress
from evalplan.runner.store import Run, StoredAnswer
from evalplan.study.answers import checked_answers
from evalplan.study.findings import Findings
from evalplan.study.frozen import FrozenStudy
from evalplan.study.models import pinned_spec
from evalplan.study.scoring import load_graders, score_answer
from evalplan.study.sheets import empty_sheets
from evalplan.study.workload import Workload


class Collector:
    """A context manager, since models stay loaded from one `fill` to the next.

    One model is loaded at a time, unless `keep_loaded` says that all fit in memory together.
    """

    def __init__(
        self,
        study: FrozenStudy,
        current: Protocol,
        workload: Workload,
        progress: Progress,
        keep_loaded: bool = False,
    ) -> None:
        self._study, self._current, self._workload = study, current, workload
        self._progress, self._keep_loaded = progress, keep_loaded
        self._graders = load_graders(study)
        self._specs: dict[str, ModelSpec] = {}
        self._loaded: dict[str, LoadedModel] = {}
        self._engines = ExitStack()
        self._score_lines: list[bytes] = []
        self.sheets = empty_sheets(study, workload)
        findings = Findings()
        for stored, item in checked_answers(study.folder, workload, findings):
            self._score(stored, item)
        findings.refuse_on_fault()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._engines.__exit__(kind, error, traceback)

    def fill(self, asked: Mapping[Cell, int]) -> None:
        """See that each model has answered so many of a benchmark's first items."""
        folder, stage = self._study.folder, self._workload.stage
        pending = self._pending(asked)
        if not pending:
            return
        # All are checked before any loads.
        for name in pending.keys() - self._specs.keys():
            self._specs[name] = pinned_spec(self._study, self._current, name)
        folder.scores(stage).unlink(missing_ok=True)
        stored = len(self._score_lines)
        self._progress.begin(stage, stored, stored + sum(map(len, pending.values())))
        for name in sorted(pending, key=lambda name: name not in self._loaded):
            path, plan_hash = folder.answers(stage, name), self._workload.plan_hash
            for each in collect(self._model(name), pending[name], path, plan_hash, self._progress):
                assignment = self._workload.assignments[name, each.answer.benchmark]
                self._score(each, assignment.items[assignment.position[each.answer.item_id]])

    def write_scores(self) -> None:
        folder = self._study.folder
        folder.write(folder.scores(self._workload.stage), self._score_lines)

    def _pending(self, asked: Mapping[Cell, int]) -> dict[str, list[Request]]:
        pending: dict[str, list[Request]] = {}
        for cell, sheet in self.sheets.items():
            for item, sample in sheet.missing(asked.get(cell, 0)):
                request = self._workload.request(sheet.assignment, item, sample)
                pending.setdefault(cell[0], []).append(request)
        return pending

    def _model(self, name: str) -> LoadedModel:
        folder, stage = self._study.folder, self._workload.stage

        def record(run: Run) -> None:
            folder.write(folder.run(stage, name, run.run), [to_document(run)])

        if name not in self._loaded:
            if not self._keep_loaded:
                self._engines.close()
                self._loaded.clear()
            loading = loaded(
                self._specs[name], len(folder.runs(stage, name)) + 1, record, self._progress
            )
            self._loaded[name] = self._engines.enter_context(loading)
        return self._loaded[name]

    def _score(self, stored: StoredAnswer, item: Item) -> None:
        answer = stored.answer
        score = score_answer(stored, item, self._graders[answer.benchmark])
        self.sheets[answer.model, answer.benchmark].add(answer, score)
        self._score_lines.append(to_line(score))
