"""A study's rows as CSV or Parquet, by the file's suffix, without holding them all at once."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from evalplan.report.spreadsheet import write_csv
from evalplan.study.publishing import Rows

_ROWS_A_GROUP = 20_000


def write_table(table: Rows, path: Path) -> None:
    if path.suffix.lower() == ".csv":
        write_csv(path, list(table.columns), table.rows)
        return
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    schema = pa.schema({name: types[kind] for name, kind in table.columns.items()})
    with pq.ParquetWriter(path, schema) as writer:
        while group := list(islice(table.rows, _ROWS_A_GROUP)):
            columns = [list(_encodable(column)) for column in zip(*group, strict=True)]
            writer.write_table(pa.table(columns, schema=schema))


def _encodable(cells: tuple[object, ...]) -> Iterator[object]:
    """Parquet's text is UTF-8, which cannot hold the lone surrogates that models emit."""
    return (c.encode(errors="backslashreplace") if isinstance(c, str) else c for c in cells)
