"""A frozen study: its lock, its items, and the versions that amendments replaced."""

from dataclasses import dataclass
from typing import Literal

from evalplan.errors import StageRefusedError
from evalplan.preregistration.amendment import Amendment
from evalplan.protocol.items import Item
from evalplan.protocol.lock import Lock
from evalplan.protocol.schema import Protocol
from evalplan.protocol.size_limits import check_workload
from evalplan.records import Record
from evalplan.study.folder import StudyFolder


class ItemIndex(Record):
    """The content key of every row of the source, from which an audit redoes the split."""

    format_version: Literal[1] = 1
    contents: list[str]


@dataclass(frozen=True)
class Version:
    amendment: Amendment
    study: "FrozenStudy"
    """As it stood just before that amendment."""


@dataclass(frozen=True)
class FrozenStudy:
    folder: StudyFolder
    lock: Lock
    items: dict[str, list[Item]]
    """By benchmark, in the study's order: the pilot, then the pool."""
    history: tuple[Version, ...] = ()

    def __post_init__(self) -> None:
        check_workload(self.protocol, sum(map(len, self.items.values())))

    @property
    def protocol(self) -> Protocol:
        return self.lock.protocol

    def pilot(self, benchmark: str) -> list[Item]:
        return self.items[benchmark][: self.protocol.benchmarks[benchmark].items.pilot]

    def pool(self, benchmark: str) -> list[Item]:
        retired = set(self.lock.benchmarks[benchmark].retired)
        after_pilot = self.items[benchmark][self.protocol.benchmarks[benchmark].items.pilot :]
        return [item for item in after_pilot if item.id not in retired]

    @property
    def since_confirmation(self) -> tuple[Version, ...]:
        """The history from the first amendment that was made with confirmation answers at hand."""
        seen = (n for n, v in enumerate(self.history) if v.amendment.seen.confirmation_answers)
        return self.history[next(seen, len(self.history)) :]

    @property
    def origin(self) -> StudyFolder:
        """Where the plan lies under which confirmation began, or will begin."""
        return next((version.study.folder for version in self.since_confirmation), self.folder)


def open_study(folder: StudyFolder) -> FrozenStudy:
    if not folder.is_frozen:
        raise StageRefusedError(
            f"There is no {folder.lock.name} in {folder}. Run `evalplan run-pilot` first."
        )
    lock = folder.read(Lock, folder.lock)
    history: tuple[Version, ...] = ()
    for number in range(1, len(lock.amendments) + 1):
        amendment, earlier = (
            folder.read(Amendment, folder.amendment(number)),
            folder.version(number),
        )
        study = _with_items(earlier, folder.read(Lock, earlier.lock), history)
        history += (Version(amendment, study),)
    return _with_items(folder, lock, history)


def _with_items(folder: StudyFolder, lock: Lock, history: tuple[Version, ...]) -> FrozenStudy:
    items = {name: list(folder.read_lines(Item, folder.items(name))) for name in lock.benchmarks}
    return FrozenStudy(folder, lock, items, history)
