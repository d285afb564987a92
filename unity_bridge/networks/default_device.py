"""Keep torch's default device, which ML-Agents or a user's program may have set to a GPU, away from our tensors."""

import contextlib
from collections.abc import Iterator

import torch


@contextlib.contextmanager
def cpu_by_default() -> Iterator[None]:
    """Within this block, a tensor that is made without a device is made on the CPU.

    Networks are built there and then moved, so a seed gives the same first weights on every machine.
    """
    # A default device is a torch function mode. One more mode slows every call, so it is added only over another.
    may_have_default = torch.overrides.has_torch_function((None,))
    with torch.device("cpu") if may_have_default else contextlib.nullcontext():
        yield
