"""Learned rewards score single steps in one form, whether they are fresh, replayed or an expert's."""

from typing import Any, NamedTuple

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.steps import TERMINATED, Actions
from unity_bridge.experience.transitions import Transitions


class StepBatch(NamedTuple):
    """This batch has one row per decision: the sensors before and after it, its action and whether it truly ended.

    It holds raw arrays until `LearnedReward.to_tensors` turns them into normalised tensors.
    """

    now: tuple[Any, ...]
    later: tuple[Any, ...]
    action: Actions
    terminated: Any


def step_batch_of(data: Transitions, rows: np.ndarray) -> StepBatch:
    """Return these rows of the transitions as single steps."""
    return StepBatch(
        tables.take(data.observations.sensors, data.obs_index[rows]),
        tables.take(data.observations.sensors, data.next_obs_index[rows]),
        tables.take(data.action, rows),
        data.ending[rows] == TERMINATED,
    )
