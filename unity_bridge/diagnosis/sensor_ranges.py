"""Tracks the range of the values that a sensor has sent."""

from typing import Any

import numpy as np

from unity_bridge.experience.specs import SensorSpec
from unity_bridge.experience.tables import as_floats
from unity_bridge.experience.transitions import Transitions

LARGE, HUGE = 10.0, 50.0
MOST_VALUES_LISTED = 256


class SensorRange:
    """Keeps the lowest and highest of each of a sensor's values, in arrays of the sensor's shape.

    The blank frames with which a stacked sensor begins an episode are left out.
    """

    def __init__(self, index: int, sensor: SensorSpec) -> None:
        self.index, self.sensor = index, sensor
        self.rows, self.changes_in_episodes = 0, False
        self.low, self.high = (np.full(sensor.shape, end, np.float32) for end in (np.inf, -np.inf))
        self.rows_past = dict.fromkeys((LARGE, HUGE), 0)

    def add(self, data: Transitions) -> None:
        """Widen the ranges by a batch's observations, and note large values and changes within an episode."""
        full, sent = data.step >= self.sensor.stacks - 1, data.observations.sensors[self.index]
        if not full.any():
            return
        values = sent[data.obs_index[full]]
        low, high = as_floats(values.min(axis=0)), as_floats(values.max(axis=0))
        self.rows, self.low, self.high = self.rows + len(values), np.minimum(self.low, low), np.maximum(self.high, high)
        if not self.changes_in_episodes:
            # An episode's last observation may have been made after a reset, so it is left out.
            goes_on = data.ending[full] == 0
            self.changes_in_episodes = not np.array_equal(values[goes_on], sent[data.next_obs_index[full][goes_on]])
        if max(-low.min(), high.max()) > LARGE:
            sizes = np.abs(values).reshape(len(values), -1).max(axis=1)
            self.rows_past = {limit: rows + int((sizes > limit).sum()) for limit, rows in self.rows_past.items()}

    @property
    def is_constant(self) -> np.ndarray:
        """A mask of the values that have never changed."""
        return self.low == self.high

    def as_dict(self) -> dict[str, Any]:
        """Return the ranges as `diagnosis.json` stores them. Only a vector sensor lists each value's own range."""
        sensor = self.sensor
        each = np.column_stack([self.low.ravel(), self.high.ravel()])[: MOST_VALUES_LISTED * (sensor.kind == "vector")]
        return {
            "name": sensor.name,
            "shape": list(sensor.shape),
            "kind": sensor.kind,
            "low": float(self.low.min()),
            "high": float(self.high.max()),
            "constant_values": int(self.is_constant.sum()),
            "ranges": each.tolist(),
        }
