"""Single steps, as a learned reward judges them: fresh ones, replayed ones and an expert's alike."""

from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.steps import TERMINATED, Actions
from unity_bridge.experience.transitions import Transitions


class StepBatch(NamedTuple):
    now: tuple[Any, ...]
    later: tuple[Any, ...]
    action: Actions
    terminated: Any


def step_batch_of(data: Transitions, rows: np.ndarray) -> StepBatch:
    return StepBatch(
        tables.take(data.observations.sensors, data.obs_index[rows]),
        tables.take(data.observations.sensors, data.next_obs_index[rows]),
        tables.take(data.action, rows),
        data.ending[rows] == TERMINATED,
    )
