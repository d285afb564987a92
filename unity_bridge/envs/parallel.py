"""A Unity scene behind PettingZoo's parallel API."""

import importlib.util
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from unity_bridge.common.errors import BridgeError
from unity_bridge.envs import unity_spaces
from unity_bridge.envs.agent_slots import AgentSlots
from unity_bridge.envs.layout import joined_sensors, split_actions
from unity_bridge.envs.stepped_scene import SteppedScene
from unity_bridge.experience.steps import TERMINATED, TRUNCATED, idle_actions

# Wrappers test for this class. Nothing else needs PettingZoo, whose version ML-Agents pins, so it is not required.
_ParallelEnv: Any = (
    importlib.import_module("pettingzoo").ParallelEnv if importlib.util.find_spec("pettingzoo") else object
)


class UnityParallelEnv(_ParallelEnv):
    """A Unity scene as a PettingZoo parallel environment, whose agents are named `<behaviour>_<number>`.

    A reward includes the group's. An info has `action_mask`, and `scene_stats` if the agent's player recorded any.
    """

    render_mode = None

    def __init__(self, scene: SteppedScene) -> None:
        self._scene, self.metadata = scene, {"name": "unity_bridge", "render_modes": []}
        self._slots = {f"{name}_{i}": (own, i) for name, own in scene.behaviors.items() for i in range(own.size)}
        self.possible_agents, self.agents = list(self._slots), list[str]()
        specs = {agent: own.spec for agent, (own, _) in self._slots.items()}
        self.observation_spaces = {agent: unity_spaces.observation_space(spec) for agent, spec in specs.items()}
        self.action_spaces = {agent: unity_spaces.action_space(spec.actions) for agent, spec in specs.items()}

    def observation_space(self, agent: str) -> spaces.Space:
        """Return this agent's observation space."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """Return this agent's action space."""
        return self.action_spaces[agent]

    @property
    def num_agents(self) -> int:
        """The number of agents that are still in their episodes."""
        return len(self.agents)

    @property
    def max_num_agents(self) -> int:
        """The number of agents at the start of an episode."""
        return len(self.possible_agents)

    @property
    def unwrapped(self) -> "UnityParallelEnv":
        """This environment itself, which wraps no other."""
        return self

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[dict, dict]:
        """Begin new episodes for all agents, and return their observations and infos. `options` is ignored."""
        self._scene.reset(seed)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    def step(self, actions: Mapping[str, Any]) -> tuple[dict, dict, dict, dict, dict]:
        """Apply an action for each agent in `agents`, and advance to their next decision.

        Return the observations, rewards, terminations, truncations and infos, each by agent.
        """
        if not self.agents:
            if not actions:  # SuperSuit's black_death takes one such step before it resets.
                return {}, {}, {}, {}, {}
            raise BridgeError("No agent is in an episode. Call reset().")
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise BridgeError(f"Every agent in `agents` needs an action, and {', '.join(missing[:5])} got none.")
        chosen = {name: idle_actions(own.spec.actions, own.mask) for name, own in self._scene.behaviors.items()}
        acting = {agent: self._slots[agent] for agent in self.agents}
        for agent, (own, slot) in acting.items():
            action = split_actions(own.spec.actions, actions[agent], 1)
            for table, row in zip(chosen[own.spec.name], action, strict=True):
                table[slot] = row[0]
        self._scene.step(chosen)
        rewards = {agent: float(own.reward[slot]) for agent, (own, slot) in acting.items()}
        endings = {agent: int(own.ending[slot]) for agent, (own, slot) in acting.items()}
        terminated, truncated = ({x: end == kind for x, end in endings.items()} for kind in (TERMINATED, TRUNCATED))
        results = self._observations(), rewards, terminated, truncated, self._infos()
        self.agents = [agent for agent, ending in endings.items() if not ending]
        return results

    def _observations(self) -> dict[str, Any]:
        def seen(own: AgentSlots, slot: int) -> Any:
            sensors = own.last_sensors if own.ending[slot] else own.sensors
            return joined_sensors([each[slot].copy() for each in sensors])

        return {agent: seen(*self._slots[agent]) for agent in self.agents}

    def _infos(self) -> dict[str, dict[str, Any]]:
        stats = self._scene.stats()

        def info(own: AgentSlots, slot: int) -> dict[str, Any]:
            # There is one mask for each branch, as `action_space.sample` takes them.
            masks = np.split(own.mask[slot].astype(np.int8), np.cumsum(own.spec.actions.branches, dtype=int))[:-1]
            found: dict[str, Any] = {"action_mask": masks[0] if len(masks) == 1 else tuple(masks)} if masks else {}
            return found | ({"scene_stats": dict(stats[own.players[slot]])} if own.players[slot] in stats else {})

        return {agent: info(*self._slots[agent]) for agent in self.agents}

    def close(self) -> None:
        """Disconnect from the scene, and end any players that were started for it."""
        self._scene.close()
