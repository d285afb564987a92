"""Letting a tape's intermediate results take turns in the same memory, so that a step stays in the CPU's cache."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.multiprocessing.reductions import StorageWeakRef

from unity_bridge.networks.capture.operations import Operation, address_of, tensors_in
from unity_bridge.networks.capture.stages import Stage

SLACK = 4  # A result's memory may be this many times larger than the result.


class _View(NamedTuple):
    """Stands for a tensor without keeping its memory alive."""

    address: int
    dtype: torch.dtype
    offset: int
    shape: torch.Size
    strides: tuple[int, ...]


class _Use(NamedTuple):
    stage: int
    thread: int
    operation: int


class Scratch:
    """Holds the memory for one function's captures, which are never played at the same time."""

    def __init__(self) -> None:
        self._free: dict[int, list[UntypedStorage]] = defaultdict(list)  # Each thread has a list, newest last.
        self.bytes = 0  # This is the size of all intermediate results that the captures keep alive, shared or not.

    def move_in(self, operations: list[Operation], stages: Sequence[Stage]) -> None:
        """Move the operations' intermediate results into shared memory. The list must be the only reference to each.

        A result that anything else still refers to, such as a loss that is read later, keeps its own memory.
        """
        made = _made_by(operations)
        uses: dict[int, list[_Use]] = defaultdict(list)
        for use in _in_order(stages):
            for address in _addresses(operations[use.operation]) & made.keys():
                uses[address].append(use)

        def let_go(each: Any) -> Any:
            if not isinstance(each, Tensor) or address_of(each) not in made:
                return each
            return _View(address_of(each), each.dtype, int(each.storage_offset()), each.shape, each.stride())

        _replace_all(operations, let_go)
        homes = {address: UntypedStorage._new_with_weak_ptr(weak.cdata) for address, (weak, _) in made.items()}
        unwatched = {address: size for address, (_, size) in made.items() if homes[address] is None}
        self.bytes += sum(size for address, (_, size) in made.items() if address not in unwatched)
        homes |= self._share_out(unwatched, uses, stages)

        def take_hold(each: Any) -> Any:
            if not isinstance(each, _View):
                return each
            empty = torch.empty(0, dtype=each.dtype, device="cpu")
            return empty.set_(homes[each.address], each.offset, each.shape, each.strides)

        _replace_all(operations, take_hold)

    def _share_out(
        self, sizes: dict[int, int], uses: dict[int, list[_Use]], stages: Sequence[Stage]
    ) -> dict[int, UntypedStorage]:
        starting: dict[_Use, list[int]] = defaultdict(list)
        ending: dict[_Use, list[int]] = defaultdict(list)
        ending_with_stage: dict[int, list[int]] = defaultdict(list)  # Both threads read these.
        for address in sizes:
            first, last = uses[address][0], uses[address][-1]
            starting[first].append(address)
            is_shared = any(use.stage == last.stage and use.thread != last.thread for use in uses[address])
            (ending_with_stage[last.stage] if is_shared else ending[last]).append(address)
        homes: dict[int, UntypedStorage] = {}
        for number, stage in enumerate(stages):
            for use in _in_order([stage], number):
                for address in starting[use]:
                    homes[address] = self._take(use.thread, sizes[address])
                for address in ending[use]:
                    self._free[use.thread].append(homes[address])
            for address in ending_with_stage[number]:
                self._free[0].append(homes[address])
        return homes

    def _take(self, thread: int, size: int) -> UntypedStorage:
        free = self._free[thread]
        for place in reversed(range(len(free))):
            if size <= free[place].nbytes() <= SLACK * size:
                return free.pop(place)
        self.bytes += size
        return UntypedStorage(size)


def _in_order(stages: Sequence[Stage], first: int = 0) -> Iterator[_Use]:
    for number, stage in enumerate(stages, first):
        for thread, indices in enumerate(stage):
            yield from (_Use(number, thread, index) for index in indices)


def _addresses(operation: Operation) -> set[int]:
    return {address_of(each) for each in tensors_in([operation.results, *operation.arguments.values()])}


def _made_by(operations: Sequence[Operation]) -> dict[int, tuple[StorageWeakRef, int]]:
    """Return the memory that is written before it is read, with its size, by address. None of it outlasts a play."""
    made, known = {}, set()
    for _, arguments, results in operations:
        known |= {address_of(each) for each in tensors_in(list(arguments.values()))}
        for each in tensors_in(results):
            if each.numel() and address_of(each) not in known:
                made[address_of(each)] = StorageWeakRef(each.untyped_storage()), each.untyped_storage().nbytes()
    return made


def _replace_all(operations: list[Operation], replace: Callable[[Any], Any]) -> None:
    def within(value: Any) -> Any:
        return [within(each) for each in value] if isinstance(value, list) else replace(value)

    operations[:] = [
        Operation(operator, {name: within(each) for name, each in arguments.items()}, within(results))
        for operator, arguments, results in operations
    ]
