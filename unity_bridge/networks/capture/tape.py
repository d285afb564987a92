"""Recording the operations that a function runs. It needs a private part of torch, so it is imported on first use."""

from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from unity_bridge.networks.capture.operations import Operation, address_of, tensors_in


def _as_it_is_now(value: Any) -> Any:
    """Return views of the same memory, which a later change of a tensor's shape does not affect."""
    if isinstance(value, (list, tuple)):
        return [_as_it_is_now(item) for item in value]
    return value.detach() if isinstance(value, Tensor) else value


class Tape(TorchDispatchMode):
    """Records the operations that run within its `with` block. Views need no record, as their memory never moves.

    If playing the operations again would not be the same as running the code again, `refusal` says why.
    """

    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self.operations: list[Operation] = []
        self.refusal: str | None = None
        self.failure: Exception | None = None
        self.bytes = 0  # This is the size of the intermediate results, which the tape keeps alive.
        self._most_bytes = most_bytes

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise torch would import its compiler, which takes seconds.

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operator(*args, **(kwargs or {}))
        if self.refusal is None and self.failure is None:
            try:
                names = (argument.name for argument in operator._schema.arguments)
                self._note(operator, dict(zip(names, args, strict=False)) | (kwargs or {}), result)
            except Exception as error:  # The step is half done and must finish, so the error is kept for later.
                self.failure = error
            if self.refusal is not None:
                self.operations.clear()
        return result

    def _note(self, operator: Any, arguments: dict[str, Any], result: Any) -> None:
        given, made = list(tensors_in(list(arguments.values()))), list(tensors_in(result))
        in_place, name = operator._schema.is_mutable, operator._schema.name
        if _depends_on_values(operator, given):
            self.refusal = f"{name} hands a tensor's values to Python"
        elif not (torch.Tag.inplace_view in operator.tags or name.startswith(("aten::empty", "aten::new_empty"))):
            known = {address_of(tensor) for tensor in given}
            new = [tensor for tensor in made if tensor.numel() and address_of(tensor) not in known]
            if new or in_place:
                results = [] if in_place else _as_it_is_now(result if isinstance(result, (list, tuple)) else [result])
                noted = {key: _as_it_is_now(value) for key, value in arguments.items()}
                self.operations.append(Operation(operator, noted, results))
                self.bytes += sum(tensor.untyped_storage().nbytes() for tensor in new)
            if self.bytes > self._most_bytes:
                self.refusal = "it is too large"


def _depends_on_values(operator: Any, given: list[Tensor]) -> bool:
    if operator is torch.ops.aten.index.Tensor:  # Only a boolean index makes the result's shape vary.
        return any(index.dtype == torch.bool for index in given[1:])
    return torch.Tag.data_dependent_output in operator.tags or torch.Tag.dynamic_output_shape in operator.tags
