"""An actor's forward pass, recorded once for each number of agents."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.experience.steps import Actions, Views
from unity_bridge.networks.actor import Actor, Decisions, Manner, inputs_of
from unity_bridge.networks.layers import on_device
from unity_bridge.networks.recording.playback import CAPTURE_LOCK, playback
from unity_bridge.networks.recording.steps import MOST_BYTES
from unity_bridge.networks.recording.tape import Tape


class _Recording(NamedTuple):
    inputs: list[Any]  # on the CPU, arrays over the tensors' memory
    play: Callable[[], None]
    outputs: list[Any]


@functools.cache
def _room_for(rows: int) -> int:
    """At most an eighth more, so that a scene whose number of agents varies needs few recordings."""
    unit = 1 << max(rows.bit_length() - 4, 0)
    return -(-rows // unit) * unit


class RecordedActor:
    """It reads the actor's tensors where they are, so it follows whatever is copied into them."""

    def __init__(self, actor: Actor, device: torch.device, manner: Manner) -> None:
        self._actor, self._device, self._manner = actor, device, manner
        self._on_cpu = device.type == "cpu"
        self._lock = contextlib.nullcontext() if self._on_cpu else CAPTURE_LOCK
        self._bytes_left = MOST_BYTES.get(device.type, 0)
        self.recordings: dict[tuple, _Recording] = {}

    def decide(self, views: Views) -> Decisions:
        rows = len(views.mask)
        key = (_room_for(rows), *[sensor.dtype for sensor in views.sensors])  # images come as bytes or as floats
        with self._lock:
            if (recording := self.recordings.get(key)) is not None:
                # Rows are independent, so those past the last may hold anything.
                for own, array in zip(recording.inputs, (*views.sensors, views.mask, views.memory), strict=True):
                    own[:rows] = array if self._on_cpu else on_device(array, self._device)
                recording.play()
                outputs = recording.outputs
            elif self._bytes_left:
                outputs = self._record(key, views)
            else:
                return self._actor.act(views, self._device, self._manner)
            out = [own[:rows].copy() if self._on_cpu else own[:rows].numpy(force=True) for own in outputs]
        return Decisions(Actions(out[0], out[1]), Actions(out[2], out[3]), out[4], out[5])

    def _record(self, key: tuple, views: Views) -> list[Any]:
        """Gives the outputs for these views."""
        filled = torch.from_numpy(np.arange(key[0]) % len(views.mask))
        inputs = [tensor[filled] for tensor in inputs_of(views, self._device)]
        with torch.no_grad(), Tape(self._device, self._bytes_left) as tape:
            results = self._actor.decide(self._manner, *inputs)
        outputs = [*map(self._handle, results)]
        try:
            self.recordings[key] = _Recording([*map(self._handle, inputs)], playback(tape), outputs)
            self._bytes_left -= tape.bytes
        except NotImplementedError:
            self._bytes_left = 0
        return outputs

    def _handle(self, tensor: Tensor) -> Any:
        return tensor.numpy() if self._on_cpu else tensor
