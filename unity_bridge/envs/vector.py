"""A Unity behaviour as Gymnasium's VectorEnv."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from unity_bridge.envs import unity_spaces
from unity_bridge.envs.layout import joined_sensors, split_actions
from unity_bridge.envs.stepped_scene import SteppedScene
from unity_bridge.experience.steps import TERMINATED, TRUNCATED


class UnityVectorEnv(VectorEnv):
    """A reward includes the group's. Infos have `final_obs` where an episode ended, and `action_mask`."""

    def __init__(self, scene: SteppedScene) -> None:
        self._scene, (self._agents,) = scene, scene.behaviors.values()
        self.metadata, self.num_envs = {"autoreset_mode": AutoresetMode.SAME_STEP}, self._agents.size
        self.single_observation_space = unity_spaces.observation_space(self._agents.spec)
        self.single_action_space = unity_spaces.action_space(self._agents.spec.actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if options and not np.all(options.get("reset_mask", True)):
            raise ValueError("Unity resets all of a scene's agents together, so reset_mask cannot leave any out.")
        super().reset(seed=seed)
        self._scene.reset(seed)
        return self._observations(), self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        agents = self._agents
        self._scene.step({agents.spec.name: split_actions(agents.spec.actions, actions, agents.size)})
        terminated, truncated = agents.ending == TERMINATED, agents.ending == TRUNCATED
        return self._observations(), agents.reward.copy(), terminated, truncated, self._infos()

    def _observations(self) -> Any:
        return joined_sensors([each.copy() for each in self._agents.sensors])

    def _infos(self) -> dict[str, Any]:
        agents, infos = self._agents, dict[str, Any]()
        if agents.mask.size:
            infos = {"action_mask": agents.mask.astype(np.int8), "_action_mask": np.ones(agents.size, bool)}
        for slot in np.flatnonzero(agents.ending).tolist():
            last = joined_sensors([each[slot].copy() for each in agents.last_sensors])
            infos = self._add_info(infos, {"final_obs": last, "final_info": {}}, slot)
        return infos

    def close_extras(self, **kwargs: Any) -> None:
        self._scene.close()
