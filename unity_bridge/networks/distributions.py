"""Distributions over actions: continuous, discrete branches, or both."""

import math
from typing import Protocol

import torch
from torch import Tensor

from unity_bridge.experience.steps import Actions
from unity_bridge.networks.layers import join, parts_of

FORBIDDEN = -1e8  # finite, so that Unity's trial run on an all-zero mask gives no NaN
HALF_LOG_TAU = 0.5 * math.log(math.tau)


class ActionDistribution(Protocol):
    """What an actor needs of a head's output."""

    def sample(self) -> Actions: ...

    def mode(self) -> Actions: ...

    def log_prob(self, actions: Actions) -> Tensor: ...


class Branches:
    """One categorical choice per branch, among the allowed actions."""

    def __init__(self, logits: Tensor, mask: Tensor, sizes: tuple[int, ...]) -> None:
        masked = logits * mask + (1 - mask) * FORBIDDEN
        self.logits = parts_of(masked, sizes)

    def sample(self) -> Tensor:
        return join([torch.multinomial(logits.softmax(dim=1), 1) for logits in self.logits])

    def mode(self) -> Tensor:
        return join([logits.argmax(dim=1, keepdim=True) for logits in self.logits])

    def log_probs(self) -> list[Tensor]:
        return [logits.log_softmax(dim=1) for logits in self.logits]

    def log_prob(self, chosen: Tensor) -> Tensor:
        return join([each.gather(1, chosen[:, i : i + 1]) for i, each in enumerate(self.log_probs())]).sum(dim=1)

    def entropies(self) -> Tensor:
        """[rows, branches]"""
        return join([-(each.exp() * each).sum(dim=1, keepdim=True) for each in self.log_probs()])


class Gaussian:
    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self) -> Tensor:
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def log_prob(self, values: Tensor) -> Tensor:
        deviations = (values - self.mean) / self.log_std.exp()
        return -(0.5 * deviations.square() + (self.log_std + HALF_LOG_TAU)).sum(dim=1)


class SquashedGaussian(Gaussian):
    """Its values pass through tanh on their way to Unity, and `log_prob` is the density after that."""

    def log_prob(self, values: Tensor) -> Tensor:
        # log(1 - tanh(u)^2), in a form that stays finite
        stretch = 2 * (math.log(2) - values - torch.nn.functional.softplus(-2 * values))
        return super().log_prob(values) - stretch.sum(dim=1)


class Certain:
    """A policy with no chance in it. Its head does the exploring."""

    def __init__(self, actions: Actions) -> None:
        self.actions = actions

    def sample(self) -> Actions:
        return self.actions

    def mode(self) -> Actions:
        return self.actions

    def log_prob(self, actions: Actions) -> Tensor:
        return actions.continuous.sum(dim=1) * 0


class Squashed(Certain):
    """Continuous actions that are the tanh of `unsquashed`."""

    def __init__(self, unsquashed: Tensor) -> None:
        super().__init__(Actions(unsquashed.tanh(), unsquashed.detach()[:, :0].long()))
        self._unsquashed = unsquashed

    def unsaturated(self, loss: Tensor, clips_rows: bool = False) -> Tensor:
        """A loss with the same slope, except that tanh does not flatten it where it leads away from a bound.

        Otherwise an actor that a young critic drove to a bound would never come back (Hausknecht and Stone 2016).
        With `clips_rows`, no row's slope is longer than their mean length.
        """
        squashed = self.actions.continuous
        (slope,) = torch.autograd.grad(loss, squashed)
        if clips_rows:
            length = torch.linalg.vector_norm(slope, dim=1, keepdim=True)
            slope = slope * (length.mean() / (length + 1e-20)).clamp(max=1)
        return (slope * torch.where(slope * squashed > 0, self._unsquashed, squashed)).sum()


class HybridDistribution:
    """Independent Gaussian and categorical parts, either of which may be absent."""

    def __init__(self, features: Tensor, gaussian: Gaussian | None, branches: Branches | None) -> None:
        self.gaussian, self.branches = gaussian, branches
        self._features = features

    def _actions(self, continuous: Tensor | None, discrete: Tensor | None) -> Actions:
        nothing = self._features.detach()[:, :0]
        return Actions(nothing if continuous is None else continuous, nothing.long() if discrete is None else discrete)

    def sample(self) -> Actions:
        gaussian, branches = self.gaussian, self.branches
        return self._actions(gaussian.sample() if gaussian else None, branches.sample() if branches else None)

    def mode(self) -> Actions:
        gaussian, branches = self.gaussian, self.branches
        return self._actions(gaussian.mean if gaussian else None, branches.mode() if branches else None)

    def log_prob(self, actions: Actions) -> Tensor:
        parts = [self.gaussian.log_prob(actions.continuous)] if self.gaussian else []
        parts += [self.branches.log_prob(actions.discrete)] if self.branches else []
        return sum(parts[1:], parts[0])

    def entropy(self) -> Tensor:
        """The mean as ML-Agents counts it, so that `beta` carries over: continuous averaged, branches summed."""
        parts = [self.gaussian.log_std.mean() + (0.5 + HALF_LOG_TAU)] if self.gaussian else []
        parts += [self.branches.entropies().sum(dim=1).mean()] if self.branches else []
        return sum(parts[1:], parts[0])
