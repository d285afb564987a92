"""A critic that learns Q(s, a) as a distribution over fixed points, by cross-entropy (Bellemare et al. 2017)."""

import dataclasses
from collections.abc import Collection
from typing import Literal

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import BehaviorSpec, SensorSpec
from unity_bridge.networks.action_critics import CriticBase
from unity_bridge.networks.body import Observed
from unity_bridge.networks.layers import linear
from unity_bridge.networks.settings import NetworkSettings

Norm = Literal["layer", "batch"]
POINTS, LARGEST = 51, 5.0  # The points are evenly spaced from -LARGEST to LARGEST.
BIAS = 0.3
MOMENTUM = 0.05  # Batch normalisation's running statistics move this far towards each batch's.
IMAGE_WEIGHT = 8  # An image counts as this many vector values, or its features would drown a goal signal.
EPSILON = 1e-3  # This is larger than usual, because a scene's observations may all be alike.


class _NormalizedLayer(nn.Module):
    """Applies a linear map, layer or batch normalisation, and ReLU.

    Each unit's weights are kept at length 1, so that the effect of Adam's steps does not fade.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, inputs: int, width: int, norm: Norm) -> None:
        super().__init__()
        self.weight = nn.Parameter(nn.functional.normalize(torch.randn(width, inputs)))
        self.gain, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        # Without a bias, layer normalisation would erase the length of its input.
        self.bias = nn.Parameter(torch.empty(width).uniform_(-BIAS, BIAS)) if norm == "layer" else None
        if norm == "batch":
            self.register_buffer("mean", torch.zeros(width))
            self.register_buffer("variance", torch.ones(width))

    def forward(self, x: Tensor, extra: Tensor | None, learns: bool) -> Tensor:
        if extra is None:
            x = x @ self.weight.T
        elif extra.requires_grad:  # Multiplying separately avoids computing a gradient for the many observations.
            x = torch.addmm(x @ self.weight[:, : x.shape[1]].T, extra, self.weight[:, x.shape[1] :].T)
        else:
            x = torch.cat([x, extra], dim=1) @ self.weight.T
        if self.bias is not None:
            return nn.functional.layer_norm(x + self.bias, x.shape[1:], self.gain, self.shift).relu_()
        if learns and len(x) > 1:
            x = nn.functional.batch_norm(x, self.mean, self.variance, self.gain, self.shift, True, MOMENTUM, EPSILON)
            return x.relu_()
        # Written out, this is quicker than batch_norm, and its backward pass does not read the running statistics.
        scale = self.gain * (self.variance + EPSILON).rsqrt()
        return torch.addcmul(self.shift - self.mean * scale, x, scale).relu_()


def _standardized(features: Tensor) -> Tensor:
    """Standardise an image's features by the batch's own statistics.

    Most of an image never changes, and the encoder's output for that part drifts faster than running statistics could
    follow.
    """
    varying = features - features.mean(dim=0)
    return varying * (IMAGE_WEIGHT / (varying.square().sum(dim=1).mean() + 1e-6)).sqrt()


class _Tower(nn.Module):
    def __init__(self, inputs: int, width: int, depth: int, outputs: int, norm: Norm) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_NormalizedLayer(width if i else inputs, width, norm) for i in range(depth))
        self.last = linear(width, outputs, gain=0.01)

    def forward(self, x: Tensor, continuous: Tensor, learns: bool) -> Tensor:
        for index, layer in enumerate(self.layers):
            x = layer(x, None if index or not continuous.shape[1] else continuous, learns)
        return self.last(x)


class CategoricalCritic(CriticBase):
    """Estimates the distribution of the return with two critics that share their encoders.

    Continuous actions are inputs, and each choice of a discrete branch adds its own logits. The sensors whose indices
    are in `encoded` arrive already encoded by another network, as `hidden_units` features each.
    """

    points: Tensor

    def __init__(
        self, spec: BehaviorSpec, network: NetworkSettings, width: int, norm: Norm, encoded: Collection[int] = ()
    ) -> None:
        sensors = (
            SensorSpec(each.name, (network.hidden_units,)) if i in encoded else each
            for i, each in enumerate(spec.sensors)
        )
        super().__init__(dataclasses.replace(spec, sensors=tuple(sensors)), network)
        self._encoded = encoded
        actions = spec.actions
        shape = (self.size + actions.continuous, width, max(network.num_layers, 2), (1 + actions.mask_size) * POINTS)
        self.towers = nn.ModuleList(_Tower(*shape, norm) for _ in range(2))
        self._branches = list(actions.branches)
        self.register_buffer("points", torch.linspace(-LARGEST, LARGEST, POINTS), persistent=False)

    def features(self, observed: Observed) -> Tensor:
        """Return the encoded observations, after standardising the sensors that arrive already encoded."""
        sensors = (_standardized(x) if index in self._encoded else x for index, x in enumerate(observed.sensors))
        return super().features(observed._replace(sensors=tuple(sensors)))

    def forward(self, features: Tensor, continuous: Tensor, learns: bool = False) -> Tensor:
        """Return the base logits and those that each choice adds, as [critics, rows, 1 + choices, points].

        With `learns`, batch normalisation uses and records the batch's statistics, so the rows depend on each other.
        """
        outputs = torch.stack([tower(features, continuous, learns) for tower in self.towers])
        return outputs.unflatten(2, (-1, POINTS))

    def logits(self, outputs: Tensor, chosen: Tensor) -> Tensor:
        """Return the logits for the one-hot choices in `chosen`, as [critics, rows, points]."""
        if not self._branches:
            return outputs.squeeze(2)
        return outputs[:, :, 0] + (outputs[:, :, 1:] * chosen[..., None]).sum(dim=2)

    def alternatives(self, outputs: Tensor, chosen: Tensor) -> Tensor:
        """Return [critics, rows, choices, points]: the logits if each choice replaced its branch's chosen one."""
        pairs = zip(outputs[:, :, 1:].split(self._branches, dim=2), chosen.split(self._branches, dim=1), strict=True)
        changes = [options - (options * own[..., None]).sum(dim=2, keepdim=True) for options, own in pairs]
        return self.logits(outputs, chosen)[:, :, None] + torch.cat(changes, dim=2)

    def values(self, logits: Tensor) -> Tensor:
        """Return the mean of each distribution, which is its Q value."""
        return logits.softmax(dim=-1) @ self.points

    def projected(self, chances: Tensor, reward: Tensor, discount: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distribution of reward + discount * return, projected onto the fixed points.

        The second result tells where each point moved to, before it was clipped and split between its neighbours.
        """
        moved = torch.addcmul(reward[:, None], discount[:, None], self.points)
        place = ((moved + LARGEST) * ((POINTS - 1) / (2 * LARGEST))).clamp(0, POINTS - 1)
        below = place.floor().clamp(max=POINTS - 2)
        upper, index = chances * (place - below), below.long()
        return torch.zeros_like(chances).scatter_add_(1, index, chances - upper).scatter_add_(
            1, index + 1, upper
        ), moved

    @torch.no_grad()
    def keep_unit_weights(self) -> None:
        """Rescale each hidden unit's weights to length 1. Call this after each gradient step."""
        for layer in (each for each in self.modules() if isinstance(each, _NormalizedLayer)):
            layer.weight.div_(torch.linalg.vector_norm(layer.weight, dim=1, keepdim=True).clamp(min=1e-8))
