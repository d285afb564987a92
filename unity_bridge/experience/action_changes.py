"""How much each action changes between an agent's decisions, which is what a player sees as jerks."""

import numpy as np

from unity_bridge.experience.steps import Actions
from unity_bridge.experience.transitions import Transitions


class ActionChanges:
    """Averages the size of each continuous action's change, and how often each branch takes another choice."""

    def __init__(self) -> None:
        self._sums, self._pairs = np.zeros(1), 0

    def add(self, data: Transitions, action: Actions | None = None) -> None:
        """Take in the consecutive decisions among these rows. `action` replaces theirs, if those are not Unity's."""
        data = data._replace(action=action or data.action).in_episode_order()
        first, (continuous, discrete) = np.flatnonzero(data.followed()), data.action
        moves = np.abs(continuous[first + 1] - continuous[first]), discrete[first + 1] != discrete[first]
        self._sums, self._pairs = self._sums + np.hstack(moves).sum(axis=0), self._pairs + len(first)

    @property
    def means(self) -> list[float]:
        """The mean change of each continuous action and then of each branch. It is empty if no episode had two."""
        return (self._sums / self._pairs).tolist() if self._pairs else []
