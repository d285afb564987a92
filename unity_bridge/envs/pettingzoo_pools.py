"""PettingZoo's parallel and turn-based environments as pools, with their agents as behaviours and teams."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from unity_bridge.common.errors import SceneError
from unity_bridge.envs.gym_spaces import GymSpaces
from unity_bridge.envs.python_pool import Entries, Entry, PythonPool, copied, ending_of

RIVALS = "player"  # PettingZoo's own games call rivals player_0 and player_1.


def _kind_of(agent: Hashable) -> str:
    return re.sub(r"[\s_-]*\d+$", "", str(agent)) or "agent"


def _teams_of(env: Any, has_rivals: bool) -> dict[Hashable, int]:
    """Return each agent's team. Among rivals each kind is a team, or each agent if they are all of one kind."""
    agents = list(env.possible_agents)
    if (stated := getattr(env, "metadata", {}).get("teams")) is not None:
        if not (isinstance(stated, Mapping) and all(type(stated.get(each)) is int for each in agents)):
            raise SceneError(f"metadata['teams'] must be a dict that gives a whole number to each of {agents}.")
        return dict(stated)
    kinds = list(dict.fromkeys(map(_kind_of, agents)))
    if not has_rivals and kinds != [RIVALS]:
        return dict.fromkeys(agents, 0)
    return {agent: kinds.index(_kind_of(agent)) if len(kinds) > 1 else place for place, agent in enumerate(agents)}


class _PettingZooPool(PythonPool):
    """Agents whose names differ only by a final number are one behaviour, if their spaces are equal."""

    has_groups = True  # A behaviour's agents on one team are then a group.

    def __init__(self, envs: dict[int, Any], seed: int, has_rivals: bool) -> None:
        first = next(iter(envs.values()))
        agents, teams = first.possible_agents, _teams_of(first, has_rivals)
        own = {each: GymSpaces(first.observation_space(each), first.action_space(each)) for each in agents}
        variants = Counter(kind for kind, _ in {(_kind_of(each), own[each].as_text()) for each in agents})
        self._ids = {agent: index for index, agent in enumerate(agents)}
        self._names = {x: f"{_kind_of(x) if variants[_kind_of(x)] == 1 else x}?team={teams[x]}" for x in agents}
        self._deciding: dict[int, list[Hashable]] = {}
        sizes, is_one_team = Counter(self._names.values()), len(set(teams.values())) == 1
        groups = [name for name, size in sizes.items() if self.has_groups and (size > 1 or is_one_team)]
        super().__init__(envs, {name: own[agent] for agent, name in self._names.items()}, seed, groups)


class ParallelPool(_PettingZooPool):
    """An EnvPool of PettingZoo's parallel environments, in which all agents act at once."""

    def _begin(self, number: int, seed: int | None) -> dict[str, list[Entry]]:
        env, entries = self._envs[number], defaultdict(list)
        if not isinstance(result := env.reset(seed=seed), tuple):
            raise SceneError("reset() must return (observations, infos), as it does since PettingZoo 1.23.")
        if not env.agents:
            raise SceneError("The environment has no agents after reset().")
        self._deciding[number], (seen, infos) = list(env.agents), result
        for agent in env.agents:
            entries[self._names[agent]].append(Entry(self._ids[agent], seen[agent], info=infos.get(agent, {})))
        return entries

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> Entries:
        env, acted, entries = self._envs[number], self._deciding[number], defaultdict(list)
        queues = {name: iter(rows) for name, rows in actions.items()}
        seen, rewards, terminated, truncated, infos = env.step({x: next(queues[self._names[x]]) for x in acted})
        endings = {
            x: ending_of(terminated.get(x), truncated.get(x) or x not in env.agents) for x in (*acted, *env.agents)
        }
        self._deciding[number] = [agent for agent, ending in endings.items() if not ending]
        for agent, ending in endings.items():
            if agent not in seen:
                raise SceneError(f"step() gave no observation for {agent!r}. An agent's last step needs one too.")
            entry = Entry(self._ids[agent], seen[agent], float(rewards.get(agent, 0)), ending, infos.get(agent, {}))
            entries[self._names[agent]].append(copied(entry) if ending else entry)
        for name, first in self._begin(number, None).items() if not self._deciding[number] else ():
            entries[name] += first
        return entries


class TurnBasedPool(_PettingZooPool):
    """An EnvPool of PettingZoo's turn-based (AEC) environments. Only the agent whose turn it is asks for a decision."""

    has_groups = False  # Only agents that decide together can be learned as a team.

    def _begin(self, number: int, seed: int | None) -> dict[str, list[Entry]]:
        (env := self._envs[number]).reset(seed=seed)
        entries = self._until_a_turn(env)
        if not env.agents:
            raise SceneError("No agent of the environment has a turn after reset().")
        return entries

    def _step(self, number: int, actions: Mapping[str, Sequence[Any]]) -> Entries:
        env = self._envs[number]
        env.step(actions[self._names[env.agent_selection]][0])
        entries = self._until_a_turn(env)
        for name, first in self._begin(number, None).items() if not env.agents else ():
            entries[name] += first
        return entries

    def _until_a_turn(self, env: Any) -> dict[str, list[Entry]]:
        """Report and remove the agents that have ended, and then report the one to move, if any is left."""
        entries = defaultdict(list)
        while env.agents:
            agent, (seen, reward, terminated, truncated, info) = env.agent_selection, env.last()
            entry = Entry(self._ids[agent], seen, float(reward), ending_of(terminated, truncated), info or {})
            entries[self._names[agent]].append(copied(entry) if entry.ending else entry)
            if not entry.ending:
                break
            env.step(None)
            if agent in env.agents:
                raise SceneError(f"step(None) must remove {agent!r} from agents, as its episode has ended.")
        return entries
