"""A file's bytes and its JSON, within the size limits."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalplan.errors import InputError

MAX_BYTES = 2 * 2**30
MAX_ROWS = 20_000_000
MAX_CELLS = 50_000_000


def check_size(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} is over the limit of {MAX_BYTES / 2**30:g} GiB, unpacked. "
            "Keep only the columns, models or tasks to compare."
        )


def check_rows(source: object, rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{source} has {rows:,} rows, over the limit of {MAX_ROWS:,}. Keep only the models to "
            "compare, or give repeats as `correct` and `count`."
        )


def plain_name(path: Path) -> Path:
    """The file's name without `.gz`."""
    return Path(path.stem if path.suffix.lower() == ".gz" else path.name)


def read_content(path: Path) -> bytes:
    check_size(path, path.stat().st_size)
    if path.is_file() and path.suffix.lower() != ".gz":
        return path.read_bytes()
    content = io.BytesIO()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while block := file.read(2**24):
                content.write(block)
                check_size(path, content.tell())
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file ({error}).") from None
    return content.getvalue()


def not_utf8(path: Path, content: bytes) -> InputError:
    """The error for a file that failed to decode."""
    place = ""
    try:
        content.decode()
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        place = f", line {line},"
    return InputError(f"{path}{place} is not UTF-8 text. Save it as UTF-8 (in Excel, CSV UTF-8).")


def text_lines(path: Path, content: bytes) -> Iterator[str]:
    try:
        yield from io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    except UnicodeDecodeError:
        raise not_utf8(path, content) from None


def json_document(path: Path, content: bytes) -> Any:
    try:
        return json.loads(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise not_utf8(path, content) from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not JSON ({error}). If it holds one record a line, name it .jsonl."
        ) from None


def json_lines(path: Path, content: bytes) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line number."""
    check_rows(path, content.count(b"\n"))
    for number, line in enumerate(text_lines(path, content), start=1):
        if line.isspace():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{path}, line {number}, is not JSON ({getattr(error, 'msg', 'too large')}). Each "
                "line must hold one whole record. If the run was cut off here, delete the line; if "
                "the file is one JSON list, name it .json."
            ) from None
        if not isinstance(record, dict):
            raise InputError(
                f'{path}, line {number}, is not a record like {{"id": 7, "score": 1}}.'
            )
        yield number, record
