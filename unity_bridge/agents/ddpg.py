"""Deep deterministic policy gradient (Lillicrap et al. 2016).

The three parts of TD3 (Fujimoto et al. 2018) are settings: `twin_critics`, `target_noise` and `policy_delay`.
Departures: the critic has layer normalisation and learns in scaled units; actor and critic share one learning rate;
and the actor's tanh does not flatten a gradient that leads away from a bound.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Blueprint, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.common.errors import SceneError
from unity_bridge.common.settings import setting, with_default
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import ActionCritic, Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.distributions import ActionDistribution
from unity_bridge.networks.heads import DeterministicHead
from unity_bridge.networks.value_scale import ValueScale


@dataclass(frozen=True)
class DDPGSettings(OffPolicySettings):
    """These settings control DDPG's exploration noise and its three TD3 options."""

    steps_per_update: float = with_default(OffPolicySettings, "steps_per_update", 4.0)
    n_step: int = with_default(OffPolicySettings, "n_step", 3)
    noise_type: Literal["gaussian", "ou"] = setting("gaussian", "`ou` is Ornstein-Uhlenbeck noise, which drifts.")
    noise_std: float = setting(0.2, "Deviation of the exploration noise.", at_least=0)
    noise_theta: float = setting(0.15, "Share of `ou` noise that fades per decision.", above=0, at_most=1)
    twin_critics: bool = setting(False, "TD3: targets take the lower of two critics.")
    target_noise: float = setting(0.0, "TD3: deviation of the noise on target actions; 0.2 there.", at_least=0)
    target_noise_clip: float = setting(0.5, "TD3: the bound of that noise.", at_least=0)
    policy_delay: int = setting(1, "TD3: critic steps per actor step; 2 there.", at_least=1)


class DDPG(OffPolicyAgent):
    """DDPG trains a deterministic actor to maximise a Q critic. It takes continuous actions only."""

    Settings = DDPGSettings
    settings: DDPGSettings

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        spec, settings = blueprint.spec, self.settings
        if spec.actions.branches:
            raise SceneError(
                f"Behaviour '{spec.name}' has {spec.actions}, and DDPG takes continuous actions only. "
                "Use bridge_sac, bridge_dqn or bridge_ppo."
            )
        persistence = 1 - settings.noise_theta if settings.noise_type == "ou" else 0.0
        head = functools.partial(DeterministicHead, noise=settings.noise_std, persistence=persistence)
        self.actor = Actor(spec, blueprint.network, head)
        self.critic = ActionCritic(spec, blueprint.network, copies=2 if settings.twin_critics else 1)
        self.actor_optimizer, self.critic_optimizer = self.optimizer_for(self.actor), self.optimizer_for(self.critic)
        self.target_actor, self.target_critic = Target(self.actor), Target(self.critic)
        self.value_scale = ValueScale(self.target_critic.with_source("last"))

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """Take one gradient step on the critic.

        At every `policy_delay`-th call, also move the actor and the targets.
        """
        self.value_scale.follow(batch.reward, batch.discount)
        moves_actor = self.critic_optimizer.announce_step() % self.settings.policy_delay == 0
        return self._step(batch, self.settings.learning_rate_at(progress), moves_actor)

    @captured
    def _step(self, batch: ReplayBatch, rate: Tensor, moves_actor: bool) -> Update:
        settings, no_choices, unit = self.settings, self.one_hot(batch.action.discrete), self.value_scale.unit
        with torch.no_grad():
            action = self.target_actor.network(batch.later).mode().continuous
            if settings.target_noise:
                noise = torch.randn_like(action) * settings.target_noise
                action = (action + noise.clamp(-settings.target_noise_clip, settings.target_noise_clip)).clamp(-1, 1)
            critic = self.target_critic.network
            later = critic(critic.features(batch.later), action, no_choices).amin(dim=0)[:, 0]
            target = batch.reward / unit + batch.discount * later
        features = self.critic.features(batch.now)
        predicted = self.critic(features, batch.action.continuous, no_choices)[..., 0]
        critic_loss = (batch.weight * (predicted - target).square()).mean()
        self.critic_optimizer.step(critic_loss, rate)

        def actor_loss(policy: ActionDistribution) -> Tensor:
            return -self.critic(features.detach(), policy.mode().continuous, no_choices)[0].mean()

        if moves_actor:
            policy = self.actor(batch.now)
            self.actor_optimizer.step(policy.unsaturated(actor_loss(policy)), rate)
            self.target_actor.follow(settings.tau)
            self.target_critic.follow(settings.tau)

        return Update(
            lambda: {
                **self.measure_errors(batch, predicted[0] * unit, target * unit),
                schema.LOSS_VALUE: critic_loss * unit.square(),
                schema.LOSS_POLICY: actor_loss(self.actor(batch.now)) * unit,
                schema.POLICY_ACTION_STD: settings.noise_std,
            },
            priorities=target - predicted[0].detach(),
        )

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the actor and the critic, for histograms."""
        return {"policy": self.actor, "value": self.critic}
