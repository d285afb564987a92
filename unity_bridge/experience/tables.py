"""These functions work on the rows of a table, which is a nested tuple of arrays that share their first axis."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

Table = TypeVar("Table")


def map_arrays(function: Callable[..., Any], table: Table, *others: Table) -> Table:
    """Apply `function` to each array of the table, with the matching arrays of `others`. Keep the structure."""
    if not isinstance(table, tuple):
        return table if table is None else function(table, *others)
    columns = [map_arrays(function, *column) for column in zip(table, *others, strict=True)]
    return type(table)(*columns) if hasattr(table, "_fields") else tuple(columns)  # type: ignore[return-value]


def take(table: Table, rows: Any) -> Table:
    """Return a table of the rows that `rows` selects."""
    return map_arrays(lambda array: array[rows], table)


def bytes_in(table: Any) -> int:
    """Return the total size of the table's arrays in bytes."""
    return sum(map(bytes_in, table)) if isinstance(table, tuple) else 0 if table is None else table.nbytes


def split(table: Any, sizes: list[int]) -> Iterator[Any]:
    """Split a table of tensors into consecutive parts with these numbers of rows."""
    if not isinstance(table, tuple):
        return iter([None] * len(sizes) if table is None else table.split(sizes))
    return map(getattr(table, "_make", tuple), zip(*(split(column, sizes) for column in table), strict=True))


def concatenate(tables: Sequence[Table]) -> Table:
    """Join tables row-wise. Images become floats if some are bytes and others are not."""
    return tables[0] if len(tables) == 1 else map_arrays(_join, *tables)


def _join(*arrays: np.ndarray) -> np.ndarray:
    if arrays[0].ndim == 4 and len({array.dtype for array in arrays}) > 1:
        arrays = tuple(as_floats(array) for array in arrays)
    return np.concatenate(arrays)


def as_floats(values: np.ndarray) -> np.ndarray:
    """Convert bytes to the values from 0 to 1 that they stand for. Return other arrays unchanged."""
    return values.astype(np.float32) / np.float32(255) if values.dtype == np.uint8 else values


def as_bytes_if_exact(images: np.ndarray) -> np.ndarray:
    """Return the images as bytes if that loses nothing. A grid sensor's counts or signed values stay floats."""
    with np.errstate(invalid="ignore", over="ignore"):
        levels = np.rint(images * 255).astype(np.uint8)
    return levels if np.array_equal(as_floats(levels), images) else images
