"""CSV that a spreadsheet opens without running any of it."""

import csv
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from evalplan.report.terminal import printable

# Leading apostrophes count too, so that two different texts never become the same cell.
_FORMULA = re.compile(r"['\s]*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 with all text in quotes. None and NaN are empty cells."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerow(map(safe_cell, header))
        writer.writerows(map(safe_cell, row) for row in rows)


def write_columns(path: Path, columns: dict[str, list[Any]]) -> None:
    """`write_csv` for millions of cells, given columns of one type each and no NaN."""
    import pyarrow.csv

    safe = cache(safe_cell)
    table = {
        safe_cell(name): list(map(safe, cells)) if str in set(map(type, cells)) else cells
        for name, cells in columns.items()
    }
    with path.open("wb") as file:
        pyarrow.csv.write_csv(pyarrow.table(table), file)


def safe_cell(value: object) -> object:
    """A possible formula gets a leading apostrophe, and control characters are spelled out."""
    if not isinstance(value, str):
        return None if isinstance(value, float) and math.isnan(value) else value
    text = printable(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
