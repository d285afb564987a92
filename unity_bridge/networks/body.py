"""The part of a network that turns sensors into features: the encoders, the hidden layers and the LSTM."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.attention import EntityEncoder
from unity_bridge.networks.images import ImageEncoder
from unity_bridge.networks.layers import HyperLayer, Memory, Sequences, hidden_layers, join
from unity_bridge.networks.settings import NetworkSettings


class Observed(NamedTuple):
    """Holds a batch of observations as the tensors that a network takes."""

    sensors: tuple[Tensor, ...]  # These are already normalised.
    mask: Tensor  # This has one row per output row, with 1 for each allowed action.
    memory: Tensor  # This is the state before each row or, with sequences, before each sequence.
    sequences: Sequences | None = None

    def picked_sensors(self) -> tuple[Tensor, ...]:
        """Return the sensors' values for only the rows that a network outputs, in that order."""
        if self.sequences is None:
            return self.sensors
        rows = self.sequences.picked_rows()
        return tuple(x[rows] for x in self.sensors)


class ObservationEncoder(nn.Module):
    """Encodes each sensor by its kind and concatenates the results. Sensors in `ignored` are left out."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings, ignored: Collection[int] = ()) -> None:
        super().__init__()
        self._sensors = spec.sensors
        read = [(i, sensor) for i, sensor in enumerate(spec.sensors) if i not in ignored]
        self._plain = [i for i, sensor in read if sensor.kind != "entities"]
        self._buffer_ids = [i for i, sensor in read if sensor.kind == "entities"]
        self.images = nn.ModuleDict(
            {
                str(i): ImageEncoder(spec.name, sensor, network.vis_encode_type, network.hidden_units)
                for i, sensor in read
                if sensor.kind == "image"
            }
        )
        sizes = {i: network.hidden_units if str(i) in self.images else spec.sensors[i].size for i in self._plain}
        self.goal_size = sum(size for i, size in sizes.items() if spec.sensors[i].goal)
        self.size = sum(sizes.values())
        self.entities = None
        if self._buffer_ids:
            self.entities = EntityEncoder([spec.sensors[i] for i in self._buffer_ids], self.size, network.hidden_units)
            self.size += self.entities.width

    def _encode(self, index: int, x: Tensor) -> Tensor:
        sensor = self._sensors[index]
        if sensor.kind == "image":  # A caller that has already encoded an image passes its features instead.
            return self.images[str(index)](x) if x.ndim == 4 else x
        if len(sensor.shape) == 1:
            return x
        return x.reshape(-1, sensor.size) if sensor.size else x.flatten(1)

    def forward(self, sensors: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """Return the concatenated features, and separately the features of each goal signal."""
        # Barracuda takes an axis of 0 for 1, so an exported model must not read an empty sensor. In training it is
        # joined to the others, so that a gradient can be taken with respect to every sensor.
        plain = [i for i in self._plain if self._sensors[i].size or not torch.jit.is_tracing()]
        parts = [self._encode(i, sensors[i]) for i in plain]
        goals = [part for i, part in zip(plain, parts, strict=True) if self._sensors[i].goal]
        if self.entities is not None:
            parts.append(self.entities([sensors[i] for i in self._buffer_ids], join(parts) if parts else None))
        return join(parts), goals


class Body(nn.Module):
    """Turns observations into `size` features, with sensor encoders, hidden layers and an optional LSTM."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings, ignored: Collection[int] = ()) -> None:
        super().__init__()
        self.senses = ObservationEncoder(spec, network, ignored)
        width, depth = network.hidden_units, network.num_layers
        by_goal = self.senses.goal_size > 0 and network.goal_conditioning_type == "hyper"
        self.layers = hidden_layers(self.senses.size, width, depth - by_goal, bool(network.layer_norm))
        self.by_goal = (
            HyperLayer(width if depth > 1 else self.senses.size, self.senses.goal_size, width) if by_goal else None
        )
        self.memory = Memory(width, network.memory_size, bool(network.memory_skip)) if network.memory else None
        self.after_memory = None
        if self.memory and network.memory_skip:
            self.after_memory = hidden_layers(self.memory.width + width, width, 1, bool(network.layer_norm))
        self.size = self.memory.width if self.memory and self.after_memory is None else width

    def encode(self, sensors: Sequence[Tensor]) -> Tensor:
        """Return the output of the encoders and the hidden layers, which comes before the LSTM."""
        x, goals = self.senses(sensors)
        x = self.layers(x)
        return x if self.by_goal is None else self.by_goal(x, join(goals))

    def features(self, encoded: Tensor, remembered: Tensor) -> Tensor:
        """Return the features, from the LSTM's input and its output."""
        return remembered if self.after_memory is None else self.after_memory(join([remembered, encoded]))

    def step(self, sensors: Sequence[Tensor], memory: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features for one decision, and the memory after it."""
        x = self.encode(sensors)
        if self.memory is None:
            return x, memory
        remembered, memory = self.memory.step(x, memory)
        return self.features(x, remembered), memory

    def forward(self, observed: Observed) -> Tensor:
        """Return the features of a training batch. If it has sequences, the LSTM runs along them."""
        if self.memory is None or observed.sequences is None:
            return self.step(observed.sensors, observed.memory)[0]
        encoded = self.encode(observed.sensors)
        remembered = self.memory(encoded, observed.sequences, observed.memory)
        if self.after_memory is None:
            return remembered
        return self.features(encoded.index_select(0, observed.sequences.picked_rows()), remembered)
