"""The one table of experience, for rollouts, replay, sequences and teams alike."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.steps import Actions, Observations


class Groups(NamedTuple):
    # The id is unique over players and resets. 0 means no group. -1 means some group, as the host loop knows no more.
    id: np.ndarray
    tick: np.ndarray  # teammates that decided together share it
    reward: np.ndarray
    episode_return: np.ndarray  # the group reward of this agent's episode so far
    next_tick: np.ndarray  # of the outcome
    member_index: np.ndarray  # its place among the teammates that decided with it
    size: np.ndarray  # their number, itself included

    @classmethod
    def none(cls, rows: int) -> "Groups":
        zeros = np.zeros(rows, np.int64)
        return cls(zeros, zeros, np.zeros(rows, np.float32), np.zeros(rows), zeros, zeros, zeros + 1)


class Transitions(NamedTuple):
    """One row per agent decision, in the order of their outcomes. Rows keep their meaning when chunked or sent."""

    episode_id: np.ndarray  # one episode of one agent, numbered in the order in which episodes began
    step: np.ndarray  # position in that episode; the next decision is (episode_id, step + 1)
    observations: Observations  # each stored once, so not one per row
    obs_index: np.ndarray  # of what the agent saw
    next_obs_index: np.ndarray  # and of what it saw next: the real last observation when the episode ends
    action: Actions
    log_prob: np.ndarray
    reward: np.ndarray
    episode_return: np.ndarray  # the episode's reward so far, this row's included
    ending: np.ndarray
    policy_version: np.ndarray  # the updates that the acting policy had had
    role: np.ndarray
    group: Groups
    signal_rewards: np.ndarray | None = None  # [rows, signals], where some of them are learned
    is_stale: np.ndarray | None = None  # True where the episode began under other environment parameters.

    @property
    def size(self) -> int:
        return len(self.episode_id)

    @property
    def scene_reward(self) -> np.ndarray:
        """What an agent that learns alone maximises, as in ML-Agents: its own reward and its group's."""
        return self.reward + self.group.reward

    @property
    def total_return(self) -> np.ndarray:
        """The episode's reward so far, with its group's."""
        return self.episode_return + self.group.episode_return

    @property
    def ends_in_lesson(self) -> np.ndarray:
        """For each row, whether it ends an episode that was played wholly in the current lesson."""
        return self.ending != 0 if self.is_stale is None else (self.ending != 0) & ~self.is_stale

    @property
    def rewards(self) -> np.ndarray:
        """[rows, signals]"""
        return self.scene_reward[:, None] if self.signal_rewards is None else self.signal_rewards

    def rows(self, index: Any) -> "Transitions":
        """Some of the rows, over the same observations."""
        return tables.take(self._without_observations(), index)._replace(observations=self.observations)

    def compacted(self) -> "Transitions":
        """Without the observations that no row refers to."""
        used, index = np.unique(np.concatenate([self.obs_index, self.next_obs_index]), return_inverse=True)
        return self._replace(
            observations=tables.take(self.observations, used),
            obs_index=index[: self.size],
            next_obs_index=index[self.size :],
        )

    def in_episode_order(self) -> "Transitions":
        return self.rows(np.lexsort((self.step, self.episode_id)))

    def followed(self) -> np.ndarray:
        """For each row, whether the row after it is the same episode's next decision."""
        return np.append((self.episode_id[1:] == self.episode_id[:-1]) & (self.step[1:] == self.step[:-1] + 1), False)

    def _without_observations(self) -> "Transitions":
        return self._replace(observations=None)  # type: ignore[arg-type]


def join(chunks: Sequence[Transitions]) -> Transitions:
    shifted, offset = [], 0
    for chunk in chunks:
        shifted.append(chunk._replace(obs_index=chunk.obs_index + offset, next_obs_index=chunk.next_obs_index + offset))
        offset += len(chunk.observations.mask)
    return tables.concatenate(shifted)
