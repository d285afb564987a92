"""`Transitions` is the one table of experience, used for rollouts, replay, sequences and teams."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.steps import Actions, Observations


class Groups(NamedTuple):
    """These columns of `Transitions` describe the Unity agent group of each row."""

    # The id is unique over players and resets. 0 means no group. -1 means some group, as the host loop knows no more.
    id: np.ndarray
    tick: np.ndarray  # Teammates that decided together have the same tick.
    reward: np.ndarray
    episode_return: np.ndarray  # This is the group's reward so far in this agent's episode.
    next_tick: np.ndarray  # This is the tick on which the outcome arrived.
    member_index: np.ndarray  # This is the agent's place among the teammates that decided with it.
    size: np.ndarray  # This counts those teammates, including the agent itself.

    @classmethod
    def none(cls, rows: int) -> "Groups":
        """Return the columns for `rows` agents that are in no group."""
        zeros = np.zeros(rows, np.int64)
        return cls(zeros, zeros, np.zeros(rows, np.float32), np.zeros(rows), zeros, zeros, zeros + 1)


class Transitions(NamedTuple):
    """This table has one row for each decision of an agent, with its outcome.

    Rows are in the order in which their outcomes arrived. They keep their meaning when split up or sent elsewhere.
    """

    episode_id: np.ndarray  # It names one episode of one agent. Episodes are numbered as they begin.
    step: np.ndarray  # This is the position in the episode. The next decision is (episode_id, step + 1).
    observations: Observations  # Each is stored once, so they are indexed and not aligned with the rows.
    obs_index: np.ndarray  # This indexes what the agent saw.
    next_obs_index: np.ndarray  # This indexes what it saw next, which at an ending is its real last observation.
    action: Actions
    log_prob: np.ndarray
    reward: np.ndarray
    episode_return: np.ndarray  # This is the episode's reward so far, including this row's.
    ending: np.ndarray
    policy_version: np.ndarray  # This counts the updates that the acting policy had received.
    role: np.ndarray
    group: Groups
    signal_rewards: np.ndarray | None = None  # It is [rows, signals], and is set only if some rewards are learned.
    is_stale: np.ndarray | None = None  # It is True if the episode began under other environment parameters.
    agent: np.ndarray | None = None  # This id lasts over episodes, and tells the player. Only the direct loop has it.

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.episode_id)

    @property
    def scene_reward(self) -> np.ndarray:
        """The agent's own reward plus its group's. An agent that learns alone maximises this, as in ML-Agents."""
        return self.reward + self.group.reward

    @property
    def total_return(self) -> np.ndarray:
        """The episode's reward so far, including the group's reward."""
        return self.episode_return + self.group.episode_return

    @property
    def ends_in_lesson(self) -> np.ndarray:
        """A mask of the rows that end an episode which was played wholly in the current lesson."""
        return self.ending != 0 if self.is_stale is None else (self.ending != 0) & ~self.is_stale

    @property
    def rewards(self) -> np.ndarray:
        """The reward of each signal, [rows, signals]."""
        return self.scene_reward[:, None] if self.signal_rewards is None else self.signal_rewards

    def rows(self, index: Any) -> "Transitions":
        """Return the rows that `index` selects. They share this table's observations."""
        return tables.take(self._without_observations(), index)._replace(observations=self.observations)

    def compacted(self) -> "Transitions":
        """Return the same rows without the observations that none of them refers to."""
        used, index = np.unique(np.concatenate([self.obs_index, self.next_obs_index]), return_inverse=True)
        return self._replace(
            observations=tables.take(self.observations, used),
            obs_index=index[: self.size],
            next_obs_index=index[self.size :],
        )

    def in_episode_order(self) -> "Transitions":
        """Return the rows sorted by episode, and within an episode by step."""
        return self.rows(np.lexsort((self.step, self.episode_id)))

    def followed(self) -> np.ndarray:
        """Return a mask of the rows that are directly followed by the same episode's next decision."""
        return np.append((self.episode_id[1:] == self.episode_id[:-1]) & (self.step[1:] == self.step[:-1] + 1), False)

    def _without_observations(self) -> "Transitions":
        return self._replace(observations=None)  # type: ignore[arg-type]


def join(chunks: Sequence[Transitions]) -> Transitions:
    """Concatenate tables of transitions, and adjust their indices of observations to match."""
    shifted, offset = [], 0
    for chunk in chunks:
        shifted.append(chunk._replace(obs_index=chunk.obs_index + offset, next_obs_index=chunk.next_obs_index + offset))
        offset += len(chunk.observations.mask)
    return tables.concatenate(shifted)
