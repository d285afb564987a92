"""The rollout buffer collects transitions for one on-policy update."""

import numpy as np

from unity_bridge.experience import tables, transitions
from unity_bridge.experience.transitions import Transitions


class _Column:
    """This column keeps one sensor's rows in a growing block. Joining chunks later would need twice the memory.

    Images are kept with their channels last, as a convolution wants them.
    """

    def __init__(self, first: np.ndarray) -> None:
        self._bytes, self._kind, self._shape = bytearray(), first.dtype, first.shape[1:]
        self._rows, self._axes = 0, (0, 2, 3, 1) if first.ndim == 4 else tuple(range(first.ndim))

    def add(self, rows: np.ndarray) -> None:
        if self._kind == np.uint8 and rows.dtype != np.uint8:  # A grid sensor has sent values that do not fit in bytes.
            self._bytes, self._kind = bytearray(tables.as_floats(np.frombuffer(self._bytes, np.uint8))), rows.dtype
        rows = rows if rows.dtype == self._kind else tables.as_floats(rows)
        self._bytes += np.ascontiguousarray(rows.transpose(self._axes)).data
        self._rows += len(rows)

    def array(self) -> np.ndarray:
        shape = np.take([self._rows, *self._shape], self._axes)
        return np.frombuffer(self._bytes, self._kind).reshape(shape).transpose(np.argsort(self._axes))


class RolloutBuffer:
    """This buffer takes transitions in chunks, and returns them as one table."""

    def __init__(self) -> None:
        self._chunks: list[Transitions] = []
        self._sensors: list[_Column] = []

    def add(self, data: Transitions) -> None:
        """Append a chunk of transitions."""
        self._sensors = self._sensors or [_Column(rows) for rows in data.observations.sensors]
        for column, rows in zip(self._sensors, data.observations.sensors, strict=True):
            column.add(rows)
        self._chunks.append(data._replace(observations=data.observations._replace(sensors=())))

    def take(self) -> Transitions:
        """Return all transitions as one table, and empty the buffer."""
        joined, sensors = transitions.join(self._chunks), tuple(column.array() for column in self._sensors)
        self._chunks, self._sensors = [], []
        return joined._replace(observations=joined.observations._replace(sensors=sensors))
