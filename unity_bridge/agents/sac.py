"""Soft actor-critic with learned temperatures (Haarnoja et al. 2018), for branches too (Christodoulou 2019).

The continuous actions share one temperature, and each branch has its own. Departures from ML-Agents' `sac`: there
is no separate V network, as in the paper's second version; the critics have layer normalisation and learn in scaled
units; and the temperatures keep to a range that the rewards set (`temperature.py`).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Blueprint, Measurements, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.agents.smoothness import SmoothnessSettings, replay_penalty
from unity_bridge.agents.temperature import Temperature, target_entropies
from unity_bridge.common.settings import setting
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import ActionCritic, Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Observed
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.distributions import HybridDistribution
from unity_bridge.networks.heads import SquashedHead
from unity_bridge.networks.layers import join
from unity_bridge.networks.value_scale import ValueScale


@dataclass(frozen=True)
class SACSettings(SmoothnessSettings, OffPolicySettings):
    """These settings control SAC's temperature, which weights the entropy bonus."""

    init_entcoef: float = setting(1.0, "The temperature at the start, in the rewards' units.", at_least=0)
    entcoef_floor: float = setting(
        0.05,
        "The lowest temperature, as a share of a decision's mean absolute reward per action.",
        at_least=0,
        at_most=1,
    )
    reward_signal_steps_per_update: float | None = setting(
        None, "Decisions per gradient step of each learned reward. Unset, `steps_per_update`.", above=0
    )


class ActionSample(NamedTuple):
    """This holds the policy for a batch of observations, with one sampled action and the entropies of each row."""

    policy: HybridDistribution
    continuous: Tensor  # This sample is in Unity's range, and gradients flow through it.
    chances: Tensor  # These are the probabilities of each choice of each branch.
    entropies: Tensor  # There is one column for the continuous actions, and one per branch.


