"""Whether each amendment is in the chain, and kept and retired what it had to."""

from collections.abc import Iterator

from evalplan.preregistration.amendment import (
    lock_changes,
)
from evalplan.records import digest_file
from evalplan.runner.store import read_answers
from evalplan.study.carry_over import kept_answers, seen_in
from evalplan.study.checklist import Checklist
from evalplan.study.folder import STAGES
from evalplan.study.frozen import FrozenStudy
from evalplan.study.integrity import changed_files
from evalplan.study.retirement import retired_items


def check_amendments(study: FrozenStudy, checklist: Checklist) -> None:
    count = len(study.history)
    summary = f"{count} in an unbroken chain, each with its earlier version" if count else "none"
    with checklist.catching("amendments"):
        checklist.checked("amendments", summary, _faults(study))


def _faults(study: FrozenStudy) -> Iterator[str]:
    folder, chain = study.folder, study.lock.amendments
    for kept in folder.versions():
        if kept.root not in (version.study.folder.root for version in study.history):
            yield (
                f"{folder.name(kept.root)} is not in the chain of {folder.lock.name}. If an "
                "amendment was interrupted, run `evalplan amend` again."
            )
    later = [*(version.study for version in study.history[1:]), study]
    for number, (version, after) in enumerate(zip(study.history, later, strict=False), 1):
        record, before, path = version.amendment, version.study, folder.amendment(number)
        name = folder.name(path)
        links = (digest_file(path), record.number, record.previous, before.lock.amendments)
        if links != (chain[number - 1], number, ([None, *chain])[number - 1], chain[: number - 1]):
            yield f"{name} is not the amendment that the chain holds at its place."
        for fault in changed_files(
            before.folder, record.files, before.folder.version_files(), path
        ):
            yield f"{folder.name(before.folder.root)}/{fault}"
        if (record.changes, record.seen) != (
            lock_changes(before.lock, after.lock),
            seen_in(before.folder),
        ):
            yield f"{name} does not say what was changed and what had been seen."
        yield from _lost_answers(after, name)
    for each in later if study.history else []:
        if retired_items(each) != {name: pin.retired for name, pin in each.lock.benchmarks.items()}:
            yield f"{folder.name(each.folder.lock)} treats items as fresh that had been answered."


def _lost_answers(study: FrozenStudy, amendment: str) -> Iterator[str]:
    """An amendment must not be a way to ask the same question again for a better answer."""
    for stage in STAGES:
        for model in study.protocol.models:
            path = study.folder.answers(stage, model)
            present = {stored.sha256 for stored in read_answers(path, path.name)}
            for stored in kept_answers(study, stage, model):
                if stored.sha256 not in present:
                    yield f"{stored.where} still applied after {amendment}, but was not kept."
