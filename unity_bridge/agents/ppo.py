"""Proximal policy optimisation (Schulman et al. 2017) with generalised advantage estimation.

Departures from ML-Agents' `ppo`: the ratio is that of the whole action, as in the paper, and not one per
dimension, with a range that widens for many dimensions; value targets are normalised and not clipped; the
gradient's norm is clipped; and an update ends early if it has moved the policy too far (`kl_control.py`).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.base import (
    Blueprint,
    Measurements,
    Schedule,
    Update,
    require_batch_within_buffer,
    scheduled,
)
from unity_bridge.agents.kl_control import KLControl
from unity_bridge.agents.on_policy import OnPolicyAgent, OnPolicySettings
from unity_bridge.agents.rollout import Rollout, RolloutBatch
from unity_bridge.agents.search import SearchSettings
from unity_bridge.agents.smoothness import SmoothnessSettings, change
from unity_bridge.common.settings import setting
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.networks.body import Observed
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.distributions import HybridDistribution
from unity_bridge.networks.padding import mean_of
from unity_bridge.networks.precision import features_of

FEW_ACTIONS = 4  # `epsilon` and `max_kl` apply unchanged up to this many continuous actions.
HARMLESS_LAG = 0.1  # Up to this share of a rollout may come from older weights without a correction.
LARGEST_WEIGHT = 2.0  # The correction is cut off here, so that a few rows cannot outweigh the rest.


@dataclass(frozen=True)
class PPOSettings(SearchSettings, SmoothnessSettings, OnPolicySettings):
    """These settings control PPO's epochs, clipping and limits on the KL divergence."""

    learning_rate_schedule: Literal["linear", "constant", "adaptive"] = setting(  # type: ignore[assignment]
        "linear", "`linear` decays it to 0 at `max_steps`. PPO's `adaptive` moves it to hold `target_kl`."
    )
    batch_size: int = setting(1024, "Decisions per gradient step.", at_least=1)
    num_epoch: int = setting(3, "Passes over the buffer per update.", at_least=1, at_most=1000)
    epsilon: float = setting(0.2, "How far the probability ratio may move from 1; further past 4 actions.", above=0)
    lambd: float = setting(0.95, "GAE's lambda: 0 trusts the critic, 1 the rewards.", at_least=0, at_most=1)
    epsilon_schedule: Schedule | None = setting(None, "`linear` decays to 0.1. Unset, it follows the learning rate's.")
    target_kl: float = setting(0.01, "The KL divergence per update that an `adaptive` rate aims at.", above=0)
    max_kl: float = setting(0.05, "An update ends early past this KL divergence; 0 never does.", at_least=0)

    def __post_init__(self) -> None:
        require_batch_within_buffer(self.batch_size, self.buffer_size)