class SAC(OffPolicyAgent):
    """SAC trains twin Q critics, and a stochastic actor that maximises Q plus an entropy bonus."""

    Settings: ClassVar[type[SACSettings]] = SACSettings
    settings: SACSettings
    has_quantiles = False

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        spec, settings = blueprint.spec, self.settings
        self.actor = Actor(spec, blueprint.network, SquashedHead)
        self.critic = self.new_critic()
        self.temperature = Temperature(spec.actions, settings.init_entcoef, settings.entcoef_floor, settings.n_step)
        self.actor_optimizer = self.optimizer_for(self.actor, self.temperature)
        self.critic_optimizer = self.optimizer_for(self.critic)
        self.target = Target(self.critic)
        self.value_scale = ValueScale(self.target.with_source("last"))

    def new_critic(self) -> ActionCritic:
        """Build the twin Q critics."""
        return ActionCritic(self.blueprint.spec, self.blueprint.network, copies=2, quantiles=self.has_quantiles)

    def features(self, batch: ReplayBatch) -> Tensor:
        """Return the critics' encoding of the batch's current observations."""
        return self.critic.features(batch.now)

    def targets(self, batch: ReplayBatch, soft_values: Tensor) -> Tensor:
        """Return the critics' targets in scaled units: the reward plus the discounted `soft_values`."""
        return (batch.reward / self.value_scale.unit)[:, None] + batch.discount[:, None] * soft_values

    def draw(self, observed: Observed) -> ActionSample:
        """Run the actor on the observations, and sample its continuous actions."""
        policy = self.actor(observed)
        continuous = chances = observed.mask[:, :0]
        entropies = []
        if policy.gaussian:
            sample = policy.gaussian.sample()
            continuous = sample.tanh()
            entropies.append(-policy.gaussian.log_prob(sample)[:, None])
        if policy.branches:
            chances = join(policy.branches.log_probs()).exp()
            entropies.append(policy.branches.entropies())
        return ActionSample(policy, continuous, chances, join(entropies))

    def later_values(self, batch: ReplayBatch, draw: ActionSample) -> Tensor:
        """Return the lower of the two target critics' values at the next observation, [rows, quantiles]."""
        critic = self.target.network
        return critic(critic.features(batch.later), draw.continuous, draw.chances).amin(dim=0)

    def critic_errors(self, features: Tensor, batch: ReplayBatch, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return each critic's loss and its Q of the replayed action, both [2, rows]."""
        predicted = self.critic(features, batch.action.continuous, self.one_hot(batch.action.discrete))
        return (predicted - target).square()[..., 0], predicted[..., 0]

    def q_value(self, features: Tensor, draw: ActionSample) -> Tensor:
        """Return the lower critic's Q of the sampled action, [rows]. The actor maximises this plus its entropy."""
        return self.critic(features, draw.continuous, draw.chances).amin(dim=0)[:, 0]

    def penalties(self, batch: ReplayBatch, draw: ActionSample) -> tuple[Tensor | float, Measurements]:
        """Return an extra term for the actor's loss, and its parts by tag. SAC has only that of `smoothness`."""
        if not self.settings.smoothness:
            return 0.0, {}
        return replay_penalty(self.settings, self.actor, draw.policy, batch) / self.value_scale.unit, {}

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """Take one gradient step on the actor, the temperatures and the critics, and move the target critics."""
        self.value_scale.follow(batch.reward, batch.discount)
        return self._step(batch, self.settings.learning_rate_at(progress))

    @captured
    def _step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        log_alpha, unit = self.temperature.log_alpha, self.value_scale.unit
        alpha = log_alpha.detach().exp()
        scaled_alpha = alpha / unit
        with torch.no_grad():
            later = self.draw(batch.later)
            soft_values = self.later_values(batch, later) + (later.entropies @ scaled_alpha)[:, None]
            target = self.targets(batch, soft_values)
        features = self.features(batch)

        # As in ML-Agents, the actor and critics each use the other's weights from before this step. So they can run in
        # parallel.
        draw = self.draw(batch.now)
        entropies = draw.entropies.mean(dim=0)
        actor_loss = -self.q_value(features.detach(), draw).mean() - entropies @ scaled_alpha
        excess_entropy = entropies.detach() - target_entropies(self.blueprint.spec.actions, batch.now.mask)
        alpha_loss = log_alpha @ excess_entropy
        penalty, penalty_parts = self.penalties(batch, draw)
        self.actor_optimizer.step(actor_loss + alpha_loss + penalty, rate)
        self.temperature.pull_into_range(alpha, excess_entropy, self.value_scale)

        losses, predicted = self.critic_errors(features, batch, target)
        critic_losses = (losses * batch.weight).mean(dim=1)
        self.critic_optimizer.step(critic_losses.sum(), rate)
        self.target.follow(self.settings.tau)

        def measure() -> Measurements:
            loss_unit = unit if self.has_quantiles else unit.square()
            measured = {
                **self.measure_errors(batch, predicted.mean(dim=0) * unit, target.mean(dim=1) * unit),
                **penalty_parts,
                schema.LOSS_POLICY: actor_loss * unit,
                schema.LOSS_ENTROPY: -entropies @ alpha,
                schema.POLICY_ENTROPY: draw.policy.entropy(),
                schema.SAC.LOSS_Q1: critic_losses[0] * loss_unit,
                schema.SAC.LOSS_Q2: critic_losses[1] * loss_unit,
                schema.SAC.LOSS_ALPHA: alpha_loss,
                schema.SAC.ALPHA_VALUE: alpha[0] if draw.policy.gaussian else alpha.mean(),
                schema.SAC.Q_MEAN: predicted.mean() * unit,
                schema.SAC.LOG_PI_MEAN: -entropies.sum(),
            }
            if draw.policy.gaussian:
                measured[schema.POLICY_ACTION_STD] = draw.policy.gaussian.log_std.exp().mean()
                if draw.policy.branches:
                    measured[schema.POLICY_ALPHA_DISCRETE] = alpha[1:].mean()
            return measured

        return Update(measure, priorities=target.mean(dim=1) - predicted.detach().mean(dim=0))

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the actor and the critics, for histograms."""
        return {"policy": self.actor, "q": self.critic}
