"""Single steps, as a learned reward judges them: fresh ones, replayed ones and an expert's alike."""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.steps import TERMINATED, Actions
from unity_bridge.experience.transitions import Transitions


class Moves(NamedTuple):
    now: tuple[np.ndarray, ...]  # raw sensors
    later: tuple[np.ndarray, ...]
    action: Actions
    terminated: np.ndarray


def moves_of(data: Transitions, rows: np.ndarray) -> Moves:
    return Moves(
        tables.take(data.views.sensors, data.view[rows]),
        tables.take(data.views.sensors, data.next_view[rows]),
        tables.take(data.action, rows),
        data.ending[rows] == TERMINATED,
    )
