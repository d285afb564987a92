"""The lowest and the highest that each observed value was, in each of a model's test episodes."""

import numpy as np

from unity_bridge.experience.transitions import Transitions

MOST_EPISODES = 200  # Later ones are not logged.
MOST_VALUES = 4096  # Nor is a vector sensor that is larger than this.


class SensorLog:
    """Follows the vector sensors in the first episodes that it is shown."""

    def __init__(self) -> None:
        self._episodes: dict[int, dict[int, np.ndarray]] = {}  # The keys are the sensor, and then the episode.

    def add(self, data: Transitions) -> None:
        """Take in some rows."""
        if not data.size:
            return
        data = data.in_episode_order()
        ids, starts = np.unique(data.episode_id, return_index=True)
        for index, sent in enumerate(data.observations.sensors):
            if sent.ndim != 2 or not 0 < sent.shape[1] <= MOST_VALUES:
                continue
            own, values = self._episodes.setdefault(index, {}), sent[data.obs_index]
            for episode, rows in zip(ids.tolist(), np.split(values, starts[1:]), strict=True):
                if episode in own or len(own) < MOST_EPISODES:
                    rows = np.vstack([rows, own.get(episode, rows[:0])])
                    own[episode] = np.stack([rows.min(axis=0), rows.max(axis=0)])

    def extremes(self, sensor: int) -> np.ndarray | None:
        """Return a sensor's lows and highs as [episodes, 2, values], or None if it was not logged."""
        return np.stack(list(own.values())) if (own := self._episodes.get(sensor)) else None
