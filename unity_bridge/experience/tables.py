"""Row operations on tables: nested tuples of arrays that share their first axis."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

Table = TypeVar("Table")


def map_arrays(function: Callable[..., Any], table: Table, *others: Table) -> Table:
    if not isinstance(table, tuple):
        return table if table is None else function(table, *others)
    columns = [map_arrays(function, *column) for column in zip(table, *others, strict=True)]
    return type(table)(*columns) if hasattr(table, "_fields") else tuple(columns)  # type: ignore[return-value]


def take(table: Table, rows: Any) -> Table:
    return map_arrays(lambda array: array[rows], table)


def bytes_in(table: Any) -> int:
    return sum(map(bytes_in, table)) if isinstance(table, tuple) else 0 if table is None else table.nbytes


def split(table: Any, sizes: list[int]) -> Iterator[Any]:
    """A table of tensors as consecutive parts of these sizes."""
    if not isinstance(table, tuple):
        return iter([None] * len(sizes) if table is None else table.split(sizes))
    return map(getattr(table, "_make", tuple), zip(*(split(column, sizes) for column in table), strict=True))


def concatenate(tables: Sequence[Table]) -> Table:
    return tables[0] if len(tables) == 1 else map_arrays(_join, *tables)


def _join(*arrays: np.ndarray) -> np.ndarray:
    if arrays[0].ndim == 4 and len({array.dtype for array in arrays}) > 1:
        arrays = tuple(as_floats(array) for array in arrays)
    return np.concatenate(arrays)


def as_floats(values: np.ndarray) -> np.ndarray:
    """Sensor values as Unity means them: a byte stands for a value from 0 to 1."""
    return values.astype(np.float32) / np.float32(255) if values.dtype == np.uint8 else values


def as_bytes_if_exact(images: np.ndarray) -> np.ndarray:
    """A quarter of the memory where that loses nothing. A grid sensor's counts or signed values stay floats."""
    with np.errstate(invalid="ignore", over="ignore"):
        levels = np.rint(images * 255).astype(np.uint8)
    return levels if np.array_equal(as_floats(levels), images) else images
