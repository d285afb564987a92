"""The scores of a fixed number of episodes."""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience.steps import OPPONENT
from unity_bridge.experience.transitions import Transitions


class Score(NamedTuple):
    reward: float
    length: int
    group_reward: float
    last_reward: float  # its own and its group's; by ML-Agents' convention, its sign tells who won


class FirstEpisodes:
    """Counts the first episodes to begin, and waits for all of them. The first to end would favour short ones.

    Episodes are numbered as they begin, from `first`. An opponent's are passed over.
    """

    def __init__(self, count: int, first: int = 0) -> None:
        self.scores: list[Score] = []
        self._count, self._next = count, first
        self._known: dict[int, Score | None] = {}

    @property
    def done(self) -> bool:
        return len(self.scores) == self._count

    def add(self, data: Transitions) -> None:
        waited_for = data.episode_id >= self._next
        self._known |= dict.fromkeys(data.episode_id[waited_for & (data.role == OPPONENT)].tolist())
        ended = data.rows(waited_for & (data.role != OPPONENT) & (data.ending != 0))
        columns = (ended.episode_return, ended.step + 1, ended.group.episode_return, ended.scene_reward)
        self._known |= zip(ended.episode_id.tolist(), map(Score, *map(np.ndarray.tolist, columns)), strict=True)
        while self._next in self._known and not self.done:
            if score := self._known.pop(self._next):
                self.scores.append(score)
            self._next += 1
