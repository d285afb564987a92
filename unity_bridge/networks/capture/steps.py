"""Gradient steps that are captured once for each shape of batch."""

import functools
from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from unity_bridge.experience import tables
from unity_bridge.networks.capture.capturer import Capturer

Result = TypeVar("Result")
PATIENCE = 8  # A capture costs about this many plain steps, so a shape must first have come that often.
MOST_SHAPES = 1024  # Counting starts afresh after this many different shapes.


class _Capture(NamedTuple):
    inputs: list[Tensor]
    play: Callable[[], None]
    result: Any


def _gather(value: Any, tensors: list[Tensor], signature: list[Hashable]) -> bool:
    """Collect a batch's tensors and shapes. Return False if it holds a value whose change a capture would miss."""
    for item in value:
        if isinstance(item, Tensor):
            tensors.append(item)
            signature += item.shape, item.dtype
        elif isinstance(item, tuple):
            if not _gather(item, tensors, signature):
                return False
        elif item is None:
            signature.append(item)
        else:
            return False
    return True


class CapturedStep(Generic[Result]):
    """Calls `step(batch, *settings)`, and plays a capture instead once a shape of batch has come often enough.

    A float among the settings arrives as a tensor, so it may vary between calls. The step's Python runs only now and
    then, so it must count nothing, and may branch only on shapes and on its bool settings. The tensors that it returns
    are valid until the next call.
    """

    def __init__(self, step: Callable[..., Result], device: torch.device, may_capture: bool = True) -> None:
        self._step, self._device = step, device
        self._capturer = Capturer(device, may_capture, in_parallel=True)
        self._scalars: dict[int, tuple[float, Tensor]] = {}
        self._seen: Counter[Hashable] = Counter()
        self.captures: dict[Hashable, _Capture] = {}
        self.share_played = 0.0  # This is the share of about the last PATIENCE steps that a capture played.

    def __call__(self, batch: tuple, *settings: float | bool) -> Result:
        """Return the step's result for this batch, from a capture if there is one for its shapes."""
        arguments = [each if isinstance(each, bool) else self._as_tensor(i, each) for i, each in enumerate(settings)]
        tensors: list[Tensor] = []
        signature: list[Hashable] = [each for each in settings if isinstance(each, bool)]
        if not _gather(batch, tensors, signature):
            return self._step(batch, *arguments)
        key = tuple(signature)
        self.share_played += ((key in self.captures) - self.share_played) / PATIENCE
        if (capture := self.captures.get(key)) is not None:
            try:
                torch._foreach_copy_(capture.inputs, tensors)
                capture.play()
                return capture.result
            except Exception as error:
                self._capturer.give_up(error)
                self.captures.clear()
        if len(self._seen) > MOST_SHAPES:
            self._seen.clear()
        self._seen[key] += 1
        if self._seen[key] < PATIENCE or not self._capturer.bytes_left:
            return self._step(batch, *arguments)
        return self._capture(key, batch, arguments)

    def _as_tensor(self, place: int, value: float) -> Tensor:
        """Write a setting into the tensor for its position, which captures read in place, and return that tensor."""
        before, scalar = self._scalars.get(place) or (None, torch.zeros((), device=self._device))
        if value != before:
            self._scalars[place] = value, scalar.fill_(value)
        return scalar

    def _capture(self, key: Hashable, batch: tuple, settings: list[Any]) -> Result:
        batch = tables.map_arrays(lambda tensor: tensor.detach().clone(), batch)
        inputs: list[Tensor] = []
        _gather(batch, inputs, [])
        result, play = self._capturer.capture(lambda: self._step(batch, *settings))
        if play is not None:
            self.captures[key] = _Capture(inputs, play, result)
        return result


def captured(method: Callable[..., Result]) -> "functools.cached_property[CapturedStep[Result]]":
    """Turn a method into a CapturedStep.

    Its object needs a `device`, and a `may_capture` that is true only if the method keeps CapturedStep's rules.
    """
    return functools.cached_property(lambda self: CapturedStep(method.__get__(self), self.device, self.may_capture))


def mostly_plays_captures(owner: object) -> bool:
    """Return whether one of the object's captured methods played a capture in most of its recent calls."""
    return any(each.share_played > 0.5 for each in vars(owner).values() if isinstance(each, CapturedStep))
