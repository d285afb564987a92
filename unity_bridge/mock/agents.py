"""Unity's Agent class, for all agents of one behaviour at once. Scenes subclass it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.mock.world import World

_NOBODY = np.zeros(0, int)


class Sensor(NamedTuple):
    """The description of one sensor. List a behaviour's sensors in the order of their names, as Unity does."""

    name: str
    shape: tuple[int, ...]
    stacks: int = 1  # `shape` describes one frame of the stack.
    goal: bool = False
    png: bool = False  # If true, `observe` returns a PNG file for each agent.
    grid: bool = False  # If true, `observe` returns values from 0 to 1, which are sent as a GridSensor's PNGs.


def vector(size: int) -> Sensor:
    """Return a vector sensor of this size, under the name that Unity gives it."""
    return Sensor(f"VectorSensor_size{size}", (size,))


def stacked(sensor: Sensor, stacks: int) -> Sensor:
    """Return this sensor with that many frames stacked, under the name that Unity gives it."""
    return sensor._replace(name=f"StackingSensor_size{stacks}_{sensor.name}", stacks=stacks) if stacks > 1 else sensor


class Entries(NamedTuple):
    """The observations and rewards of some agents, queued for the next exchange with the trainer."""

    scalars: list[tuple[int, int, float, float]]  # Each holds an id, a group id, a reward and a group reward.
    observations: list[Any]
    forbidden: np.ndarray | None
    done: bool
    interrupted: bool


class Agents:
    """All agents of one behaviour and team, with their state in arrays that have one row per agent."""

    behavior: str
    sensors: Sequence[Sensor]
    continuous_size = 0
    branches: tuple[int, ...] = ()
    max_step = 0  # An episode is interrupted after this many ticks. 0 means no limit.
    period = 1  # This is the number of ticks per decision.

    def __init__(self, world: World, count: int, team: int = 0) -> None:
        self.world, self.random, self.count, self.team = world, world.random, count, team
        self.all = np.arange(count)
        self.enabled = self.all
        self.ids = world.new_ids(count)
        self.group = np.zeros(count, int)
        self.reward, self.group_reward = np.zeros(count), np.zeros(count)
        self.continuous = np.zeros((count, self.continuous_size))
        self.discrete = np.zeros((count, len(self.branches)), int)
        self._began = np.zeros(count, int)  # This holds the tick at which each episode began.
        self._earliest_overdue = 0
        self.queue: list[Entries] = []
        self._end_reported = np.zeros(count, bool)
        self._stacks = {i: np.zeros((count, s.stacks, *s.shape)) for i, s in enumerate(self.sensors) if s.stacks > 1}
        self.set_up()

    # A scene overrides the following methods. `rows` are indices of agents.

    def set_up(self) -> None:
        """Create the scene's own state, as Unity's `Initialize` does."""

    def begin(self, rows: np.ndarray) -> None:
        """Set up a new episode for these agents, as Unity's `OnEpisodeBegin` does."""
        raise NotImplementedError

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return each sensor's values, with a row for each of these agents."""
        raise NotImplementedError

    def forbidden(self, rows: np.ndarray) -> np.ndarray | None:
        """Return which discrete actions these agents may not take, with all branches side by side, or None."""
        return None

    def deciding(self, academy_step: int) -> np.ndarray:
        """Return the agents that ask for a decision on this tick."""
        return self.enabled if academy_step % self.period == 0 else _NOBODY

    def acting(self, decided: np.ndarray) -> np.ndarray:
        """Return the agents that act on this tick. By default all do, repeating their action between decisions."""
        return self.enabled

    def act(self, rows: np.ndarray) -> None:
        """Apply these agents' actions and give their rewards, as Unity's `OnActionReceived` does."""
        raise NotImplementedError

    def physics(self) -> None:
        """Advance the scene by one tick, after the agents have acted."""

    # A scene calls the following methods.

    @property
    def step_count(self) -> np.ndarray:
        """The number of ticks since each agent's episode began."""
        return self.world.ticks - self._began

    def end(self, rows: np.ndarray, interrupted: bool = False) -> None:
        """End these agents' episodes: queue their last entries, and begin their next episodes at once."""
        if len(rows):
            self.report_end(rows, interrupted)
            self.restart(rows)

    def report_end(self, rows: np.ndarray, interrupted: bool) -> None:
        """Queue the last entry of these agents' episodes, and clear their stacked observations."""
        rows = rows[~self._end_reported[rows]]  # Unity does not report a second end before the next decision.
        if len(rows):
            self._report(rows, None, True, interrupted)
            self._end_reported[rows] = True
            for stack in self._stacks.values():
                stack[rows] = 0

    def disable(self, rows: np.ndarray) -> None:
        """End these agents' episodes, and take them out of the scene."""
        self.report_end(rows, interrupted=False)
        self.enabled = np.setdiff1d(self.enabled, rows)

    def enable(self, rows: np.ndarray) -> None:
        """Put these agents into the scene and begin their episodes. Only this gives an agent a new id."""
        self.ids[rows] = self.world.new_ids(len(rows))
        self.enabled = np.union1d(self.enabled, rows)
        self.restart(rows)

    # The academy calls the following methods.

    def restart(self, rows: np.ndarray) -> None:
        """Begin new episodes for these agents with their actions cleared, without reporting an end."""
        self._began[rows] = self.world.ticks
        self.continuous[rows], self.discrete[rows] = 0, 0
        self.begin(rows)

    def interrupt_overdue(self, acted: np.ndarray) -> None:
        """Interrupt the episodes that have reached `max_step`, among the agents that have just acted."""
        if self.max_step and self.world.ticks >= self._earliest_overdue:
            rows = np.intersect1d(acted, self.enabled)
            self.end(rows[self.step_count[rows] >= self.max_step], interrupted=True)
            self._earliest_overdue = int(self._began.min()) + self.max_step

    def request_decisions(self, rows: np.ndarray) -> None:
        """Queue these agents' observations, rewards and masks, to which the trainer answers with actions."""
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


def end_together(sides: Sequence[Agents], rows: Sequence[np.ndarray] | None = None, interrupted: bool = False) -> None:
    """End a game for all sides, so that each observes its final state before any begins the next game."""
    pairs = list(zip(sides, rows or [side.all for side in sides], strict=True))
    for side, own in pairs:
        side.report_end(own, interrupted)
    for side, own in pairs:
        side.restart(own)
