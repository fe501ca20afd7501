"""Reading protocol.yaml, with each fault reported by its field, its line and the fix."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from evalplan.errors import InputError
from evalplan.protocol.prompts import check_prompts
from evalplan.protocol.schema import Protocol
from evalplan.protocol.yaml_text import Document, Location

MAX_BYTES = 2_000_000

_EXPECTED = {
    "int": "a whole number",
    "float": "a number with a decimal point",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text, in quotes if it begins with `{` or `[`",
    "list": "a list, as in [a, b]",
    "dict": "a set of `key: value` lines",
    "model": "a set of `key: value` lines",
}
_SHARES = {"smallest_effect", "at_least", "expect", "alpha", "power", "top_p"}


def read_protocol(path: Path) -> Protocol:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path.name} is past the limit of {MAX_BYTES:,} bytes.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None
    return parse_protocol(text, path.name)


def parse_protocol(text: str, filename: str = "protocol.yaml") -> Protocol:
    document = Document(text, filename)
    if not isinstance(document.values, dict):
        raise InputError(f"{filename} holds no settings. `evalplan init` writes an example.")
    try:
        protocol = Protocol.model_validate(document.values)
    except ValidationError as error:
        faults = [(_location(fault), fault) for fault in error.errors()]
        # A shared default fails again in each section that inherits it: report where it was typed.
        location, fault = min(faults, key=lambda found: not document.has(found[0]))
        line = document.line_of(location)
        where = f"{filename}, line {line}" if line else filename
        raise InputError(f"{where}: {'.'.join(map(str, location))} {_explain(fault)}") from None
    check_prompts(protocol)
    return protocol


def _location(fault: ErrorDetails) -> Location:
    parts = (*fault["loc"], *fault.get("ctx", {}).get("at", ()))
    return tuple(part for part in parts if part != "[key]")


def _explain(fault: ErrorDetails) -> str:
    kind = fault["type"]
    if kind == "protocol":
        return fault["msg"]
    if kind == "missing":
        return "is missing. Add it."
    if kind in ("too_short", "string_too_short"):
        return "must not be empty."
    expected = _EXPECTED.get(kind.split("_")[0])
    rule = f"must be {expected}" if expected else fault["msg"].replace("Input should", "must")
    hint = " Write it as a fraction: 0.05 is 5%." if fault["loc"][-1] in _SHARES else ""
    return f"{rule}, not {_shown(fault['input'])}.{hint}"


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a list" if isinstance(value, list) else "a set of keys"
    return "empty" if value is None else f"`{str(value)[:60]}`"
