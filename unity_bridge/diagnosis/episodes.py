"""Gathers statistics of a run's first episodes, and the reward of the untrained policy."""

import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.diagnosis.noise import MOST_WILD, widened
from unity_bridge.experience.steps import TERMINATED
from unity_bridge.experience.transitions import Transitions

MOST_EPISODES = 2000
FEWEST_FOR_BASELINE, MOST_FOR_BASELINE, UNTRAINED_DECISIONS = 10, 1000, 1000


class Episode(NamedTuple):
    """Describes one finished episode. `terminated` is False if it was interrupted, such as by Max Step."""

    length: int
    reward: float  # This includes the group's reward.
    last_reward: float
    terminated: bool


class Baseline(NamedTuple):
    """Summarises the rewards of the episodes that began before anything was learned."""

    mean: float
    deviation: float
    episodes: int
    rewards: Sequence[float] = ()  # These are the single episodes'. Records of format 1 lack them.

    @classmethod
    def of(cls, rewards: Sequence[float]) -> "Baseline":
        """Summarise the rewards of at least one episode. A few wild ones, such as a jackpot, are clipped first."""
        ordered, wild = np.sort(rewards), min(len(rewards) // 5, MOST_WILD)
        usual = ordered.clip(*widened(ordered[wild], ordered[-1 - wild]))
        return cls(float(usual.mean()), float(usual.std()), len(rewards), list(rewards))


class EpisodeStats:
    """Keeps a run's first episodes, and counts its decisions.

    It is given every batch, so it stops following episodes once it has enough of them.
    """

    def __init__(self) -> None:
        self.first: list[Episode] = []
        self.decisions = self.begun = self.longest = 0
        self.has_reward = self.has_positive_reward = False
        self.team_size = 1
        self._untrained: set[int] = set()
        self._untrained_rewards: list[float] = []
        self._takes_baseline = True

    def add(self, data: Transitions) -> None:
        """Count a batch's decisions, and note the episodes that begin or end in it."""
        self.has_reward = self.has_reward or bool(data.reward.any() or data.group.reward.any())
        self.has_positive_reward = self.has_positive_reward or bool((data.scene_reward > 0).any())
        self.longest = max(self.longest, int(data.step.max()) + 1)
        if len(self.first) < MOST_EPISODES or self._untrained:
            self.team_size = max(self.team_size, int(data.group.size.max()))
            self._add_beginnings(data)
            self._add_endings(data)
        self.decisions += data.size

    def _add_beginnings(self, data: Transitions) -> None:
        # The baseline's episodes are chosen as they begin, because those that end first are the short ones.
        for row in np.flatnonzero(data.step == 0).tolist():
            is_early = data.policy_version[row] == 0 or self.decisions + row < UNTRAINED_DECISIONS
            self._takes_baseline &= self.begun < (MOST_FOR_BASELINE if is_early else FEWEST_FOR_BASELINE)
            if self._takes_baseline:
                self._untrained.add(int(data.episode_id[row]))
            self.begun += 1

    def _add_endings(self, data: Transitions) -> None:
        if not len(rows := np.flatnonzero(data.ending)):
            return
        rewards = data.total_return[rows]
        columns = (data.step[rows] + 1, rewards, data.scene_reward[rows], data.ending[rows] == TERMINATED)
        ended = list(map(Episode, *(column.tolist() for column in columns)))
        for episode_id, episode in zip(data.episode_id[rows].tolist(), ended, strict=True):
            if episode_id in self._untrained:
                self._untrained.remove(episode_id)
                self._untrained_rewards.append(episode.reward)
        self.first += ended[: MOST_EPISODES - len(self.first)]
        # The remaining episodes were cut off by a reset, and will never end.
        if len(self.first) == MOST_EPISODES and self.begun > 10 * MOST_EPISODES:
            self._untrained.clear()

    @property
    def has_explored(self) -> bool:
        """True once each agent has acted for long enough to have met the scene, however many agents there are."""
        agents = max(self.begun - len(self.first), 1)
        return self.decisions >= 200 * agents or len(self.first) >= min(3 * agents, MOST_EPISODES)

    @property
    def mean_length(self) -> float:
        """The mean length of the first episodes, or the longest so far if none has ended."""
        return statistics.fmean(each.length for each in self.first) if self.first else self.longest

    @property
    def baseline(self) -> Baseline | None:
        """The untrained policy's reward, or None until two of its episodes have ended."""
        return Baseline.of(self._untrained_rewards) if len(self._untrained_rewards) > 1 else None
