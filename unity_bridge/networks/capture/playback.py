"""Turning recorded operations into one call that holds no GIL. Only this file uses TorchScript's private graph API."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from unity_bridge.networks.capture.operations import Operation, tensors_in
from unity_bridge.networks.capture.products import with_faster_product

_PLACEMENT = ("dtype", "layout", "device", "pin_memory")  # An `out` tensor makes these arguments needless.
_MEMORY_FORMATS = (torch.contiguous_format, torch.preserve_format, torch.channels_last)  # The index is torch's number.
_aten = torch.ops.aten
_WITH_TENSOR = {getattr(_aten, name).Scalar: getattr(_aten, name).Tensor for name in ("add", "sub", "mul", "div")}


@functools.cache
def _writing_form(operator: Any) -> Any:
    """Return the operator's overload that writes into given tensors, or None if it has none."""
    name = operator._schema.name
    if name.endswith("_loss") or name in ("aten::_to_copy", "aten::clone"):  # These would resize `out`, or copy twice.
        return None
    own = [(each.name, str(each.type)) for each in operator._schema.arguments]
    for overload in operator.overloadpacket.overloads():
        other = getattr(operator.overloadpacket, overload)
        inputs = [(each.name, str(each.type)) for each in other._schema.arguments if not each.is_out]
        outputs = [each for each in other._schema.arguments if each.is_out and str(each.type) == "Tensor"]
        fits = inputs in (own, [each for each in own if each[0] not in _PLACEMENT])
        if fits and len(outputs) == len(operator._schema.returns):
            return other
    return None


class _Script:
    """Builds a TorchScript graph of the operations, whose one input is the list of all their tensors."""

    def __init__(self, operations: Sequence[Operation]) -> None:
        graph: Any = torch._C.Graph()
        self.graph, self._tensor_type = graph, torch._C.TensorType.get()
        self.tensors: list[Tensor] = []
        everything = self.graph.addInput().setType(torch._C.ListType.ofTensors())
        self._unpack = self._node("prim::ListUnpack", [everything], [])
        self._values: dict[Any, Any] = {}
        for operation in operations:
            self._add(operation)
        graph.registerOutput(graph.insertConstant(None))

    def _node(self, kind: str, inputs: list[Any], types: list[Any]) -> Any:
        node = self.graph.insertNode(self.graph.create(kind, inputs, len(types)))
        for output, own in zip(node.outputs(), types, strict=True):
            output.setType(own)
        return node

    def _value(self, value: Any, kind: Any = None) -> Any:
        if isinstance(value, torch._C.Value):
            return value
        if isinstance(value, Tensor):
            key = (value.data_ptr(), value.shape, value.stride(), value.dtype)
            if key not in self._values:
                self._values[key] = self._unpack.addOutput().setType(self._tensor_type)
                self.tensors.append(value)
            return self._values[key]
        kind = kind.getElementType() if isinstance(kind, torch._C.OptionalType) else kind
        if isinstance(value, (list, tuple)):
            return self._node("prim::ListConstruct", [self._value(item) for item in value], [kind]).output()
        if isinstance(value, torch.memory_format):
            value = _MEMORY_FORMATS.index(value)
        return self.graph.insertConstant(float(value) if value is not None and str(kind) == "float" else value)

    def _call(self, operator: Any, arguments: dict[str, Any]) -> list[Any]:
        schema, inputs = operator._schema, []
        for each in schema.arguments:
            value = arguments.get(each.name, each.default_value)
            if str(each.type) == "Tensor" and isinstance(value, (int, float)):
                # The number gets the type that the operation computes in, so it is not converted at each call.
                beside = next(tensors_in(list(arguments.values())))
                value = torch.tensor(value, dtype=torch.result_type(beside, value), device="cpu")
            inputs.append(self._value(value, each.type))
        node = self._node(schema.name, inputs, [each.type for each in schema.returns])
        if node.schema() != str(schema):
            raise NotImplementedError(f"TorchScript takes {schema} for {node.schema()}")
        return list(node.outputs())

    def _add(self, operation: Operation) -> None:
        operator, arguments, results = with_faster_product(operation)
        operator = _WITH_TENSOR.get(operator, operator)
        writing = _writing_form(operator) if results and all(each is not None for each in results) else None
        if writing is not None:
            names = [each.name for each in writing._schema.arguments if each.is_out]
            self._call(writing, arguments | dict(zip(names, results, strict=True)))
        elif operator in (_aten._to_copy.default, _aten.clone.default):
            self._call(_aten.copy_.default, {"self": results[0], "src": arguments["self"]})
        else:
            fresh = self._call(operator, arguments)
            if results and str(fresh[0].type()) != "Tensor":
                fresh = list(self._node("prim::ListUnpack", fresh, [self._tensor_type] * len(results)).outputs())
            for kept, new in zip(results, fresh, strict=False):
                if kept is not None:
                    self._call(_aten.copy_.default, {"self": kept, "src": new})


def playback(operations: Sequence[Operation]) -> Callable[[], None]:
    """Return a function that runs the operations again on the same memory."""
    script = _Script(operations)
    function, tensors = torch._C._create_function_from_graph("play", script.graph), script.tensors

    def play() -> None:
        # This does what `torch.jit.optimized_execution(False)` and `torch.inference_mode()` do, with less overhead.
        optimizes = torch._C._get_graph_executor_optimize()
        torch._C._set_graph_executor_optimize(False)
        try:
            # No tensor here needs a gradient, but with gradients off an LSTM keeps nothing for its backward pass.
            with torch._C._InferenceMode(True), torch.enable_grad():
                function(tensors)
        finally:
            torch._C._set_graph_executor_optimize(optimizes)

    return play
