"""A frozen study: its lock and its items."""

from dataclasses import dataclass
from typing import Literal

from evalplan.errors import StageRefusedError
from evalplan.protocol.items import Item
from evalplan.protocol.lock import Lock
from evalplan.protocol.schema import Protocol
from evalplan.records import Record
from evalplan.study.folder import StudyFolder


class ItemIndex(Record):
    """The content key of every row of the source, from which an audit redoes the split."""

    format_version: Literal[1] = 1
    contents: list[str]


@dataclass(frozen=True)
class FrozenStudy:
    folder: StudyFolder
    lock: Lock
    items: dict[str, list[Item]]
    """By benchmark, in the study's order: the pilot, then the pool."""

    @property
    def protocol(self) -> Protocol:
        return self.lock.protocol

    def pilot(self, benchmark: str) -> list[Item]:
        return self.items[benchmark][: self.protocol.benchmarks[benchmark].items.pilot]

    def pool(self, benchmark: str) -> list[Item]:
        return self.items[benchmark][self.protocol.benchmarks[benchmark].items.pilot :]


def open_study(folder: StudyFolder) -> FrozenStudy:
    if not folder.is_frozen:
        raise StageRefusedError(
            f"There is no {folder.lock.name} in {folder.root}. Run `evalplan run-pilot` first."
        )
    lock = folder.read(Lock, folder.lock)
    items = {name: list(folder.read_lines(Item, folder.items(name))) for name in lock.benchmarks}
    return FrozenStudy(folder, lock, items)
