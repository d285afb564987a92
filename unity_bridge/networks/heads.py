"""From features to a policy, and from its actions to Unity's."""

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

LAST_LAYER_GAIN = 0.01  # the first policy is the same in every state (Andrychowicz et al. 2021)


class Head(nn.Module):
    """Subclasses give `forward(features, mask) -> ActionDistribution`."""

    has_chance = True  # or else the exported model's samples are its most likely actions
    state_size = 0  # per-agent exploration state, which begins at zero with each episode

    def to_unity(self, actions: Actions) -> Actions:
        return actions

    def explore(self, policy: ActionDistribution, state: Tensor) -> tuple[Actions, Tensor]:
        """The actions taken in training, and the exploration state after them."""
        return policy.sample(), state

    def imitation_loss(self, policy: ActionDistribution, shown: Actions) -> Tensor:
        """How far the policy is from actions in Unity's range: squared error, and cross-entropy for branches."""
        errors = self.to_unity(policy.sample()).continuous - shown.continuous
        loss = errors.square().sum() / max(errors.numel(), 1)
        if isinstance(policy, HybridDistribution) and policy.branches:
            loss = loss - policy.branches.log_prob(shown.discrete).mean()
        return loss


class GaussianHead(Head):
    """ML-Agents' PPO policy: one deviation for all states, 1 at first; actions clipped to ±3 and divided by 3."""

    def __init__(self, features: int, actions: ActionSpec) -> None:
        super().__init__()
        self._sizes = actions.branches
        self.mean = linear(features, actions.continuous, LAST_LAYER_GAIN) if actions.continuous else None
        self.log_std = nn.Parameter(torch.zeros(1, actions.continuous)) if actions.continuous else None
        self.logits = linear(features, actions.mask_size, LAST_LAYER_GAIN) if actions.branches else None

    def forward(self, features: Tensor, mask: Tensor) -> HybridDistribution:
        mean, log_std, logits = self.mean, self.log_std, self.logits
        gaussian = None if mean is None or log_std is None else Gaussian(mean(features), log_std)
        branches = None if logits is None else Branches(logits(features), mask, self._sizes)
        return HybridDistribution(features, gaussian, branches)

    def to_unity(self, actions: Actions) -> Actions:
        return Actions(actions.continuous.clamp(-3, 3) / 3, actions.discrete)


class SquashedHead(Head):
    """SAC's policy: a deviation for each state, and tanh."""

    def __init__(self, features: int, actions: ActionSpec) -> None:
        super().__init__()
        self._sizes = actions.branches
        self.mean = linear(features, actions.continuous, LAST_LAYER_GAIN) if actions.continuous else None
        self.log_std = linear(features, actions.continuous, LAST_LAYER_GAIN) if actions.continuous else None
        self.logits = linear(features, actions.mask_size, LAST_LAYER_GAIN) if actions.branches else None

    def forward(self, features: Tensor, mask: Tensor) -> HybridDistribution:
        mean, log_std, logits = self.mean, self.log_std, self.logits
        gaussian = None
        if mean is not None and log_std is not None:
            gaussian = SquashedGaussian(mean(features), log_std(features).clamp(-10, 2))
        return HybridDistribution(
            features, gaussian, None if logits is None else Branches(logits(features), mask, self._sizes)
        )

    def to_unity(self, actions: Actions) -> Actions:
        return Actions(actions.continuous.tanh(), actions.discrete)


class DeterministicHead(Head):
    """tanh of a linear layer. It explores with noise that keeps `persistence` of itself from one decision to the next:
    none is Gaussian noise, and some is an Ornstein-Uhlenbeck process whose deviation settles at `noise`.
    """

    has_chance = False

    def __init__(self, features: int, actions: ActionSpec, noise: float, persistence: float) -> None:
        super().__init__()
        self.mean = linear(features, actions.continuous, LAST_LAYER_GAIN)
        self._persistence, self._kick = persistence, noise * (1 - persistence**2) ** 0.5
        self.state_size = actions.continuous if persistence else 0

    def forward(self, features: Tensor, mask: Tensor) -> Squashed:
        return Squashed(self.mean(features))

    def explore(self, policy: ActionDistribution, state: Tensor) -> tuple[Actions, Tensor]:
        continuous, nothing = policy.mode()
        noise = self._kick * torch.randn_like(continuous)
        if self.state_size:
            state = noise = noise + self._persistence * state
        return Actions((continuous + noise).clamp(-1, 1), nothing), state
