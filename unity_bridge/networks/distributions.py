"""Distributions over actions: continuous, discrete branches, or both."""

import math
from typing import Protocol

import torch
from torch import Tensor

from unity_bridge.experience.steps import Actions
from unity_bridge.networks.layers import join, parts_of
from unity_bridge.networks.padding import mean_of

FORBIDDEN = -1e8  # This logit is finite, so that Unity's trial run on an all-zero mask gives no NaN.
HALF_LOG_TAU = 0.5 * math.log(math.tau)


class ActionDistribution(Protocol):
    """Describes the methods that an actor needs from the output of its head."""

    def sample(self) -> Actions:
        """Draw a random action for each row."""

    def mode(self) -> Actions:
        """Return the most likely action for each row."""

    def log_prob(self, actions: Actions) -> Tensor:
        """Return the log-probability of each row's action."""


class Branches:
    """Holds one categorical distribution per discrete branch, over the actions that the mask allows."""

    def __init__(self, logits: Tensor, mask: Tensor, sizes: tuple[int, ...]) -> None:
        masked = logits * mask + (1 - mask) * FORBIDDEN
        self.logits = parts_of(masked, sizes)

    def sample(self) -> Tensor:
        """Draw a choice for each branch, as [rows, branches]."""
        return join([torch.multinomial(logits.softmax(dim=1), 1) for logits in self.logits])

    def mode(self) -> Tensor:
        """Return each branch's most likely choice, as [rows, branches]."""
        return join([logits.argmax(dim=1, keepdim=True) for logits in self.logits])

    def log_probs(self) -> list[Tensor]:
        """Return the log-probabilities of all choices, as one [rows, choices] tensor per branch."""
        return [logits.log_softmax(dim=1) for logits in self.logits]

    def log_prob(self, chosen: Tensor) -> Tensor:
        """Return the log-probability of each row's choices, summed over the branches."""
        return join([each.gather(1, chosen[:, i : i + 1]) for i, each in enumerate(self.log_probs())]).sum(dim=1)

    def entropies(self) -> Tensor:
        """Return each branch's entropy, as [rows, branches]."""
        return join([-(each.exp() * each).sum(dim=1, keepdim=True) for each in self.log_probs()])


class Gaussian:
    """Holds an independent normal distribution for each continuous action."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.mean, self.log_std = mean, log_std

    def sample(self) -> Tensor:
        """Draw values in a way that lets gradients reach the mean and the deviation."""
        return self.mean + self.log_std.exp() * torch.randn_like(self.mean)

    def log_prob(self, values: Tensor) -> Tensor:
        """Return the log-density of each row's values, summed over the actions."""
        deviations = (values - self.mean) / self.log_std.exp()
        return -(0.5 * deviations.square() + (self.log_std + HALF_LOG_TAU)).sum(dim=1)


class SquashedGaussian(Gaussian):
    """Holds a normal distribution whose values pass through tanh on their way to Unity."""

    def log_prob(self, values: Tensor) -> Tensor:
        """Return the log-density of tanh(values), given the values before tanh."""
        # This is log(1 - tanh(u)^2), in a form that stays finite.
        log_jacobian = 2 * (math.log(2) - values - torch.nn.functional.softplus(-2 * values))
        return super().log_prob(values) - log_jacobian.sum(dim=1)


class Certain:
    """Holds the actions of a deterministic policy. Its head adds the exploration."""

    def __init__(self, actions: Actions) -> None:
        self.actions = actions

    def sample(self) -> Actions:
        """Return the policy's only actions, since it has nothing to draw."""
        return self.actions

    def mode(self) -> Actions:
        """Return the policy's only actions."""
        return self.actions

    def log_prob(self, actions: Actions) -> Tensor:
        """Return 0 for each row, whatever its action."""
        return actions.continuous.sum(dim=1) * 0


class Squashed(Certain):
    """Holds deterministic continuous actions, which are the tanh of `unsquashed`."""

    def __init__(self, unsquashed: Tensor) -> None:
        super().__init__(Actions(unsquashed.tanh(), unsquashed.detach()[:, :0].long()))
        self._unsquashed = unsquashed

    def unsaturated(self, loss: Tensor, clips_rows: bool = False) -> Tensor:
        """Return a loss with the same gradient, except that tanh does not flatten it when it leads off a bound.

        Otherwise an actor that a barely trained critic drove to a bound would never come back (Hausknecht and Stone
        2016). With `clips_rows`, each row's gradient is clipped to the mean length of all rows' gradients.
        """
        squashed = self.actions.continuous
        (slope,) = torch.autograd.grad(loss, squashed)
        if clips_rows:
            length = torch.linalg.vector_norm(slope, dim=1, keepdim=True)
            slope = slope * (length.mean() / (length + 1e-20)).clamp(max=1)
        return (slope * torch.where(slope * squashed > 0, self._unsquashed, squashed)).sum()


class HybridDistribution:
    """Combines independent Gaussian and categorical distributions, either of which may be absent."""

    def __init__(self, features: Tensor, gaussian: Gaussian | None, branches: Branches | None) -> None:
        self.gaussian, self.branches = gaussian, branches
        self._features = features

    def _actions(self, continuous: Tensor | None, discrete: Tensor | None) -> Actions:
        nothing = self._features.detach()[:, :0]
        return Actions(nothing if continuous is None else continuous, nothing.long() if discrete is None else discrete)

    def sample(self) -> Actions:
        """Draw the continuous and the discrete actions of each row."""
        gaussian, branches = self.gaussian, self.branches
        return self._actions(gaussian.sample() if gaussian else None, branches.sample() if branches else None)

    def mode(self) -> Actions:
        """Return the Gaussian's mean and each branch's most likely choice."""
        gaussian, branches = self.gaussian, self.branches
        return self._actions(gaussian.mean if gaussian else None, branches.mode() if branches else None)

    def log_prob(self, actions: Actions) -> Tensor:
        """Return the joint log-probability of each row's continuous and discrete actions."""
        parts = [self.gaussian.log_prob(actions.continuous)] if self.gaussian else []
        parts += [self.branches.log_prob(actions.discrete)] if self.branches else []
        return sum(parts[1:], parts[0])

    def entropy(self, weights: Tensor | None = None) -> Tensor:
        """Return the mean entropy, averaged over continuous actions and summed over branches.

        ML-Agents counts it this way, so its values of `beta` carry over. A padded batch gives its rows' `weights`.
        """
        parts = [self.gaussian.log_std.mean() + (0.5 + HALF_LOG_TAU)] if self.gaussian else []
        parts += [mean_of(self.branches.entropies().sum(dim=1), weights)] if self.branches else []
        return sum(parts[1:], parts[0])
