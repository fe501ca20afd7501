"""Choosing a benchmark's graders, pinning them, and loading exactly the pinned ones."""

import re
from collections.abc import Sequence
from pathlib import Path

from evalplan.errors import InputError, StageRefusedError
from evalplan.protocol import graders
from evalplan.protocol.benchmark_schema import Benchmark
from evalplan.protocol.items import Item
from evalplan.records import Record, digest

MAX_GRADER_BYTES = 2_000_000
# As "3,5", "1'200" or "12,50 €", which `exact` would miss in nearly every right reply.
_MAY_BE_A_NUMBER = re.compile(r"[-+−]?[$€£]?\s?\d[\d\s.,'’]*[$€£%]?")


class GraderPin(Record):
    name: str
    version: int | None = None
    library: str | None = None
    sha256: str | None = None
    """Of the file that holds a user's own grader."""
    source: str | None = None
    """That file's text, so that an amended study still shows it. It is never run from here."""

    @property
    def identity(self) -> str:
        return self.sha256 or " with ".join(filter(None, [f"version {self.version}", self.library]))

    @property
    def is_user_code(self) -> bool:
        return self.name not in graders.VERSIONS


def pin_graders(
    field: str, benchmark: Benchmark, items: Sequence[Item], origins: Sequence[str], root: Path
) -> list[GraderPin]:
    """The primary grader, then the secondary ones, each known to accept every reference."""
    primary = benchmark.grader or _default_grader(field, items, origins)
    pins = []
    for name in dict.fromkeys([primary, *benchmark.secondary_graders]):
        if name not in graders.VERSIONS:
            source = _source(name, root)
            text = source.decode(errors="backslashreplace")
            pins.append(GraderPin(name=name, sha256=digest(source), source=text))
            continue
        graders.built_in(name)
        for item, origin in zip(items, origins, strict=True):
            try:
                graders.check_reference(name, item.reference, item.labels)
            except InputError as error:
                raise InputError(f"{origin}: {error}") from None
        version, library = graders.VERSIONS[name], graders.library_version(name)
        pins.append(GraderPin(name=name, version=version, library=library))
    return pins


def check_grader(pin: GraderPin, root: Path) -> None:
    """Raise unless the pinned grader is the one at hand. Runs none of its code."""
    if pin.is_user_code:
        _pinned_source(pin, root)
    elif pin.version != graders.VERSIONS[pin.name]:
        raise StageRefusedError(
            f"The study is frozen with version {pin.version} of the `{pin.name}` grader, which "
            "this evalplan does not know. Upgrade evalplan."
        )


def library_mismatch(pin: GraderPin) -> str | None:
    """Why the installed library may not grade as the pinned one did."""
    if pin.library and pin.library != graders.library_version(pin.name):
        return f"The `{pin.name}` grader is frozen with {pin.library}. Install that version."
    return None


def load_grader(pin: GraderPin, root: Path) -> graders.Grader:
    if pin.is_user_code:
        file, _, function = pin.name.rpartition(":")
        return graders.load_function(_pinned_source(pin, root), file, function)
    check_grader(pin, root)
    return graders.built_in(pin.name)


def _pinned_source(pin: GraderPin, root: Path) -> bytes:
    source = _source(pin.name, root)
    if digest(source) != pin.sha256:
        raise StageRefusedError(
            f"The file of the grader {pin.name} has changed since the study was frozen. "
            "Restore it, or adopt it with `evalplan amend --reason TEXT`."
        )
    return source


def _source(name: str, root: Path) -> bytes:
    file = Path(name.rpartition(":")[0])
    path = (root / file).resolve()
    if file.is_absolute() or not (path.is_relative_to(root.resolve()) and path.is_file()):
        raise InputError(
            f"The grader {name} needs its file inside the study folder, named by a relative "
            "path, so that an auditor has it too."
        )
    if path.stat().st_size > MAX_GRADER_BYTES:
        raise InputError(f"The grader {name} is past the limit of {MAX_GRADER_BYTES:,} bytes.")
    return path.read_bytes()


def _default_grader(field: str, items: Sequence[Item], origins: Sequence[str]) -> str:
    if all(item.labels or item.reference in set("ABCDEFGHIJabcdefghij") for item in items):
        return "choice"
    numbers = [graders.is_number(item.reference) for item in items]
    if all(numbers):
        return "numeric"
    if any(numbers):
        odd = numbers.index(False)
        raise InputError(
            f"{field}.grader must be given, since some references are numbers and "
            f"`{items[odd].reference[:40]}` ({origins[odd]}) is not. Correct that reference, or "
            "choose `exact`, `math` or your own function."
        )
    if all(_MAY_BE_A_NUMBER.fullmatch(item.reference) for item in items):
        raise InputError(
            f"{field}.grader must be given, since references such as `{items[0].reference[:40]}` "
            f"({origins[0]}) may be numbers or text. Write numbers as in 1200.5, or choose `exact`."
        )
    return "exact"
