"""Double DQN (van Hasselt et al. 2016), with one head per branch (Tavakoli et al. 2018).

A dueling head, prioritised replay and n-step returns are settings. Each continuous action becomes a branch over a
grid of `action_bins` values from -1 to 1. The exported model is greedy.

Departures: Q is learned in scaled units. There is one error, of the mean of the branches' values, where Tavakoli et
al. have one per branch. There each branch must explain the whole target, and the others' choices are noise to it.

With a `temperature`, it explores by a softmax and learns that policy's values, as Expected SARSA does (van Seijen et
al. 2009). In a game it then prefers moves that give a fallible rival the chance to go wrong.

With `both_sides`, each side's target runs to its own next turn, which holds in any game. But the rival explores too,
and its blunders would make careless moves look good. So the advantages of its replies are taken out again, as a control
variate. Where the game is zero-sum and shows everything, the target is the negamax one instead: minus the rival's value
of the very next position. It has the same mean and less noise.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Blueprint, Schedule, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch, Replies
from unity_bridge.common.settings import SettingsConflict, setting, with_default
from unity_bridge.experience import tables
from unity_bridge.experience.turns import ReplySample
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
    temperature: float = setting(0.0, "Of a softmax for the other choices, and for targets; 0 is greedy.", at_least=0)
    weight_decay: float = setting(0.0, "Weights shrink by this times the learning rate.", at_least=0, at_most=1)
    input_decay: float = setting(
        0.0, "The first layer's weights move this times the learning rate toward 0.", at_least=0, at_most=1
    )
    both_sides: bool = setting(False, "With `self_play`: all teams learn at once. It is for turn-based games.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.both_sides and (self.n_step > 1 or not self.temperature):
            raise SettingsConflict("both_sides", "both_sides needs n_step: 1, and a temperature such as 0.15.")

    def epsilon_at(self, progress: float) -> float:
        """Return the chance of a random action, which falls linearly over `exploration_fraction` of the run."""
        fallen = min(progress / self.exploration_fraction, 1.0)
        return self.exploration_initial_eps + (self.exploration_final_eps - self.exploration_initial_eps) * fallen


class Rivalry(nn.Module):
    """Estimates by regression how much of a rival's gain is the mover's loss.

    That share is 1 in a zero-sum game, 0 where the two do not affect each other, and -1 where they win together.
    """

    RATE = 0.01

    moments: Tensor  # These are the covariance of the mover's errors with the rival's advantages, and their variance.

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("moments", torch.zeros(2))

    @torch.no_grad()
    def forward(self, errors: Tensor, advantages: Tensor) -> Tensor:
        """Take in a batch of the mover's errors and the rival's advantages, and return the share."""
        centred = advantages - advantages.mean()
        self.moments.lerp_((torch.stack([errors, centred]) * centred).mean(dim=1), self.RATE)
        return (-self.moments[0] / (self.moments[1] + 1e-12)).clamp(-1, 1)


class DQN(OffPolicyAgent):
    """DQN learns the value of each action. Its actor is the Q network itself."""

    Settings = DQNSettings
    settings: DQNSettings

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        settings = self.settings
        head = functools.partial(
            QHead,
            bins=settings.action_bins,
            dueling=settings.dueling,
            epsilon=settings.epsilon_at(0),
            temperature=settings.temperature,
        )
        self.actor = Actor(blueprint.spec, blueprint.network, head)
        self.optimizer = self.optimizer_for(self.actor)
        self.target = Target(self.actor)
        self.value_scale = ValueScale(self.target.with_source("head"))
        if settings.both_sides and not blueprint.network.memory:  # A reply cannot be judged without its history.
            self.replay_kind, self.rivalry = "turns", Rivalry().to(self.device)

    @torch.no_grad()
    def judged(self, sample: ReplySample, moves: int) -> Replies:
        """Return what the target network makes of the replies to each of this many moves, in the values' unit."""
        head, totals = self.actor.head, torch.zeros(len(Replies._fields), moves, device=self.device)
        assert isinstance(head, QHead)
        if len(sample.move):
            policy = self.target.network(self.actor.observe(sample.observations, self.device))
            value, mirrors = head.soft_value(policy), self.tensor(sample.mirrors).float()
            advantage = head.value(policy, tables.map_arrays(self.tensor, sample.action)) - value
            totals.index_add_(1, self.tensor(sample.move), torch.stack([advantage, mirrors, mirrors * value]))
        return Replies(*totals)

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
            later = self.target.network(batch.later)
            # Without a temperature, the learning network chooses the next action, and the target network values it.
            is_soft = self.settings.temperature > 0
            value = head.soft_value(later) if is_soft else head.value(later, self.actor(batch.later).mode())
            target = batch.reward / unit + batch.discount * value
        predicted = head.value(self.actor(batch.now), batch.action)
        if (replies := batch.replies) is not None:
            target = target + self.rivalry(target - predicted.detach(), replies.advantage) * replies.advantage
            # The discount is for a whole round, of which the move is half.
            target = torch.where(replies.is_mirrored > 0, -math.sqrt(self.gammas[0]) * replies.value, target)
        loss = (batch.weight * (predicted - target).square()).mean()
        self.optimizer.step(loss, rate)
        self._decay(rate)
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

    @torch.no_grad()
    def _decay(self, rate: Tensor) -> None:
        if self.settings.weight_decay:
            self.optimizer.flat.mul_(1 - rate * self.settings.weight_decay)
        if self.settings.input_decay:  # This L1 penalty lets a unit watch a few cells of a board, and ignore the rest.
            weight, step = next(self.actor.body.parameters()), rate * self.settings.input_decay
            weight.sub_(weight.clamp(-step, step))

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
