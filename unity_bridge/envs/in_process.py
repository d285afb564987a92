"""Gymnasium and PettingZoo environments as pools, in this process. Each copy stands for one player."""

import contextlib
import copy
import itertools
import re
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.envs.gym_spaces import GymSpaces
from unity_bridge.experience.reports import Report, Team
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Actions, Steps, in_player
from unity_bridge.mock.gym_spaces import MASK


class _Entry(NamedTuple):
    agent: int
    observation: Any
    reward: float = 0.0
    ending: int = CONTINUES
    info: Mapping[str, Any] = MappingProxyType({})


_Entries = Mapping[str, list[_Entry]]  # The keys are behaviours' names.


def _copied(entry: _Entry) -> _Entry:
    """Return a copy of an episode's last entry, because the reset may write into the same arrays."""
    # No action follows a termination, so only a truncated episode needs its mask.
    info = {MASK: entry.info.get(MASK)} if entry.ending == TRUNCATED else {}
    return entry._replace(observation=copy.deepcopy(entry.observation), info=copy.deepcopy(info))


def _ending(terminated: bool, truncated: bool) -> int:
    return TERMINATED if terminated else TRUNCATED if truncated else CONTINUES


class _InProcessPool:
    """An EnvPool of Python environments. As in Unity, one report holds an episode's end and the next one's start."""

    renders_no_cameras = False

    def __init__(self, envs: dict[int, Any], spaces: dict[str, GymSpaces], seed: int, has_groups: bool) -> None:
        self.numbers, self.waited_seconds = list(envs), 0.0
        self._envs, self._spaces, self._ticks = envs, spaces, itertools.count(1)
        self._specs = {name: each.spec(name) for name, each in spaces.items()}
        for each in spaces.values():
            each.warn_of_guesses()
        self._groups = {name: (index + 1) * has_groups for index, name in enumerate(spaces)}
        self._ready = [self._report(number, self._begin(number, (seed + number) % 2**31)) for number in envs]

    def _begin(self, number: int, seed: int | None) -> _Entries:
        raise NotImplementedError

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> _Entries:
        raise NotImplementedError

    def _report(self, number: int, entries: _Entries) -> Report:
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
        reports, self._ready = self._ready, []
        return reports, []

    def send(self, number: int, actions: Mapping[str, Actions]) -> None:
        own, start = {name: self._spaces[name].actions(each) for name, each in actions.items()}, time.perf_counter()
        entries = self._step(number, own)
        self.waited_seconds += time.perf_counter() - start
        self._ready.append(self._report(number, entries))

    def reset(self, number: int) -> None:
        self._ready.append(self._report(number, self._begin(number, None)))

    def set_parameters(self, parameters: bytes) -> None:
        assert not parameters, "config/compatibility.py refuses environment parameters for a function's environments"

    def close(self) -> None:
        for env in self._envs.values():
            env.close()


class GymnasiumPool(_InProcessPool):
    """An EnvPool of Gymnasium environments, each with one agent of the same behaviour."""

    def __init__(self, envs: dict[int, gymnasium.Env], seed: int, behavior: str | None) -> None:
        first = next(iter(envs.values()))
        self._name = behavior or (first.spec.name if first.spec else type(first.unwrapped).__name__)
        super().__init__(envs, {self._name: GymSpaces(first.observation_space, first.action_space)}, seed, False)

    def _begin(self, number: int, seed: int | None) -> _Entries:
        seen, info = self._envs[number].reset(seed=seed)
        return {self._name: [_Entry(0, seen, info=info)]}

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> _Entries:
        seen, reward, terminated, truncated, info = self._envs[number].step(actions[self._name][0])
        entry = _Entry(0, seen, float(reward), _ending(terminated, truncated), info or {})
        if not entry.ending:
            return {self._name: [entry]}
        return {self._name: [_copied(entry), *self._begin(number, None)[self._name]]}


class PettingZooPool(_InProcessPool):
    """An EnvPool of PettingZoo parallel environments.

    Agents whose names differ only by a final number are one behaviour and one group, if their spaces are equal.
    """

    def __init__(self, envs: dict[int, Any], seed: int) -> None:
        first, kinds = next(iter(envs.values())), defaultdict(list)
        for agent in first.possible_agents:
            kinds[re.sub(r"[\s_-]*\d+$", "", str(agent)) or "agent"].append(agent)
        own = {
            each: GymSpaces(first.observation_space(each), first.action_space(each)) for each in first.possible_agents
        }
        self._ids = {agent: index for index, agent in enumerate(first.possible_agents)}
        self._behaviors: dict[Hashable, str] = {}
        for kind, agents in kinds.items():
            are_alike = len({own[agent].as_text() for agent in agents}) == 1
            self._behaviors |= {agent: kind if are_alike else str(agent) for agent in agents}
        self._deciding: dict[int, list[Hashable]] = {}
        super().__init__(envs, {name: own[agent] for agent, name in self._behaviors.items()}, seed, True)

    def _begin(self, number: int, seed: int | None) -> dict[str, list[_Entry]]:
        env, entries = self._envs[number], defaultdict(list)
        if not isinstance(result := env.reset(seed=seed), tuple):
            raise SceneError("reset() must return (observations, infos), as it does since PettingZoo 1.23.")
        if not env.agents:
            raise SceneError("The environment has no agents after reset().")
        self._deciding[number], (seen, infos) = list(env.agents), result
        for agent in env.agents:
            entries[self._behaviors[agent]].append(_Entry(self._ids[agent], seen[agent], info=infos.get(agent, {})))
        return entries

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> _Entries:
        env, acted, entries = self._envs[number], self._deciding[number], defaultdict(list)
        queues = {name: iter(rows) for name, rows in actions.items()}
        seen, rewards, terminated, truncated, infos = env.step({x: next(queues[self._behaviors[x]]) for x in acted})
        endings = {
            x: _ending(terminated.get(x), truncated.get(x) or x not in env.agents) for x in (*acted, *env.agents)
        }
        self._deciding[number] = [agent for agent, ending in endings.items() if not ending]
        for agent, ending in endings.items():
            if agent not in seen:
                raise SceneError(f"step() gave no observation for {agent!r}. An agent's last step needs one too.")
            entry = _Entry(self._ids[agent], seen[agent], float(rewards.get(agent, 0)), ending, infos.get(agent, {}))
            entries[self._behaviors[agent]].append(_copied(entry) if ending else entry)
        for name, first in self._begin(number, None).items() if not self._deciding[number] else ():
            entries[name] += first
        return entries


def open_in_process(make: Callable[[], Any], numbers: Sequence[int], seed: int, behavior: str | None) -> _InProcessPool:
    """Call `make` once for each number, and return the environments as a Gymnasium or a PettingZoo pool."""
    with contextlib.ExitStack() as stack:
        envs = {number: make() for number in numbers}
        first = envs[numbers[0]]
        for env in envs.values() if hasattr(first, "close") else ():
            stack.callback(env.close)
        if len(set(map(id, envs.values()))) < len(envs):
            raise SceneError("The function must make a new environment at each call, but it returned the same one.")
        pool: _InProcessPool
        if isinstance(first, gymnasium.Env):
            pool = GymnasiumPool(envs, seed, behavior)
        elif hasattr(first, "possible_agents") and not hasattr(first, "agent_iter"):
            pool = PettingZooPool(envs, seed)
        else:
            raise SceneError(
                f"The function returned a {type(first).__name__}. It must make one gymnasium.Env, or a PettingZoo "
                "parallel_env(). For several copies, set num_envs."
            )
        stack.pop_all()
        return pool
