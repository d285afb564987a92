"""Double DQN (van Hasselt et al. 2016), with one head per branch (Tavakoli et al. 2018).

A dueling head, prioritised replay and n-step returns are settings. Each continuous action becomes a branch over a
grid of `action_bins` values from -1 to 1. The exported model is greedy.

Departures: Q is learned in scaled units. There is one error, of the mean of the branches' values, where Tavakoli et
al. have one per branch. There each branch must explain the whole target, and the others' choices are noise to it.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Blueprint, Schedule, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.common.settings import setting, with_default
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.q_head import QHead
from unity_bridge.networks.value_scale import ValueScale


@dataclass(frozen=True)
class DQNSettings(OffPolicySettings):
    """These settings control DQN's target network, action grid and epsilon-greedy exploration."""

    learning_rate: float = with_default(OffPolicySettings, "learning_rate", 1e-3)
    learning_rate_schedule: Schedule = with_default(OffPolicySettings, "learning_rate_schedule", "linear")
    steps_per_update: float = with_default(OffPolicySettings, "steps_per_update", 8.0)
    tau: float = with_default(OffPolicySettings, "tau", 0.02)
    n_step: int = with_default(OffPolicySettings, "n_step", 5)
    prioritized_replay: bool = with_default(OffPolicySettings, "prioritized_replay", True)
    target_update_interval: int = setting(1, "Gradient steps between moves of the target network.", at_least=1)
    dueling: bool = setting(True, "Learn a state's value apart from its actions' advantages.")
    action_bins: int = setting(5, "Values that each continuous action may take.", at_least=2, at_most=1024)
    exploration_initial_eps: float = setting(1.0, "Chance of a random choice at first.", at_least=0, at_most=1)
    exploration_final_eps: float = setting(0.05, "Chance of a random choice in the end.", at_least=0, at_most=1)
    exploration_fraction: float = setting(0.3, "Share of `max_steps` over which that chance falls.", above=0, at_most=1)

    def epsilon_at(self, progress: float) -> float:
        """Return the chance of a random action, which falls linearly over `exploration_fraction` of the run."""
        fallen = min(progress / self.exploration_fraction, 1.0)
        return self.exploration_initial_eps + (self.exploration_final_eps - self.exploration_initial_eps) * fallen


class DQN(OffPolicyAgent):
    """DQN learns the value of each action. Its actor is the Q network itself."""

    Settings = DQNSettings
    settings: DQNSettings

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings = self.settings
        head = functools.partial(
            QHead, bins=settings.action_bins, dueling=settings.dueling, epsilon=settings.epsilon_at(0)
        )
        self.actor = Actor(blueprint.spec, blueprint.network, head)
        self.optimizer = self.optimizer_for(self.actor)
        self.target = Target(self.actor)
        self.value_scale = ValueScale(self.target.with_source("head"))

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """Take one Double DQN step, and move the target network every `target_update_interval` steps."""
        settings = self.settings
        self.value_scale.follow(batch.reward, batch.discount)
        moves_target = self.optimizer.announce_step() % settings.target_update_interval == 0
        return self._step(batch, settings.learning_rate_at(progress), settings.epsilon_at(progress), moves_target)

    @captured
    def _step(self, batch: ReplayBatch, rate: Tensor, epsilon: Tensor, moves_target: bool) -> Update:
        head, unit = self.actor.head, self.value_scale.unit
        assert isinstance(head, QHead)
        with torch.no_grad():
            # The learning network chooses the next action, and the target network says what it is worth.
            best = self.actor(batch.later).mode()
            target = batch.reward / unit + batch.discount * head.value(self.target.network(batch.later), best)
        predicted = head.value(self.actor(batch.now), batch.action)
        loss = (batch.weight * (predicted - target).square()).mean()
        self.optimizer.step(loss, rate)
        if moves_target:
            self.target.follow(self.settings.tau)
        head.epsilon.copy_(epsilon)

        return Update(
            lambda: {
                **self.measure_errors(batch, predicted * unit, target * unit),
                schema.DQN.LOSS_Q: loss * unit.square(),
                schema.DQN.Q_PRED_SA_MEAN: predicted.mean() * unit,
                schema.DQN.Q_TARGET_SA_MEAN: target.mean() * unit,
            },
            priorities=target - predicted.detach(),
        )

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the learning rate, the current epsilon and the number of target updates so far."""
        return {
            **super().gauges(progress),
            schema.DQN.EPSILON: float(self.actor.head.get_buffer("epsilon")),
            schema.DQN.TARGET_UPDATE: self.optimizer.announced // self.settings.target_update_interval,
        }

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the Q network, for histograms."""
        return {"q": self.actor}
