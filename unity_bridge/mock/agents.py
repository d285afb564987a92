"""Unity's Agent class, for all agents of one behaviour at once. Scenes subclass it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.mock.world import World

_NOBODY = np.zeros(0, int)


class Sensor(NamedTuple):
    """List a behaviour's sensors in the order of their names, as Unity does."""

    name: str
    shape: tuple[int, ...]
    stacks: int = 1  # `shape` is that of one frame
    goal: bool = False
    png: bool = False  # `observe` then gives a list of files
    grid: bool = False  # `observe` gives values from 0 to 1, which are sent as a GridSensor's PNGs


def vector(size: int) -> Sensor:
    return Sensor(f"VectorSensor_size{size}", (size,))


class Entries(NamedTuple):
    """Some agents' reports, waiting for the next exchange."""

    scalars: list[tuple[int, int, float, float]]  # id, group, reward, group reward
    observations: list[Any]
    forbidden: np.ndarray | None
    done: bool
    interrupted: bool


class Agents:
    behavior: str
    sensors: Sequence[Sensor]
    continuous_size = 0
    branches: tuple[int, ...] = ()
    max_step = 0  # in ticks; 0 is none
    period = 1  # ticks per decision

    def __init__(self, world: World, count: int, team: int = 0) -> None:
        self.world, self.random, self.count, self.team = world, world.random, count, team
        self.all = np.arange(count)
        self.enabled = self.all
        self.ids = world.new_ids(count)
        self.group = np.zeros(count, int)
        self.reward, self.group_reward = np.zeros(count), np.zeros(count)
        self.continuous = np.zeros((count, self.continuous_size))
        self.discrete = np.zeros((count, len(self.branches)), int)
        self._began = np.zeros(count, int)  # the tick of each episode's start
        self._earliest_overdue = 0
        self.queue: list[Entries] = []
        self._end_reported = np.zeros(count, bool)
        self._stacks = {i: np.zeros((count, s.stacks, *s.shape)) for i, s in enumerate(self.sensors) if s.stacks > 1}
        self.set_up()

    # What a scene defines. `rows` are indices of agents.

    def set_up(self) -> None:
        pass

    def begin(self, rows: np.ndarray) -> None:
        raise NotImplementedError

    def observe(self, rows: np.ndarray) -> list[Any]:
        raise NotImplementedError

    def forbidden(self, rows: np.ndarray) -> np.ndarray | None:
        return None

    def deciding(self, academy_step: int) -> np.ndarray:
        return self.enabled if academy_step % self.period == 0 else _NOBODY

    def acting(self, decided: np.ndarray) -> np.ndarray:
        """By default agents repeat their action between decisions."""
        return self.enabled

    def act(self, rows: np.ndarray) -> None:
        raise NotImplementedError

    def physics(self) -> None:
        pass

    # What a scene calls.

    @property
    def step_count(self) -> np.ndarray:
        return self.world.ticks - self._began

    def end(self, rows: np.ndarray, interrupted: bool = False) -> None:
        """The last entry is queued at once, and the next episode begins at once."""
        if len(rows):
            self.report_end(rows, interrupted)
            self.restart(rows)

    def report_end(self, rows: np.ndarray, interrupted: bool) -> None:
        rows = rows[~self._end_reported[rows]]  # a second end before the next decision goes unreported
        if len(rows):
            self._report(rows, None, True, interrupted)
            self._end_reported[rows] = True
            for stack in self._stacks.values():
                stack[rows] = 0

    def disable(self, rows: np.ndarray) -> None:
        self.report_end(rows, interrupted=False)
        self.enabled = np.setdiff1d(self.enabled, rows)

    def enable(self, rows: np.ndarray) -> None:
        """Only here does an agent get a new id."""
        self.ids[rows] = self.world.new_ids(len(rows))
        self.enabled = np.union1d(self.enabled, rows)
        self.restart(rows)

    # What the academy calls.

    def restart(self, rows: np.ndarray) -> None:
        self._began[rows] = self.world.ticks
        self.continuous[rows], self.discrete[rows] = 0, 0
        self.begin(rows)

    def interrupt_overdue(self, acted: np.ndarray) -> None:
        if self.max_step and self.world.ticks >= self._earliest_overdue:
            rows = np.intersect1d(acted, self.enabled)
            self.end(rows[self.step_count[rows] >= self.max_step], interrupted=True)
            self._earliest_overdue = int(self._began.min()) + self.max_step

    def request_decisions(self, rows: np.ndarray) -> None:
        self._end_reported[rows] = False
        self._report(rows, self.forbidden(rows), done=False, interrupted=False)

    def _report(self, rows: np.ndarray, forbidden: np.ndarray | None, done: bool, interrupted: bool) -> None:
        observations = self.observe(rows)
        for index, stack in self._stacks.items():
            stack[rows] = np.concatenate([stack[rows, 1:], observations[index][:, None]], axis=1)
            observations[index] = stack[rows].reshape(len(rows), -1)
        columns = [column[rows].tolist() for column in (self.ids, self.group, self.reward, self.group_reward)]
        if (scale := self.world.reward_scale) != 1:
            columns[2:] = [[scale * reward for reward in column] for column in columns[2:]]
        self.queue.append(Entries(list(zip(*columns, strict=True)), observations, forbidden, done, interrupted))
        self.reward[rows], self.group_reward[rows] = 0, 0


def end_together(sides: Sequence[Agents], rows: Sequence[np.ndarray] | None = None) -> None:
    """Every side sees the game as it ended, before any begins the next."""
    pairs = list(zip(sides, rows or [side.all for side in sides], strict=True))
    for side, own in pairs:
        side.report_end(own, interrupted=False)
    for side, own in pairs:
        side.restart(own)
