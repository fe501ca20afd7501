"""The base of every stored record and typed result, and their JSON form."""

import hashlib
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from evalplan.errors import InputError


class Record(BaseModel):
    """Frozen, with no unknown key and no NaN."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=()
    )


R = TypeVar("R", bound=Record)


# The standard library reads and writes the JSON because it round-trips lone surrogates, which
# models do emit. Its ASCII output also keeps U+2028 from looking like a line break.
def to_document(record: Record) -> bytes:
    return json.dumps(record.model_dump(), indent=2, allow_nan=False).encode() + b"\n"


def to_line(record: Record) -> bytes:
    return json.dumps(record.model_dump(), allow_nan=False).encode() + b"\n"


def parse(kind: type[R], raw: bytes, where: str) -> R:
    """Read one stored record; `where` names its file and line in an error."""
    try:
        return kind.model_validate(json.loads(raw))
    except ValidationError as error:
        faults = error.errors()
        if any(fault["loc"] == ("format_version",) for fault in faults):
            raise InputError(
                f"{where} has a format version that this evalplan does not know. Upgrade evalplan."
            ) from None
        field = ".".join(map(str, faults[0]["loc"])) or "the record"
        raise InputError(f"{where} is damaged: {field}: {faults[0]['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where} is damaged: it is not JSON ({error}).") from None


def differences(old: Record, new: Record, tolerance: float = 0) -> Iterator[tuple[str, Any, Any]]:
    """Each field in which two records differ, with its two values."""

    def walk(a: Any, b: Any, field: tuple[str, ...]) -> Iterator[tuple[str, Any, Any]]:
        if isinstance(a, dict) and isinstance(b, dict):
            for key in a | b:
                yield from walk(a.get(key), b.get(key), (*field, key))
        elif isinstance(a, list | tuple) and isinstance(b, list | tuple) and len(a) == len(b):
            for index, pair in enumerate(zip(a, b, strict=True)):
                yield from walk(*pair, (*field, str(index)))
        elif isinstance(a, float) and isinstance(b, float):
            if not math.isclose(a, b, rel_tol=tolerance, abs_tol=tolerance**2):
                yield ".".join(field), a, b
        elif a != b:
            yield ".".join(field), a, b

    return walk(old.model_dump(), new.model_dump(), ())


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_values(*values: Any) -> str:
    """A digest of JSON values, in which no two different sequences run together."""
    return digest(json.dumps(values, separators=(",", ":"), sort_keys=True).encode())
