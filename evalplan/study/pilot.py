"""Stage 1: freeze the protocol and run the pilot."""

from evalplan.errors import StageRefusedError
from evalplan.protocol.reading import read_protocol
from evalplan.protocol.schema import Protocol
from evalplan.records import Record
from evalplan.runner.progress import Progress
from evalplan.study.collecting import Collector
from evalplan.study.committed import open_plan, unchanged_protocol
from evalplan.study.folder import PathLike, StudyFolder
from evalplan.study.freeze import freeze
from evalplan.study.frozen import FrozenStudy, open_study
from evalplan.study.review import trusted_pilot
from evalplan.study.summaries import ModelSummary, stage_warnings, summarise
from evalplan.study.workload import pilot_workload


class PilotResult(Record):
    study: str
    answers: int
    models: list[ModelSummary]
    warnings: list[str]


def run_pilot(folder: PathLike = ".", *, progress: Progress | None = None) -> PilotResult:
    """Freeze the study's protocol, and collect one greedy and k sampled answers a pilot item.

    A second call resumes. Once an answer is stored, a changed setting is refused.
    """
    place, progress = StudyFolder(folder), progress or Progress()
    place.require_protocol()
    protocol = read_protocol(place.protocol)
    with place.exclusive():
        study = _frozen(place, protocol, progress)
        current = unchanged_protocol(study)
        workload = pilot_workload(study)
        if place.is_planned:
            sheets = open_plan(study).pilot
        else:
            with Collector(study, current, workload, progress) as collector:
                collector.fill(workload.extent)
            sheets = collector.sheets
            if place.scores("pilot").exists():
                sheets = trusted_pilot(study)
            else:
                collector.write_scores()
    return PilotResult(
        study=study.protocol.name,
        answers=workload.size,
        models=summarise(sheets),
        warnings=stage_warnings(study.protocol, sheets),
    )


def _frozen(folder: StudyFolder, protocol: Protocol, progress: Progress) -> FrozenStudy:
    begun = folder.is_planned or folder.has_answers("pilot") or folder.has_answers("confirmation")
    begun = begun or bool(folder.versions())
    if begun and not folder.is_frozen:
        raise StageRefusedError(
            f"{folder.root} holds answers or a plan, but {folder.lock.name} is missing. Restore it."
        )
    # Until a model has answered, nothing has been seen, so a setting that fails may be corrected.
    if begun:
        return open_study(folder)
    return freeze(folder, protocol, progress, open_study(folder) if folder.is_frozen else None)
