"""This module holds the base class, settings and batch of the algorithms that learn from replay.

Departure from R2D2 (Kapturowski et al. 2019): the burn-in has no loss of its own, but gradients flow back through it.
So a sequence's first decisions can teach the memory to keep a cue, as its last ones can.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import torch
from torch import Tensor

from unity_bridge.agents.base import (
    MAX_BUFFER,
    Agent,
    AgentSettings,
    Measurements,
    Schedule,
    require_batch_within_buffer,
)
from unity_bridge.common.settings import setting, with_default
from unity_bridge.experience import tables
from unity_bridge.experience.replay import ReplaySample
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.networks.body import Observed, Sequences
from unity_bridge.networks.layers import one_hot


@dataclass(frozen=True)
class OffPolicySettings(AgentSettings):
    """All algorithms with replay have these keys under `hyperparameters`. Subclass it to add your own."""

    learning_rate_schedule: Schedule = with_default(AgentSettings, "learning_rate_schedule", "constant")
    max_grad_norm: float = with_default(AgentSettings, "max_grad_norm", 10.0)
    batch_size: int = setting(128, "Decisions per gradient step.", at_least=1, at_most=2**20)
    buffer_size: int = setting(50_000, "Observations that replay holds.", at_least=1, at_most=MAX_BUFFER)
    buffer_init_steps: int = setting(0, "Decisions gathered before the first update.", at_least=0)
    steps_per_update: float = setting(1.0, "Decisions per gradient step, on average.", at_least=0.001)
    tau: float = setting(0.005, "Share of the way that a target network moves at each update.", above=0, at_most=1)
    n_step: int = setting(1, "Rewards summed before the critic's estimate takes over.", at_least=1, at_most=1000)
    save_replay_buffer: bool = setting(False, "Save replay with each checkpoint, and load it on `--resume`.")
    prioritized_replay: bool = setting(False, "Draw decisions by how wrong the critic last was on them.")
    priority_alpha: float = setting(0.6, "How much priorities count; 0 is not at all.", at_least=0, at_most=1)
    priority_beta: float = setting(0.4, "How much of their bias is undone at first.", at_least=0, at_most=1)
    priority_final_beta: float = setting(1.0, "How much of it is undone at `max_steps`.", at_least=0, at_most=1)
    burn_in: int = setting(8, "With `memory`: earlier decisions, which have no loss.", at_least=0, at_most=4096)
    initial_memory: Literal["stored", "zero"] = setting("stored", "With `memory`: the actor's state before a sequence.")

    def __post_init__(self) -> None:
        require_batch_within_buffer(self.batch_size, self.buffer_size)

    def doubts(self) -> dict[str, str]:
        """Return a warning if `buffer_init_steps` gathers more decisions than the buffer holds."""
        doubt = f"buffer_init_steps is more than buffer_size ({self.buffer_size}) holds, so the first steps go unused."
        return {"buffer_init_steps": doubt} if self.buffer_init_steps > self.buffer_size else {}

    def priority_beta_at(self, progress: float) -> float:
        """Return the exponent of the importance weights, which changes linearly over the run."""
        return self.priority_beta + (self.priority_final_beta - self.priority_beta) * min(progress, 1.0)


class Replies(NamedTuple):
    """These columns say, for each replayed move of a turn-based game, how the rival answered it."""

    advantage: Tensor  # Its moves were this much better for it than its usual ones.
    is_mirrored: Tensor  # If this is 1, the move is worth the opposite of `value`.
    value: Tensor  # This is what the position after the move is worth to the rival.


class ReplayBatch(NamedTuple):
    """This batch holds replayed decisions as tensors.

    A row's target is `reward + discount * (the value of later)`, and `weight` scales its loss.
    """

    now: Observed
    later: Observed
    action: Actions  # These are in Unity's range.
    reward: Tensor
    discount: Tensor
    weight: Tensor
    replies: Replies | None = None  # Only a turn-based game has these.


class OffPolicyAgent(Agent):
    """Subclass this to learn from replay. `__init__` sets `self.actor`, and `update` takes a `ReplayBatch`."""

    Settings: ClassVar[type[AgentSettings]] = OffPolicySettings
    # This names the buffer. It holds single decisions, whole team steps or moves with their replies, or it fills half
    # of each batch with the demonstrations in `settings.demo_path`.
    replay_kind: Literal["decisions", "teams", "turns", "demonstrations"] = "decisions"

    def notice(self, data: Transitions) -> None:
        """Update running statistics, such as the observation normaliser, with new experience."""
        self.actor.normalizer.update(data.observations.sensors, data.obs_index)

    def notice_demonstrations(self, expert: Transitions) -> None:
        """Update running statistics with the demonstrations, once, before they are learned from."""
        self.notice(expert)

    def augmented(self, observations: Observations) -> Observations:
        """Return replayed observations as the networks should see them. Override this to augment data."""
        return observations

    @torch.no_grad()
    def prepare(self, data: ReplaySample) -> ReplayBatch:
        """Convert a replay sample to tensors.

        Replay holds raw observations, so the current normaliser is applied here.
        """
        observations = self.actor.observe(self.augmented(data.observations), self.device)
        if data.layout is None:
            rows = len(data.now)
            now, later = tables.take(observations, slice(rows)), tables.take(observations, slice(rows, None))
        else:
            layout = self.tensor(data.layout)
            memory = observations.memory[layout[:, 0]]
            if not memory.shape[1]:
                memory = memory.new_zeros(len(layout), self.blueprint.network.memory_size)
            now, later = (
                Observed(observations.sensors, observations.mask[each.picked_rows()], memory, each)
                for each in (Sequences(layout, self.tensor(pick)) for pick in (data.now, data.later))
            )
        action = self.actor.head.to_unity(tables.map_arrays(self.tensor, data.action))
        reward = self.tensor(data.reward * self.scene_strength)
        return ReplayBatch(now, later, action, reward, self.tensor(data.discount), self.tensor(data.weight))

    def one_hot(self, discrete: Tensor) -> Tensor:
        """Convert indices, [rows, branches], to one-hot columns, [rows, sum of branches]."""
        return one_hot(discrete, self.blueprint.spec.actions.branches)

    def measure_errors(self, batch: ReplayBatch, predicted: Tensor, target: Tensor) -> Measurements:
        """Return metrics of the critic's predictions, targets and TD errors, by tag."""
        errors = target - predicted
        measured = {
            schema.VALUE_MEAN: predicted.mean(),
            schema.VALUE_TD_TARGET: target.mean(),
            schema.VALUE_TD_ERROR_MEAN: errors.mean(),
            schema.VALUE_TD_ERROR_MAX: errors.max(),
            schema.VALUE_TD_ERROR_MIN: errors.min(),
        }
        if self.blueprint.spec.actions.continuous:
            measured[schema.POLICY_ACTION_ABS_MEAN] = batch.action.continuous.abs().mean()
        return measured