class PPO(OnPolicyAgent):
    """PPO makes several passes over each rollout, and clips the probability ratio to limit how far it moves."""

    Settings = PPOSettings
    settings: PPOSettings

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        self.kl_control = KLControl(self.device)
        self._progress = 0.0
        # KL adds up over dimensions, and the log ratio's spread grows as its root. One range for all sizes would leave
        # each joint of a humanoid far less freedom to change than ML-Agents gives it.
        self._kl_scale = max(blueprint.spec.actions.continuous / FEW_ACTIONS, 1)

    @property
    def lambd(self) -> float:
        """GAE's lambda, as the config sets it."""
        return self.settings.lambd

    @torch.no_grad()
    def prepare(self, data: Transitions) -> Rollout:
        """Build the rollout. If older weights played much of it, measure the ratio from the present policy.

        A ratio from the older policy would have used up its range before the update began. So the range is centred
        anew, and the advantages are weighted for the difference (decoupled PPO, Hilton et al. 2022).
        """
        rollout = super().prepare(data)
        if (data.policy_version < self.version).mean() <= HARMLESS_LAG:
            return rollout
        targets, batches = rollout.targets, rollout.in_order(self.rows_per_pass(rollout.observations))
        present = torch.cat([self.policy_for(each.observed).log_prob(each.targets.action) for each in batches])
        advantage = targets.advantage * (present - targets.log_prob).exp().clamp(max=LARGEST_WEIGHT)
        return replace(rollout, targets=targets._replace(log_prob=present, advantage=advantage))

    def policy_for(self, observed: Observed) -> HybridDistribution:
        """Return the actor's distribution over actions, in the precision of a gradient step."""
        return self.actor.head(features_of(self.actor.body, observed, self.in_bfloat16), observed.mask)

    def batches(self, rollout: Rollout, random: np.random.Generator) -> Iterator[RolloutBatch]:
        """Yield `num_epoch` passes of minibatches, or fewer if `max_kl` is reached. Then adapt an `adaptive` rate."""
        settings = self.settings
        batches = (
            batch
            for _ in range(settings.num_epoch)
            for batch in rollout.minibatches(settings.batch_size, random, padded=self.may_capture)
        )
        yield from self.kl_control.until(settings.max_kl * self._kl_scale or math.inf, batches)
        if settings.learning_rate_schedule == "adaptive":
            self.kl_control.adapt(settings.learning_rate, settings.target_kl, self._progress)

    def learning_rate_at(self, progress: float) -> float:
        """Return the learning rate under any of the schedules, including `adaptive`."""
        if self.settings.learning_rate_schedule == "adaptive":
            return self.kl_control.rate(self.settings.learning_rate, progress)
        return self.settings.learning_rate_at(progress)

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the learning rate in use and the weight of the entropy bonus."""
        return {**super().gauges(progress), schema.TRAIN_LR: self.learning_rate_at(progress)}

    def update(self, batch: RolloutBatch, progress: float) -> Update:
        """Take one gradient step on the clipped objective, the critic's loss and the entropy bonus."""
        settings, self._progress = self.settings, progress
        if self.search is not None:
            self.search.follow(progress)
        clip = scheduled(settings.epsilon, settings.epsilon_schedule or settings.learning_rate_schedule, progress, 0.1)
        low, high = (max(bound, 0) ** math.sqrt(self._kl_scale) for bound in (1 - clip, 1 + clip))
        return self._step(batch, self.learning_rate_at(progress), settings.beta_at(progress), clip, low, high)

    @captured
    def _step(self, batch: RolloutBatch, rate: Tensor, beta: Tensor, clip: Tensor, low: Tensor, high: Tensor) -> Update:
        targets = batch.targets
        policy, critic_loss = self.evaluate(batch)
        log_ratio = policy.log_prob(targets.action) - targets.log_prob
        ratio = log_ratio.exp()
        gain, clipped = ratio * targets.advantage, ratio.detach().clamp(low, high) * targets.advantage
        # This takes the smaller of the two. `minimum` would need twenty more operations for the same gradient.
        actor_loss = -mean_of(torch.where(gain <= clipped, gain, clipped), targets.weight)
        if (later := targets.later) is not None:
            actor_loss = actor_loss + mean_of(later.price * change(self.actor, policy, later.observed), targets.weight)
        entropy_loss = -beta * policy.entropy(targets.weight)
        self.optimizer.step(actor_loss + 0.5 * critic_loss + entropy_loss, rate)
        with torch.no_grad():
            divergence = mean_of(ratio - 1 - log_ratio, targets.weight)
            self.kl_control.total.add_(divergence)

        return Update(
            lambda: {
                **self.measure_losses(policy, actor_loss, critic_loss, entropy_loss, targets.weight),
                schema.PPO.APPROX_KL: divergence,
                schema.PPO.CLIP_FRACTION: mean_of(((ratio < low) | (ratio > high)).float(), targets.weight),
                schema.TRAIN_CLIP_RANGE: clip,
            }
        )

    def measure_rollout(self, values: np.ndarray, errors: np.ndarray, advantage: np.ndarray) -> Measurements:
        """Return the usual value metrics, and the share of the returns' variance that the critic explains."""
        measured = dict(super().measure_rollout(values, errors, advantage))
        if (variance := (values + errors).var()) > 0:
            measured[schema.PPO.EXPLAINED_VARIANCE] = 1 - errors.var() / variance
        return measured
