"""Tests whether each action changes anything, while the policy still acts at random.

The part of an action that the observation does not explain is random, so whatever it predicts, it has caused. An effect
may average out, as driving forward does over all headings. So the test also looks at the size of each change, and at
its product with what was observed.
"""

import math
from typing import NamedTuple

import numpy as np

from unity_bridge.experience.specs import ActionSpec, BehaviorSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.experience.transitions import Transitions

MOST_COLUMNS, MOST_CONTEXTS, MOST_CHOICES = 128, 24, 128
FEWEST_ROWS, DELAY = 2000, 3
FALSE_EFFECTS = 1e-4  # One test finds an effect where there is none with at most this probability.


class Trials(NamedTuple):
    """Holds one row per decision: what the agent saw and did, and what followed. Large sensors are reduced in size."""

    episode_id: np.ndarray
    step: np.ndarray
    seen: np.ndarray
    change: np.ndarray
    reward: np.ndarray
    action: Actions  # The actions are in Unity's range.

    @classmethod
    def of(cls, spec: BehaviorSpec, data: Transitions, action: Actions) -> "Trials":
        """Build the rows from transitions and from their actions as Unity received them."""
        sent = [values for values, sensor in zip(data.observations.sensors, spec.sensors, strict=True) if sensor.size]
        columns = np.concatenate([_few_columns(values) for values in sorted(sent, key=np.size)], axis=1)
        seen = columns[data.obs_index]
        return cls(data.episode_id, data.step, seen, columns[data.next_obs_index] - seen, data.scene_reward, action)


def _few_columns(values: np.ndarray) -> np.ndarray:
    """Reduce a sensor to at most MOST_COLUMNS columns. Neighbouring values are summed, so that each still counts."""
    flat = values.reshape(len(values), -1)
    if flat.shape[1] > MOST_COLUMNS:
        starts = np.linspace(0, flat.shape[1], MOST_COLUMNS, endpoint=False).astype(int)
        flat = np.add.reduceat(flat, starts, axis=1, dtype=np.uint32 if flat.dtype == np.uint8 else None)
    return flat.astype(np.float32) / (255 if values.dtype == np.uint8 else 1)


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Scale each column to mean 0 and deviation 1, and drop the columns that never vary."""
    varying = columns[:, columns.max(axis=0) > columns.min(axis=0)].astype(np.float64)
    return ((varying - varying.mean(axis=0)) / varying.std(axis=0)).astype(np.float32)


def _outcomes(trials: Trials) -> np.ndarray:
    order = np.lexsort((trials.step, trials.episode_id))
    later = np.empty_like(order)
    later[order] = np.roll(order, -DELAY)
    delayed = trials.change[later] * (trials.episode_id[later] == trials.episode_id)[:, None]
    return _standardised(np.column_stack([trials.reward, trials.change, np.abs(trials.change), delayed]))


def _predicts(causes: np.ndarray, outcomes: np.ndarray, squares: np.ndarray) -> bool:
    """Tell whether any cause is significantly correlated with any outcome.

    Each sum of products is divided by its own spread, so that a rare large change cannot fake an effect.
    """
    scores = np.abs(causes.T @ outcomes) / np.sqrt(np.square(causes).T @ squares + 1e-6)
    return scores.size > 0 and bool(scores.max() > math.sqrt(2 * math.log(scores.size / FALSE_EFFECTS)))


def effects(actions: ActionSpec, trials: Trials) -> list[bool | None]:
    """Tell for each continuous action, and then each discrete branch, whether it has an effect.

    The answer is None for an action that was not tried often enough to tell.
    """
    if len(trials.step) < FEWEST_ROWS or actions.continuous + actions.mask_size > MOST_CHOICES:
        return [None] * (actions.continuous + len(actions.branches))
    seen = np.column_stack([np.ones(len(trials.step), np.float32), _standardised(trials.seen)[:, :MOST_COLUMNS]])
    inverse = np.linalg.pinv((seen.T @ seen).astype(np.float64), 1e-5, hermitian=True).astype(np.float32)

    def unexplained(columns: np.ndarray) -> np.ndarray:
        return columns - seen @ (inverse @ (seen.T @ columns))

    outcomes = unexplained(_outcomes(trials))
    outcomes = outcomes[:, outcomes.std(axis=0) > 1e-3]
    squares = np.square(outcomes)

    def has_effect(chance: np.ndarray) -> bool | None:
        if not (chance := chance[:, chance.std(axis=0) > 0.05]).size:
            return None
        in_context = (chance * context[:, None] for context in seen.T[:MOST_CONTEXTS])
        return any(_predicts(each, outcomes, squares) for each in in_context)

    continuous, discrete = unexplained(trials.action.continuous), trials.action.discrete
    causes = list(np.stack([continuous, unexplained(np.abs(continuous))], axis=2).swapaxes(0, 1))
    causes += [unexplained(np.eye(size, dtype=np.float32)[discrete[:, i]]) for i, size in enumerate(actions.branches)]
    return list(map(has_effect, causes))
