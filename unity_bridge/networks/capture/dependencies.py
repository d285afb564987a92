"""Finding which recorded operations must wait for which, and estimating how long each takes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import torch
from torch import Tensor

from unity_bridge.networks.capture.operations import Operation, address_of, tensors_in

# These are rough costs, in microseconds on one core. They only steer how work is shared out.
_CALL, _PER_VALUE, _PER_PRODUCT = 2.0, 1 / 2000, 1 / 35_000
_RIGHT_FACTORS = {"aten::mm": "mat2", "aten::bmm": "mat2", "aten::addmm": "mat2", "aten::baddbmm": "batch2"}
_GENERATOR = "random numbers"


def _memory(tensors: Iterable[Tensor]) -> set[Hashable]:
    return {address_of(each) for each in tensors if each.numel()}


def _reads_and_writes(operation: Operation) -> tuple[set[Hashable], set[Hashable]]:
    operator, arguments, results = operation
    name = operator._schema.name
    changed = [each.name for each in operator._schema.arguments if each.alias_info and each.alias_info.is_write]
    if name == "aten::native_batch_norm" and arguments["training"]:  # Its schema omits that it writes these.
        changed += ["running_mean", "running_var"]
    writes = _memory(tensors_in([results, *map(arguments.get, changed)]))
    if torch.Tag.nondeterministic_seeded in operator.tags:
        writes.add(_GENERATOR)
    needs_only_a_shape = name.endswith("_like") or name.startswith("aten::new_")
    return set() if needs_only_a_shape else _memory(tensors_in(list(arguments.values()))), writes


def dependencies_of(operations: Sequence[Operation]) -> list[set[int]]:
    """Return, for each operation, the indices of earlier ones that write what it touches or read what it writes."""
    writer: dict[Hashable, int] = {}
    readers: dict[Hashable, set[int]] = defaultdict(set)
    found = []
    for index, (reads, writes) in enumerate(map(_reads_and_writes, operations)):
        earlier = {writer[each] for each in reads | writes if each in writer}
        found.append(earlier.union(*(readers.pop(each, ()) for each in writes)))
        writer |= dict.fromkeys(writes, index)
        for each in reads - writes:
            readers[each].add(index)
    return found


def cost_of(operation: Operation) -> float:
    """Estimate the operation's time on one core, in microseconds."""
    operator, arguments, results = operation
    name, made = operator._schema.name, list(tensors_in(results))
    products = 0
    if name in _RIGHT_FACTORS:
        products = made[0].numel() * arguments[_RIGHT_FACTORS[name]].shape[-2]
    elif name.startswith("aten::convolution"):
        passes = sum(arguments.get("output_mask", [True])[:2])
        products = passes * arguments.get("grad_output", made[0]).numel() * arguments["weight"][0].numel()
    values = sum(each.numel() for each in made or tensors_in(list(arguments.values())))
    return _CALL + values * _PER_VALUE + products * _PER_PRODUCT
