"""Proximal policy optimisation (Schulman et al. 2017) with generalised advantage estimation.

Departures from ML-Agents' `ppo`: the ratio is that of the whole action, as in the paper, and not one per
dimension; value targets are normalised and not clipped; the gradient's norm is clipped.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.base import (
    Measurements,
    Schedule,
    Update,
    require_batch_within_buffer,
    scheduled,
)
from unity_bridge.agents.on_policy import OnPolicyAgent, OnPolicySettings
from unity_bridge.agents.rollout import Batch, Rollout
from unity_bridge.common.settings import setting
from unity_bridge.metrics import schema
from unity_bridge.networks.recording.steps import recorded


@dataclass(frozen=True)
class PPOSettings(OnPolicySettings):
    batch_size: int = setting(1024, "Decisions per gradient step.", at_least=1)
    num_epoch: int = setting(3, "Passes over the buffer per update.", at_least=1, at_most=1000)
    epsilon: float = setting(0.2, "How far the probability ratio may move from 1.", above=0, at_most=1)
    lambd: float = setting(0.95, "GAE's lambda: 0 trusts the critic, 1 the rewards.", at_least=0, at_most=1)
    epsilon_schedule: Schedule | None = setting(None, "`linear` decays to 0.1. Unset, it follows the learning rate's.")

    def __post_init__(self) -> None:
        require_batch_within_buffer(self.batch_size, self.buffer_size)


class PPO(OnPolicyAgent):
    Settings = PPOSettings
    settings: PPOSettings

    @property
    def lambd(self) -> float:
        return self.settings.lambd

    def batches(self, rollout: Rollout, random: np.random.Generator) -> Iterator[Batch]:
        for _ in range(self.settings.num_epoch):
            yield from rollout.minibatches(self.settings.batch_size, random)

    def update(self, batch: Batch, progress: float) -> Update:
        settings = self.settings
        clip = scheduled(settings.epsilon, settings.epsilon_schedule or settings.learning_rate_schedule, progress, 0.1)
        return self._step(batch, settings.learning_rate_at(progress), settings.beta_at(progress), clip)

    @recorded
    def _step(self, batch: Batch, rate: Tensor, beta: Tensor, clip: Tensor) -> Update:
        targets = batch.targets
        policy, critic_loss = self.evaluate(batch)
        log_ratio = policy.log_prob(targets.action) - targets.log_prob
        ratio = log_ratio.exp()
        gain, clipped = ratio * targets.advantage, ratio.detach().clamp(1 - clip, 1 + clip) * targets.advantage
        # The smaller of the two. `minimum` gives the same gradient in twenty more operations.
        actor_loss = -torch.where(gain <= clipped, gain, clipped).mean()
        entropy_loss = -beta * policy.entropy()
        self.optimizer.step(actor_loss + 0.5 * critic_loss + entropy_loss, rate)

        return Update(
            lambda: {
                **self.measure_losses(policy, actor_loss, critic_loss, entropy_loss),
                schema.PPO.APPROX_KL: (ratio - 1 - log_ratio).mean(),
                schema.PPO.CLIP_FRACTION: ((ratio - 1).abs() > clip).float().mean(),
                schema.TRAIN_CLIP_RANGE: clip,
            }
        )

    def measure_rollout(self, values: np.ndarray, errors: np.ndarray, advantage: np.ndarray) -> Measurements:
        measured = dict(super().measure_rollout(values, errors, advantage))
        if (variance := (values + errors).var()) > 0:
            measured[schema.PPO.EXPLAINED_VARIANCE] = 1 - errors.var() / variance
        return measured
