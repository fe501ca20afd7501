"""Checks that a study's files are the ones that were frozen, committed or computed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from evalplan.errors import StageRefusedError
from evalplan.protocol.lock import changed_settings
from evalplan.protocol.prompts import prompt_columns
from evalplan.protocol.reading import read_protocol
from evalplan.protocol.schema import Protocol
from evalplan.protocol.sources import local_path
from evalplan.protocol.split import content_key, split_rows
from evalplan.protocol.weights import require_unchanged
from evalplan.records import Record, differences, digest_file
from evalplan.study.checklist import Checklist
from evalplan.study.folder import StudyFolder
from evalplan.study.frozen import FrozenStudy, ItemIndex
from evalplan.study.models import pinned_spec

# Far above what another numpy or scipy changes, and far below what would change a reading.
RECOMPUTED_TOLERANCE = 1e-7


def changed_files(
    folder: StudyFolder, recorded: Mapping[str, str], paths: Iterable[Path], binder: Path
) -> Iterator[str]:
    """Compare digests with the files at `paths`. A recorded name is never used as a path."""
    found = folder.digests(paths)
    for name in sorted(recorded.keys() | found.keys()):
        if name not in found:
            yield f"{name} is missing."
        elif name not in recorded:
            yield f"{name} is not among the files that {binder.name} binds."
        elif found[name] != recorded[name]:
            yield f"{name} does not match its digest in {binder.name}."


def changed_figures(path: Path, stored: Record, recomputed: Record) -> Iterator[str]:
    for field, old, new in differences(stored, recomputed, RECOMPUTED_TOLERANCE):
        if not field.startswith("files."):
            yield f"{path.name}: {field} is {old!r:.80}, but recomputes as {new!r:.80}."


def recorded_plan_hash(folder: StudyFolder) -> str:
    if not folder.plan_hash.is_file():
        raise StageRefusedError(f"{folder.plan_hash.name} is missing.")
    match = re.fullmatch(rb"([0-9a-f]{64}) [ *]plan\.json\s*", folder.plan_hash.read_bytes())
    if not match:
        raise StageRefusedError(f"{folder.plan_hash.name} does not hold a digest of plan.json.")
    return match[1].decode()


def check_plan_hash(folder: StudyFolder, checklist: Checklist) -> str | None:
    """The digest of plan.json as it is now."""
    actual = digest_file(folder.plan) if folder.plan.is_file() else None
    checklist.checked("plan hash", f"plan.json has the digest {actual}")
    with checklist.catching("plan hash"):
        if actual != recorded_plan_hash(folder):
            state = "does not match plan.sha256" if actual else "is missing"
            checklist.fault("plan hash", f"plan.json {state}.")
    return actual


def check_items(study: FrozenStudy, checklist: Checklist) -> None:
    folder = study.folder
    checklist.checked(
        "item files",
        "they are the ones that the lock binds",
        changed_files(folder, study.lock.files, folder.item_files(), folder.lock),
    )
    for name in study.items:
        with checklist.catching("item split"):
            summary = "pilot and pool follow from the seed, and share no content"
            checklist.checked("item split", summary, _split_faults(study, name))


def _split_faults(study: FrozenStudy, name: str) -> Iterator[str]:
    folder, items = study.folder, study.items[name]
    contents = folder.read(ItemIndex, folder.item_index(name)).contents
    rows = split_rows(contents, study.protocol.benchmarks[name].items, name)
    shown, where = prompt_columns(study.protocol, name), folder.name(folder.items(name))
    if len(items) != len(rows) or len({item.id for item in items}) != len(rows):
        yield f"{where} should hold {len(rows):,} items with different ids."
    for number, (item, row) in enumerate(zip(items, rows, strict=False), 1):
        if item.row != row:
            yield f"{where}, line {number} is row {item.row}; the split puts row {row} there."
        elif not item.columns.keys() >= set(shown) or content_key(item, shown) != contents[row]:
            yield f"{where}, line {number} (item {item.id}) is not the content that was frozen."


def check_protocol(study: FrozenStudy, checklist: Checklist, look_outside: bool) -> Protocol:
    """protocol.yaml as it is now. A data file may be gone, since items/ holds what is needed."""
    root = study.folder.root
    current = read_protocol(study.folder.protocol)
    changes = (f"protocol.yaml: {change}" for change in changed_settings(study.lock, current))
    checklist.checked("protocol", "protocol.yaml has the frozen settings", changes)
    if checklist.failed("protocol"):
        return current
    for name, benchmark in current.benchmarks.items():
        path = local_path(benchmark.path, root).resolve() if benchmark.path else None
        if not (path and (look_outside or path.is_relative_to(root.resolve())) and path.is_file()):
            continue
        if digest_file(path) != study.lock.benchmarks[name].source.sha256:
            checklist.fault(
                "protocol",
                f"{benchmark.path} is not the file that was frozen. If you go on editing it, "
                "move it away: items/ holds what the study needs.",
            )
    return current


def require_same_weights(study: FrozenStudy, current: Protocol, models: Iterable[str]) -> None:
    """Stored answers load no model, and must not pass for those of a new build in its folder."""
    for model in models:
        for folder, digests in pinned_spec(study, current, model).folders.items():
            if Path(folder).is_dir():
                require_unchanged(folder, digests, f"models.{model}")
