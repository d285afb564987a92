"""The record of one tensor operation, and functions that find the tensors and memory in it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor


class Operation(NamedTuple):
    operator: Any
    arguments: dict[str, Any]  # by name, without those left at their defaults
    results: list[Tensor | None]  # none, if it works in place


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def address_of(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
