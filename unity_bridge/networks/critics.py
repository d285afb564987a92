"""Estimates of the return, one per reward signal."""

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.networks.body import Body
from unity_bridge.networks.layers import linear
from unity_bridge.networks.normalizer import ReturnScale


class ValueCritic(nn.Module):
    """V(s), learned in normalised units whose change leaves its estimates as they were (PopArt; van Hasselt 2016).

    With no `body` it reads the actor's features.
    """

    def __init__(self, body: Body | None, features: int, signals: int) -> None:
        super().__init__()
        self.body = body
        self.head = linear(features, signals, gain=0.1)
        self.scale = ReturnScale(signals)

    def forward(self, features: Tensor) -> Tensor:
        """In normalised units."""
        return self.head(features)

    def values(self, features: Tensor) -> Tensor:
        """0 until it has seen returns: its first guesses would drown small rewards."""
        return (self.head(features) * self.scale.deviation + self.scale.mean) * (self.scale.count > 0)

    @torch.no_grad()
    def rescale(self, returns: np.ndarray) -> None:
        has_learned = self.scale.count > 0
        mean, deviation = self.scale.mean.clone(), self.scale.deviation.clone()
        self.scale.update(returns)
        if has_learned:
            self.head.weight.mul_((deviation / self.scale.deviation)[:, None])
            self.head.bias.copy_(self.scale(self.head.bias * deviation + mean))
