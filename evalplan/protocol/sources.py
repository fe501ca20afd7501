"""Where a benchmark's rows come from, and the pin that says which rows they were."""

import os
import re
from collections.abc import Iterator, Set
from itertools import islice
from pathlib import Path

from evalplan import extras
from evalplan.errors import InputError
from evalplan.protocol import arithmetic
from evalplan.protocol.benchmark_schema import Benchmark
from evalplan.protocol.hub import resolve_commit
from evalplan.protocol.item_files import Row, arrow_rows, file_rows, keyed_row
from evalplan.records import Record, digest_file


class SourcePin(Record):
    """One of the three is set."""

    revision: str | None = None
    sha256: str | None = None
    generator_version: int | None = None


def local_path(written: str, root: Path) -> Path:
    """A path from the protocol, which is relative to the study folder."""
    # Unlike Path's, this leaves the home of a user from another machine as it is.
    return root / os.path.expanduser(written)  # noqa: PTH111


def open_source(
    name: str, benchmark: Benchmark, columns: Set[str], root: Path
) -> tuple[SourcePin, Iterator[Row]]:
    field = f"benchmarks.{name}"
    if benchmark.path:
        path = local_path(benchmark.path, root)
        if not path.is_file():
            raise InputError(
                f"{field}.path: there is no file {path}. Paths start from the study folder."
            )
        return SourcePin(sha256=digest_file(path)), file_rows(path, columns)
    if benchmark.dataset:
        extras.require("datasets", extra="datasets", needed_for=f"{field}, a hub data set,")
        commit = resolve_commit(benchmark.dataset, benchmark.revision, "dataset", field)
        return SourcePin(revision=commit), _hub_rows(field, benchmark, commit, columns)
    problems = islice(arithmetic.arithmetic_problems(), benchmark.count)
    rows = (keyed_row("The arithmetic generator", problem, columns) for problem in problems)
    return SourcePin(generator_version=arithmetic.VERSION), rows


def _hub_rows(field: str, benchmark: Benchmark, commit: str, columns: Set[str]) -> Iterator[Row]:
    import datasets

    try:
        rows = datasets.load_dataset(
            benchmark.dataset, benchmark.config, split=benchmark.split, revision=commit
        )
    except Exception as error:  # datasets has no root error
        raise InputError(
            f"{field}: {benchmark.dataset} could not be loaded at {commit}: {error} "
            "Check `config` and `split`, or give a local copy as `path`."
        ) from error
    # Without the hub, datasets loads whichever commit it cached last. Its folder is named for it.
    for cached in (Path(file["filename"]).parent.name for file in rows.cache_files):
        if re.fullmatch("[0-9a-f]{40}", cached) and cached != commit:
            raise InputError(
                f"{field}: the hub did not give {benchmark.dataset} at {commit}, and the cache "
                f"holds {cached}. Check the connection, or give that as `revision`."
            )
    for number, cells in enumerate(arrow_rows(rows.with_format("arrow").iter(1000))):
        yield keyed_row(f"{benchmark.dataset}, row {number}", cells, columns)
