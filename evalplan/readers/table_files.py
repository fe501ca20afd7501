"""A table's file, in any of the formats, as a `Sheet`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalplan.errors import InputError
from evalplan.readers.files import json_document, json_lines, plain_name, read_content
from evalplan.readers.sheet import Sheet, delimited_sheet, parquet_sheet, records_sheet

_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}


@dataclass(frozen=True)
class TableKind:
    is_header: Callable[[list[str]], bool]
    expected_header: str
    expected_json: str


def table_content(path: Path) -> bytes:
    if plain_name(path).suffix.lower() in _SPREADSHEETS:
        raise InputError(f"{path} is a spreadsheet. Save the sheet as CSV UTF-8.")
    return read_content(path)


def holds_json_lines(path: Path, content: bytes) -> bool:
    suffix = plain_name(path).suffix.lower()
    # A pipe has no suffix to go by.
    return suffix in (".jsonl", ".ndjson") or (not suffix and content.startswith(b"{"))


def file_sheet(path: Path, content: bytes, kind: TableKind, document: Any = None) -> Sheet:
    """`document` is a .json file's content, if that has been parsed already."""
    suffix = plain_name(path).suffix.lower()
    if suffix in (".parquet", ".pq"):
        return parquet_sheet(path, content)
    if suffix == ".json":
        records = json_document(path, content) if document is None else document
        if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
            raise InputError(f"{path} is not {kind.expected_json}.")
        return records_sheet(path, enumerate(records, start=1), "record")
    if holds_json_lines(path, content):
        return records_sheet(path, json_lines(path, content), "line")
    return delimited_sheet(path, content, kind.is_header, kind.expected_header)


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError(f"Cannot read {error.filename or path}: {error.strerror or error}.")
