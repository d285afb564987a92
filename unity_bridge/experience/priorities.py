"""Prioritised replay uses a sum tree to draw slots in proportion to their weights."""

import numpy as np

FAN_OUT = 32


class SumTree:
    """A sum tree holds a weight per slot, and finds slots by their cumulative weight in logarithmic time.

    Each sum is recomputed from its children, never adjusted, so rounding errors cannot build up.
    """

    def __init__(self, size: int) -> None:
        self._levels: list[np.ndarray] = []  # The leaves come first. Each level is [parents, FAN_OUT].
        while not self._levels or size > 1:
            size = -(-size // FAN_OUT)
            self._levels.append(np.zeros((size, FAN_OUT)))

    @property
    def total(self) -> float:
        """The sum of all weights."""
        return float(self._levels[-1].sum())

    def get(self, slots: np.ndarray) -> np.ndarray:
        """Return the weights of these slots."""
        return self._levels[0].ravel()[slots]

    def set(self, slots: np.ndarray, weights: np.ndarray | float) -> None:
        """Set the weights of these slots. A weight must be finite, and 0 marks an empty slot."""
        for level in self._levels:
            level.ravel()[slots] = weights
            slots = np.unique(slots // FAN_OUT)
            weights = level[slots].sum(axis=1)

    def find(self, masses: np.ndarray) -> np.ndarray:
        """Return the slot at each cumulative weight from 0 to `total`. Rounding never leads to an empty slot."""
        nodes, rows = np.zeros(len(masses), np.int64), np.arange(len(masses))
        for level in reversed(self._levels):
            children = level[nodes]
            ends = np.cumsum(children, axis=1)
            # Held just below the last end, the first end past a mass belongs to a child with some weight.
            masses = np.clip(masses, 0, np.nextafter(ends[:, -1], 0))
            child = (ends <= masses[:, None]).sum(axis=1)
            masses = masses - np.where(child > 0, ends[rows, child - 1], 0)
            nodes = nodes * FAN_OUT + child
        return nodes
