"""An actor's forward pass, captured once for each number of agents."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from unity_bridge.experience import tables
from unity_bridge.experience.steps import Observations
from unity_bridge.networks.actor import ActionMode, Actor, Decisions, inputs_of
from unity_bridge.networks.capture.capturer import Capturer
from unity_bridge.networks.padding import padded_size

SIZES_PER_DOUBLING = 8  # The rows are padded, so that a scene whose number of agents varies needs few captures.


class _Capture(NamedTuple):
    inputs: list[np.ndarray]  # These arrays share their memory with the captured tensors.
    play: Callable[[], None]
    outputs: list[np.ndarray]


class CapturedActor:
    """Acts as an actor does, but faster. It reads the actor's tensors in place, so it follows new weights."""

    def __init__(self, actor: Actor, device: torch.device, mode: ActionMode) -> None:
        self._actor, self._device, self._mode = actor, device, mode
        self._capturer = Capturer(device)
        self.captures: dict[tuple, _Capture] = {}

    def act(self, observations: Observations) -> Decisions:
        """Choose an action for each row, by playing the capture for this many rows if one can be made."""
        rows = len(observations.mask)
        # The types are part of the key, because images come as bytes or as floats.
        key = (padded_size(rows, SIZES_PER_DOUBLING), *[sensor.dtype for sensor in observations.sensors])
        if (capture := self.captures.get(key)) is not None:
            # Rows are independent, so those past the last may hold anything.
            for own, array in zip(
                capture.inputs, (*observations.sensors, observations.mask, observations.memory), strict=True
            ):
                own[:rows] = array
            try:
                capture.play()
            except Exception as error:
                self._capturer.give_up(error)
                self.captures.clear()
                return self.act(observations)
            outputs = capture.outputs
        elif self._capturer.bytes_left:
            outputs = self._capture(key, observations)
        else:
            return self._actor.act(observations, self._device, self._mode)
        return Decisions.of([own[:rows].copy() for own in outputs])

    def _capture(self, key: tuple, observations: Observations) -> list[np.ndarray]:
        """Capture the actor's step under `key`, and return its outputs for these observations."""
        inputs = inputs_of(tables.take(observations, np.arange(key[0]) % len(observations.mask)), self._device)
        with torch.no_grad():
            results, play = self._capturer.capture(lambda: self._actor.step(self._mode, *inputs))
        outputs = [tensor.numpy() for tensor in results]
        if play is not None:
            self.captures[key] = _Capture([tensor.numpy() for tensor in inputs], play, outputs)
        return outputs
