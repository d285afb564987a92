"""The record of one tensor operation, and functions that find the tensors and memory in it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from torch import Tensor


class Operation(NamedTuple):
    """Records one call of a torch operator, with the tensors that it read and wrote."""

    operator: Any
    arguments: dict[str, Any]  # These are by name, and omit the arguments left at their defaults.
    results: list[Tensor | None]  # This is empty if the operator works in place.


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Yield every tensor in a value, looking inside nested lists and tuples."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def address_of(tensor: Tensor) -> int:
    """Return the address of a tensor's storage, which all views of that tensor share."""
    return tensor.untyped_storage().data_ptr()
