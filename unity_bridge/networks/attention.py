"""The encoder for buffer sensors, which observe any number of entities in any order."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import SensorSpec
from unity_bridge.networks.layers import join, linear, standardize

HEADS = 4
MAX_WIDTH = 128


class EntityEncoder(nn.Module):
    """Embeds each entity with the agent's other observations, applies self-attention, and averages the entities."""

    def __init__(self, sensors: Sequence[SensorSpec], context_size: int, hidden_units: int) -> None:
        super().__init__()
        self._head_width = math.ceil(min(hidden_units, MAX_WIDTH) / HEADS)
        self._count = sum(sensor.shape[0] for sensor in sensors)
        self._features = sensors[0].shape[1]
        self.width = width = HEADS * self._head_width
        self.embeddings = nn.ModuleList(linear(sensor.shape[1], width) for sensor in sensors)
        self.context = linear(context_size, width) if context_size else None
        self.mix = linear(width, width)
        self.query, self.key, self.value, self.out = (linear(width, width, gain=0.5) for _ in range(4))

    def _by_head(self, x: Tensor) -> Tensor:
        return x.reshape(-1, self._count, HEADS, self._head_width).transpose(1, 2)

    def _encode_single(self, buffer: Tensor, context: Tensor | None) -> Tensor:
        """Compute `forward` for one entity, which attends only to itself. Barracuda fails on the general form."""
        entity = buffer.reshape(-1, self._features)
        present = (entity.abs().sum(dim=1, keepdim=True) > 0).float()
        x = self.embeddings[0](entity)
        if self.context is not None:
            x = x + self.context(context)
        x = standardize(self.mix(nn.functional.silu(x)))
        return standardize(x + self.out(self.value(x))) * present / (present + 1e-6)

    def forward(self, buffers: list[Tensor], context: Tensor | None) -> Tensor:
        """Return [batch, width] features of the entities that are present. `context` encodes the other sensors."""
        if self._count == 1:
            return self._encode_single(buffers[0], context)
        # Unity pads with rows of zeros. `present` marks the other rows, as [batch, entities, 1].
        present = join([(buffer.abs().sum(dim=2, keepdim=True) > 0).float() for buffer in buffers])
        x = join([embed(buffer) for embed, buffer in zip(self.embeddings, buffers, strict=True)])
        if self.context is not None:
            x = x + self.context(context).reshape(-1, 1, self.width)
        x = standardize(self.mix(nn.functional.silu(x)))
        scores = self._by_head(self.query(x)) @ self._by_head(self.key(x)).transpose(2, 3) / math.sqrt(self._head_width)
        weights = torch.softmax(scores + (present.reshape(-1, 1, 1, self._count) - 1) * 1e6, dim=3)
        attended = (weights @ self._by_head(self.value(x))).transpose(1, 2).reshape(-1, self._count, self.width)
        x = standardize(x + self.out(attended))
        return (x * present).sum(dim=1) / (present.sum(dim=1) + 1e-6)
