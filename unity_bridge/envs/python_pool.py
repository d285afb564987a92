"""What the pools of Gymnasium and PettingZoo environments share. Each copy stands for one player."""

import copy
import itertools
import time
from collections.abc import Collection, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.envs.gym_spaces import GymSpaces
from unity_bridge.experience.reports import Report, Team
from unity_bridge.experience.specs import split_team
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Actions, Steps, in_player
from unity_bridge.mock.gym_spaces import MASK


class Entry(NamedTuple):
    """What one agent reports: an observation, with the reward since its last one."""

    agent: int
    observation: Any
    reward: float = 0.0
    ending: int = CONTINUES
    info: Mapping[str, Any] = MappingProxyType({})


Entries = Mapping[str, list[Entry]]  # The keys are names as on the wire: a behaviour's, with its team.


def copied(entry: Entry) -> Entry:
    """Return a copy of an episode's last entry, because the reset may write into the same arrays."""
    # No action follows a termination, so only a truncated episode needs its mask.
    info = {MASK: entry.info.get(MASK)} if entry.ending == TRUNCATED else {}
    return entry._replace(observation=copy.deepcopy(entry.observation), info=copy.deepcopy(info))


def ending_of(terminated: bool, truncated: bool) -> int:
    """Return the `ending` column's value for Gymnasium's two flags."""
    return TERMINATED if terminated else TRUNCATED if truncated else CONTINUES


class PythonPool:
    """An EnvPool of Python environments. As in Unity, one report holds an episode's end and the next one's start."""

    renders_no_cameras = False

    def __init__(self, envs: dict[int, Any], spaces: dict[str, GymSpaces], seed: int, groups: Collection[str]) -> None:
        """The agents under each name in `groups` are one group."""
        self.numbers, self.waited_seconds = list(envs), 0.0
        self._envs, self._spaces, self._ticks = envs, spaces, itertools.count(1)
        self._specs = {name: each.spec(split_team(name)[0]) for name, each in spaces.items()}
        for each in {self._specs[name].name: each for name, each in spaces.items()}.values():
            each.warn_of_guesses()
        self._groups = {name: (index + 1) * (name in groups) for index, name in enumerate(spaces)}
        self._ready = [self._report(number, self._begin(number, (seed + number) % 2**31)) for number in envs]

    def _begin(self, number: int, seed: int | None) -> Entries:
        raise NotImplementedError

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> Entries:
        raise NotImplementedError

    def _report(self, number: int, entries: Entries) -> Report:
        teams, tick = [], next(self._ticks)
        for name, rows in entries.items():
            agents, seen, rewards, endings, infos = zip(*rows, strict=True)
            group, count = self._groups[name], len(rows)
            steps = Steps(
                agent=in_player(number, np.array(agents)),
                ending=np.array(endings, np.int8),
                reward=np.array(rewards, np.float32),
                group=np.full(count, group and group | number << 32, np.int64),
                group_reward=np.zeros(count, np.float32),
                tick=np.full(count, tick, np.int64),
                invalid=np.zeros(count, bool),
                observations=self._spaces[name].observations(seen, infos),
            )
            teams.append(Team(name, self._specs[name], steps))
        return Report(number, teams, [])

    def receive(self) -> tuple[list[Report], list[int]]:
        """Return the reports since the last call. No environment is ever lost."""
        reports, self._ready = self._ready, []
        return reports, []

    def send(self, number: int, actions: Mapping[str, Actions]) -> None:
        """Step one environment."""
        own, start = {name: self._spaces[name].actions(each) for name, each in actions.items()}, time.perf_counter()
        entries = self._step(number, own)
        self.waited_seconds += time.perf_counter() - start
        self._ready.append(self._report(number, entries))

    def reset(self, number: int) -> None:
        """Reset one environment."""
        self._ready.append(self._report(number, self._begin(number, None)))

    def set_parameters(self, parameters: bytes) -> None:
        """Do nothing, as these environments have no parameters."""
        assert not parameters, "config/compatibility.py refuses environment parameters for a function's environments"

    def close(self) -> None:
        """Close all environments."""
        for env in self._envs.values():
            env.close()
