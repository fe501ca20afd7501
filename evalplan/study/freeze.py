"""Freezing a protocol. Everything is read and checked before anything is written."""

from dataclasses import dataclass
from pathlib import Path

from evalplan.errors import GraderError, InputError
from evalplan.protocol.grader_pins import load_grader, pin_graders
from evalplan.protocol.items import Item, build_items, needed_columns
from evalplan.protocol.lock import BenchmarkPin, Lock, ModelPin, frozen_part
from evalplan.protocol.prompts import prompt_columns
from evalplan.protocol.schema import Protocol
from evalplan.protocol.sources import open_source
from evalplan.protocol.split import content_key, split_rows
from evalplan.protocol.weights import pin_weights
from evalplan.records import to_document, to_line
from evalplan.runner import preflight
from evalplan.runner.progress import Progress
from evalplan.study.folder import StudyFolder
from evalplan.study.frozen import FrozenStudy, ItemIndex
from evalplan.study.models import model_spec
from evalplan.study.workload import Workload
from evalplan.version import __version__


@dataclass(frozen=True)
class _SplitBenchmark:
    pin: BenchmarkPin
    items: list[Item]
    index: ItemIndex


def freeze(folder: StudyFolder, protocol: Protocol, progress: Progress) -> FrozenStudy:
    progress.note("Freezing the protocol.")
    benchmarks = {name: _split(protocol, name, folder.root) for name in protocol.benchmarks}
    items = {name: benchmark.items for name, benchmark in benchmarks.items()}
    for name, benchmark in benchmarks.items():
        if benchmark.pin.duplicates:
            progress.note(f"{name}: left out {benchmark.pin.duplicates:,} repeats of other items.")
    for model in protocol.models.values():
        preflight.require_engine(model.engine)
    # The pool too: a prompt that is too long must not first show up after the plan is committed.
    every_item = Workload.of(protocol, "pilot", None, lambda _, name: items[name], samples=[0])
    models = {name: _pin_model(protocol, name, folder, every_item) for name in protocol.models}
    for name, pin in models.items():
        asked = "its chat template" if pin.chat_template else "plain text"
        progress.note(f"{name}: {pin.dtype}, a context of {pin.context:,} tokens, {asked}.")

    for path in [folder.lock, *folder.item_files(), *folder.stage_files("pilot")]:
        path.unlink(missing_ok=True)
    folder.write_git_files()
    for name, benchmark in benchmarks.items():
        folder.write(folder.items(name), map(to_line, benchmark.items))
        folder.write(folder.item_index(name), [to_document(benchmark.index)])
    lock = Lock(
        evalplan_version=__version__,
        protocol=frozen_part(protocol),
        models=models,
        benchmarks={name: benchmark.pin for name, benchmark in benchmarks.items()},
        files=folder.digests(folder.item_files()),
    )
    folder.write(folder.lock, [to_document(lock)])
    return FrozenStudy(folder, lock, items)


def _split(protocol: Protocol, name: str, root: Path) -> _SplitBenchmark:
    benchmark, shown = protocol.benchmarks[name], prompt_columns(protocol, name)
    source, rows = open_source(name, benchmark, needed_columns(benchmark, shown), root)
    items, origins = build_items(benchmark, shown, rows)
    contents = [content_key(item, shown) for item in items]
    chosen = split_rows(contents, benchmark.items, name)
    used, used_origins = [items[row] for row in chosen], [origins[row] for row in chosen]
    _check_ids(used, used_origins)
    pin = BenchmarkPin(
        source=source,
        rows=len(items),
        duplicates=len(items) - len(set(contents)),
        pilot=benchmark.items.pilot,
        pool=len(used) - benchmark.items.pilot,
        graders=pin_graders(f"benchmarks.{name}", benchmark, used, used_origins, root),
    )
    for grader in (load_grader(grader, root) for grader in pin.graders if grader.is_user_code):
        first = used[0]
        reply = (
            benchmark.constrain.replace("{label}", first.reference) if benchmark.constrain else ""
        )
        try:
            grader(reply, first.reference, first.labels, first.columns)
        except GraderError as error:
            raise GraderError(f"{error} It was tried on {reply!r}, a possible reply.") from error
    return _SplitBenchmark(pin, used, ItemIndex(contents=contents))


def _check_ids(items: list[Item], origins: list[str]) -> None:
    first_at: dict[str, str] = {}
    for item, origin in zip(items, origins, strict=True):
        if item.id in first_at:
            raise InputError(
                f"{origin}: the id `{item.id}` also names another item ({first_at[item.id]}). "
                "Make the ids unique, or remove `id` from the benchmark."
            )
        first_at[item.id] = origin


def _pin_model(protocol: Protocol, name: str, folder: StudyFolder, workload: Workload) -> ModelPin:
    model, field = protocol.models[name], f"models.{name}"
    weights = pin_weights(model.id, model.revision, folder.root, f"{field}.id")
    adapter = None
    if model.adapter:
        adapter = pin_weights(
            model.adapter, model.adapter_revision, folder.root, f"{field}.adapter"
        )
    spec = model_spec(name, model, weights, adapter, folder.root)
    settled = preflight.preflight(spec, workload.requests(name))
    return ModelPin.model_validate(
        {
            "weights": weights,
            "adapter": adapter,
            "dtype": settled.dtype,
            "context": settled.context,
            "chat_template": settled.chat_template,
        }
    )
