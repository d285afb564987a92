"""Copies of a Gymnasium task, one per agent."""

import contextlib
import io
import logging
import warnings
from typing import Any

import gymnasium
import numpy as np
from PIL import Image

from unity_bridge.mock.agents import Agents
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.gym_spaces import action_mapping, allowed_by, mask_in, sensor_readers
from unity_bridge.mock.world import World


def _png(image: np.ndarray) -> bytes:
    """Encode [channels, height, width] as Unity does: a PNG for each three channels, and grey as three equal ones."""
    padding = ((0, -len(image) % 3), (0, 0), (0, 0))
    file = io.BytesIO()
    for planes in np.pad(image, padding, "edge").reshape(-1, 3, *image.shape[1:]):
        Image.fromarray(planes.transpose(1, 2, 0)).save(file, "PNG", compress_level=1)
    return file.getvalue()


def make_task(task: str) -> gymnasium.Env:
    """Make one copy of a Gymnasium task, without MuJoCo's log file or warnings about old versions."""
    with contextlib.suppress(ImportError):  # Most tasks do not need MuJoCo.
        import mujoco

        # Without a handler, MuJoCo leaves a log file in the working folder.
        mujoco.set_mju_user_warning(logging.getLogger(__name__).debug)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*out of date")  # Published scores use old versions.
        return gymnasium.make(task, disable_env_checker=True)


def require_playable(task: str) -> None:
    """Raise MockError if the task cannot be made, or if Unity has nothing like its spaces.

    Call this before a player starts, because a player's own errors only reach its log.
    """
    try:
        with make_task(task) as env:
            sensor_readers(env.observation_space)
            action_mapping(env.action_space)
    except Exception as error:  # A task's own code may raise anything.
        hint = " `gymnasium.pprint_registry()` lists the ids." * isinstance(error, gymnasium.error.UnregisteredEnv)
        raise MockError(f"The Gymnasium task '{task}' cannot be played: {str(error).rstrip('.')}.{hint}") from error


class GymTask(Agents):
    """Agents that each play their own copy of a Gymnasium task.

    The behaviour is named after the task, without its version. A time limit counts as an interruption.
    """

    def __init__(self, world: World, count: int, task: str) -> None:
        self._envs = [make_task(task) for _ in range(count)]
        first = self._envs[0]
        assert first.spec is not None
        self._readers, self._mapping = sensor_readers(first.observation_space), action_mapping(first.action_space)
        self.behavior, self.sensors = first.spec.name, [reader.sensor for reader in self._readers]
        self.continuous_size, self.branches = self._mapping.continuous_size, self._mapping.branches
        self._seen: list[Any] = [None] * count
        self._infos: list[Any] = [None] * count
        self._has_decided = np.zeros(count, bool)
        self._returns, self._lengths, self._steps = np.zeros(count), np.zeros(count, int), 0
        super().__init__(world, count)

    def begin(self, rows: np.ndarray) -> None:
        """Reset these copies, with seeds drawn from the player's own."""
        for row in rows:
            self._seen[row], self._infos[row] = self._envs[row].reset(seed=int(self.random.integers(2**31)))
        self._has_decided[rows], self._returns[rows], self._lengths[rows] = False, 0, 0

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the copies' latest observations as sensors' values. Images of bytes become PNGs."""
        seen = [self._seen[row] for row in rows]
        return [list(map(_png, read(seen))) if sensor.png else read(seen) for sensor, read, _ in self._readers]

    def forbidden(self, rows: np.ndarray) -> np.ndarray | None:
        """Return the actions that the task's `action_mask` forbids, or None if it gives no mask."""
        masks = [mask_in(self._seen[row], self._infos[row]) for row in rows]
        if not self.branches or all(mask is None for mask in masks):
            return None
        return ~np.array([allowed_by(mask, self._envs[0].action_space) for mask in masks])

    def request_decisions(self, rows: np.ndarray) -> None:
        """Ask for decisions, and note that these agents may now act."""
        self._has_decided[rows] = True
        super().request_decisions(rows)

    def acting(self, decided: np.ndarray) -> np.ndarray:
        """Return only the agents that have had a decision in this episode.

        After a reset Unity's agents act once on zeros, which would be a step that no policy chose.
        """
        return np.flatnonzero(self._has_decided)

    def act(self, rows: np.ndarray) -> None:
        """Step these copies, and log and end the episodes that terminate or are truncated."""
        actions = self._mapping.actions(self.continuous[rows], self.discrete[rows])
        outcomes = [self._envs[row].step(action) for row, action in zip(rows, actions, strict=True)]
        for row, outcome in zip(rows, outcomes, strict=True):
            self._seen[row], self._infos[row] = outcome[0], outcome[4]
        rewards, terminated, truncated = np.array([outcome[1:4] for outcome in outcomes], float).T
        self.reward[rows] += rewards
        self._returns[rows] += rewards
        self._lengths[rows] += 1
        self._steps += len(rows)
        for row in rows[terminated + truncated > 0]:
            length, reward = self._lengths[row], self._returns[row]
            self.world.log(f"Episode: agent {row}, step {self._steps}, length {length}, reward {reward:.8g}")
        self.end(rows[terminated > 0])
        self.end(rows[truncated > terminated], interrupted=True)
