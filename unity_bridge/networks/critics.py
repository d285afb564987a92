"""The state-value critic of the on-policy trainers, with one estimate per reward signal."""

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.networks.body import Body
from unity_bridge.networks.layers import linear
from unity_bridge.networks.normalizer import ReturnScale


class ValueCritic(nn.Module):
    """Learns V(s) in normalised units, which can change without changing its estimates (PopArt; van Hasselt 2016).

    If `body` is None, it reads the actor's features.
    """

    def __init__(self, body: Body | None, features: int, signals: int) -> None:
        super().__init__()
        self.body = body
        self.head = linear(features, signals, gain=0.1)
        self.scale = ReturnScale(signals)

    def forward(self, features: Tensor) -> Tensor:
        """Return the values in normalised units, as [rows, signals]."""
        return self.head(features)

    def values(self, features: Tensor) -> Tensor:
        """Return the values in units of reward, or 0 before any return, since first guesses drown small rewards."""
        return (self.head(features) * self.scale.deviation + self.scale.mean) * (self.scale.count > 0)

    @torch.no_grad()
    def rescale(self, returns: np.ndarray) -> None:
        """Update the scale from new returns, and adjust the last layer so that its estimates stay the same."""
        has_learned = self.scale.count > 0
        mean, deviation = self.scale.mean.clone(), self.scale.deviation.clone()
        self.scale.update(returns)
        if has_learned:
            self.head.weight.mul_((deviation / self.scale.deviation)[:, None])
            self.head.bias.copy_(self.scale(self.head.bias * deviation + mean))
