"""Arrays of figures, as the fields of many results."""

from collections.abc import Callable
from dataclasses import fields
from itertools import repeat
from typing import Any, TypeVar

import numpy as np

from evalplan.analysis.arrays import Floats

T = TypeVar("T")

_LARGEST_COUNT = 2**62


def figures(values: Floats) -> list[float | None]:
    """None where a figure is undefined or infinite."""
    return _without(values.tolist(), ~np.isfinite(values))


def counts(values: Floats) -> list[int | None]:
    """Rounded up."""
    known = values < _LARGEST_COUNT
    return _without(np.ceil(np.where(known, values, 0)).astype(np.int64).tolist(), ~known)


def intervals(low: Floats, high: Floats) -> list[tuple[float, float] | None]:
    pairs = list(zip(low.tolist(), high.tolist(), strict=True))
    return _without(pairs, ~(np.isfinite(low) & np.isfinite(high)))


def rows_of(kind: Callable[..., T], columns: dict[str, list[Any]]) -> list[T]:
    """A dataclass for each row. A field without a column is None."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    return list(map(kind, *(columns.get(name, repeat(None)) for name in names)))


def _without(values: list[Any], unknown: Any) -> list[Any]:
    for place in np.flatnonzero(unknown).tolist():
        values[place] = None
    return values
