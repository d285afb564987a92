"""An actor's forward pass, recorded once for each number of agents."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from unity_bridge.experience import tables
from unity_bridge.experience.steps import Views
from unity_bridge.networks.actor import Actor, Decisions, Manner, inputs_of
from unity_bridge.networks.recording.recorder import Recorder


class _Recording(NamedTuple):
    inputs: list[np.ndarray]  # over the tensors' memory
    play: Callable[[], None]
    outputs: list[np.ndarray]


@functools.cache
def _room_for(rows: int) -> int:
    """At most an eighth more, so that a scene whose number of agents varies needs few recordings."""
    unit = 1 << max(rows.bit_length() - 4, 0)
    return -(-rows // unit) * unit


class RecordedActor:
    """It reads the actor's tensors where they are, so it follows whatever is copied into them."""

    def __init__(self, actor: Actor, device: torch.device, manner: Manner) -> None:
        self._actor, self._device, self._manner = actor, device, manner
        self._recorder = Recorder(device)
        self.recordings: dict[tuple, _Recording] = {}

    def decide(self, views: Views) -> Decisions:
        rows = len(views.mask)
        key = (_room_for(rows), *[sensor.dtype for sensor in views.sensors])  # images come as bytes or as floats
        if (recording := self.recordings.get(key)) is not None:
            # Rows are independent, so those past the last may hold anything.
            for own, array in zip(recording.inputs, (*views.sensors, views.mask, views.memory), strict=True):
                own[:rows] = array
            try:
                recording.play()
            except Exception as error:
                self._recorder.give_up(error)
                self.recordings.clear()
                return self.decide(views)
            outputs = recording.outputs
        elif self._recorder.bytes_left:
            outputs = self._record(key, views)
        else:
            return self._actor.act(views, self._device, self._manner)
        return Decisions.of([own[:rows].copy() for own in outputs])

    def _record(self, key: tuple, views: Views) -> list[np.ndarray]:
        """Gives the outputs for these views."""
        inputs = inputs_of(tables.take(views, np.arange(key[0]) % len(views.mask)), self._device)
        with torch.no_grad():
            results, play = self._recorder.record(lambda: self._actor.decide(self._manner, *inputs))
        outputs = [tensor.numpy() for tensor in results]
        if play is not None:
            self.recordings[key] = _Recording([tensor.numpy() for tensor in inputs], play, outputs)
        return outputs
