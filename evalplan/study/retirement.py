"""The items that an amendment takes from the pool, since they are no longer fresh."""

from evalplan.preregistration.amendment import (
    same_items,
)
from evalplan.protocol.items import Item
from evalplan.protocol.prompts import prompt_columns
from evalplan.protocol.split import content_key
from evalplan.runner.store import read_answers
from evalplan.study.folder import STAGES
from evalplan.study.frozen import FrozenStudy


def retired_items(study: FrozenStudy) -> dict[str, list[str]]:
    """The items of each pool whose answers an earlier version has seen.

    A confirmation that goes on with the same items keeps them, and is exploratory where changed.
    """
    locks = [*(version.study.lock for version in study.history), study.lock]
    answered = [_answered(version.study) for version in study.history]
    retired = {}
    for name, items in study.items.items():
        # Versions since these very items were pinned have taken nothing from their pool.
        pinned_at = len(answered)
        while pinned_at and same_items(locks[pinned_at - 1], study.lock, name):
            pinned_at -= 1
        pool = items[study.lock.benchmarks[name].pilot :]
        barred = {
            item.id
            for version, seen in zip(study.history[:pinned_at], answered, strict=False)
            for seen_on, old_items in seen.items()
            for item in _among(pool, study, name, old_items, version.study, seen_on)
        }
        retired[name] = [item.id for item in pool if item.id in barred]
    return retired


def _answered(study: FrozenStudy) -> dict[str, list[Item]]:
    paths = (path for stage in STAGES for path in study.folder.answer_files(stage))
    answers = (stored.answer for path in paths for stored in read_answers(path, path.name))
    answered = {(answer.benchmark, answer.item_id) for answer in answers}
    return {
        name: [i for i in items if (name, i.id) in answered] for name, items in study.items.items()
    }


def _among(
    items: list[Item], new: FrozenStudy, name: str, seen: list[Item], old: FrozenStudy, seen_on: str
) -> list[Item]:
    """The `items` that were seen: by content, by the columns shown in both, or by row."""
    shown, old_shown = prompt_columns(new.protocol, name), prompt_columns(old.protocol, seen_on)
    views = [(shown, old_shown)]
    if shown != old_shown and (shared := sorted({*shown} & {*old_shown})):
        views.append((shared, shared))
    keys = [(columns, {content_key(item, was) for item in seen}) for columns, was in views]
    rows = {item.row for item in seen} if _source(new, name) == _source(old, seen_on) else set()
    return [
        i for i in items if i.row in rows or any(content_key(i, c) in known for c, known in keys)
    ]


def _source(study: FrozenStudy, name: str) -> object:
    benchmark = study.protocol.benchmarks[name]
    return study.lock.benchmarks[name].source, benchmark.config, benchmark.split
