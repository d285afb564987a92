"""Action heads, which turn features into a policy and map its actions to Unity's range."""

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.distributions import (
    ActionDistribution,
    Branches,
    Gaussian,
    HybridDistribution,
    Squashed,
    SquashedGaussian,
)
from unity_bridge.networks.layers import linear

LAST_LAYER_GAIN = 0.01  # The first policy is then nearly the same in every state (Andrychowicz et al. 2021).


class Head(nn.Module):
    """Serves as the base of an actor's last layers. Subclasses define `forward(features, mask)` to return a policy."""

    has_chance = True  # If this is False, the exported model always takes its most likely actions.
    state_size = 0  # Each agent has this many values of exploration state, which start each episode at zero.

    def to_unity(self, actions: Actions) -> Actions:
        """Map the policy's actions to those that Unity receives. By default they are the same."""
        return actions

    def explore(self, policy: ActionDistribution, state: Tensor) -> tuple[Actions, Tensor]:
        """Return the actions to take in training, and the exploration state after them."""
        return policy.sample(), state

    def imitation_loss(self, policy: ActionDistribution, shown: Actions) -> Tensor:
        """Return the loss against demonstrated actions in Unity's range: squared error plus cross-entropy."""
        errors = self.to_unity(policy.sample()).continuous - shown.continuous
        loss = errors.square().sum() / max(errors.numel(), 1)
        if isinstance(policy, HybridDistribution) and policy.branches:
            loss = loss - policy.branches.log_prob(shown.discrete).mean()
        return loss


class GaussianHead(Head):
    """Gives ML-Agents' PPO policy, which has one learned deviation for all states, starting at 1."""

    def __init__(self, features: int, actions: ActionSpec) -> None:
        super().__init__()
        self._sizes = actions.branches
        self.mean = linear(features, actions.continuous, LAST_LAYER_GAIN) if actions.continuous else None
        self.log_std = nn.Parameter(torch.zeros(1, actions.continuous)) if actions.continuous else None
        self.logits = linear(features, actions.mask_size, LAST_LAYER_GAIN) if actions.branches else None

    def forward(self, features: Tensor, mask: Tensor) -> HybridDistribution:
        """Return the distribution over each row's continuous actions and allowed discrete ones."""
        mean, log_std, logits = self.mean, self.log_std, self.logits
        gaussian = None if mean is None or log_std is None else Gaussian(mean(features), log_std)
        branches = None if logits is None else Branches(logits(features), mask, self._sizes)
        return HybridDistribution(features, gaussian, branches)

    def to_unity(self, actions: Actions) -> Actions:
        """Clip the continuous actions to ±3 and divide them by 3, as ML-Agents does."""
        return Actions(actions.continuous.clamp(-3, 3) / 3, actions.discrete)


class SquashedHead(Head):
    """Gives SAC's policy, whose deviation depends on the state and whose actions pass through tanh."""

    def __init__(self, features: int, actions: ActionSpec) -> None:
        super().__init__()
        self._sizes = actions.branches
        self.mean = linear(features, actions.continuous, LAST_LAYER_GAIN) if actions.continuous else None
        self.log_std = linear(features, actions.continuous, LAST_LAYER_GAIN) if actions.continuous else None
        self.logits = linear(features, actions.mask_size, LAST_LAYER_GAIN) if actions.branches else None

    def forward(self, features: Tensor, mask: Tensor) -> HybridDistribution:
        """Return the distribution over each row's actions, with the continuous ones before tanh."""
        mean, log_std, logits = self.mean, self.log_std, self.logits
        gaussian = None
        if mean is not None and log_std is not None:
            gaussian = SquashedGaussian(mean(features), log_std(features).clamp(-10, 2))
        return HybridDistribution(
            features, gaussian, None if logits is None else Branches(logits(features), mask, self._sizes)
        )

    def to_unity(self, actions: Actions) -> Actions:
        """Squash the continuous actions into Unity's range with tanh."""
        return Actions(actions.continuous.tanh(), actions.discrete)


class DeterministicHead(Head):
    """Gives a deterministic policy, the tanh of a linear layer, which explores by adding noise.

    The noise keeps the fraction `persistence` of its value from one decision to the next. With 0 it is Gaussian noise,
    and above 0 it is an Ornstein-Uhlenbeck process whose deviation settles at `noise`.
    """

    has_chance = False

    def __init__(self, features: int, actions: ActionSpec, noise: float, persistence: float) -> None:
        super().__init__()
        self.mean = linear(features, actions.continuous, LAST_LAYER_GAIN)
        self._persistence, self._fresh_deviation = persistence, noise * (1 - persistence**2) ** 0.5
        self.state_size = actions.continuous if persistence else 0

    def forward(self, features: Tensor, mask: Tensor) -> Squashed:
        """Return each row's continuous actions without noise. The mask is not used."""
        return Squashed(self.mean(features))

    def explore(self, policy: ActionDistribution, state: Tensor) -> tuple[Actions, Tensor]:
        """Return the actions with noise added and clipped to ±1, and the noise's state after them."""
        continuous, nothing = policy.mode()
        noise = self._fresh_deviation * torch.randn_like(continuous)
        if self.state_size:
            state = noise = noise + self._persistence * state
        return Actions((continuous + noise).clamp(-1, 1), nothing), state
