"""Gymnasium and PettingZoo environments as pools, in this process."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium

from unity_bridge.common.errors import SceneError
from unity_bridge.envs.gym_spaces import GymSpaces
from unity_bridge.envs.pettingzoo_pools import ParallelPool, TurnBasedPool
from unity_bridge.envs.python_pool import Entries, Entry, PythonPool, copied, ending_of


class GymnasiumPool(PythonPool):
    """An EnvPool of Gymnasium environments, each with one agent of the same behaviour."""

    def __init__(self, envs: dict[int, gymnasium.Env], seed: int, behavior: str | None) -> None:
        first = next(iter(envs.values()))
        self._name = behavior or (first.spec.name if first.spec else type(first.unwrapped).__name__)
        super().__init__(envs, {self._name: GymSpaces(first.observation_space, first.action_space)}, seed, ())

    def _begin(self, number: int, seed: int | None) -> Entries:
        seen, info = self._envs[number].reset(seed=seed)
        return {self._name: [Entry(0, seen, info=info)]}

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> Entries:
        seen, reward, terminated, truncated, info = self._envs[number].step(actions[self._name][0])
        entry = Entry(0, seen, float(reward), ending_of(terminated, truncated), info or {})
        if not entry.ending:
            return {self._name: [entry]}
        return {self._name: [copied(entry), *self._begin(number, None)[self._name]]}


def open_in_process(
    make: Callable[[], Any], numbers: Sequence[int], seed: int, behavior: str | None, has_rivals: bool = False
) -> PythonPool:
    """Call `make` once for each number, and return the environments as a Gymnasium or a PettingZoo pool.

    `has_rivals` says that PettingZoo's agents play against each other.
    """
    with contextlib.ExitStack() as stack:
        envs = {number: make() for number in numbers}
        first = envs[numbers[0]]
        for env in envs.values() if hasattr(first, "close") else ():
            stack.callback(env.close)
        if len(set(map(id, envs.values()))) < len(envs):
            raise SceneError("The function must make a new environment at each call, but it returned the same one.")
        pool: PythonPool
        if isinstance(first, gymnasium.Env):
            pool = GymnasiumPool(envs, seed, behavior)
        elif hasattr(first, "possible_agents"):
            pool = (TurnBasedPool if hasattr(first, "agent_iter") else ParallelPool)(envs, seed, has_rivals)
        else:
            raise SceneError(
                f"The function returned a {type(first).__name__}. It must make one gymnasium.Env, or a PettingZoo "
                "env() or parallel_env(). For several copies, set num_envs."
            )
        stack.pop_all()
        return pool
