"""A Unity behaviour as Gymnasium's VectorEnv."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from unity_bridge.common.errors import BridgeError
from unity_bridge.envs import unity_spaces
from unity_bridge.envs.layout import joined_sensors, split_actions
from unity_bridge.envs.stepped_scene import SteppedScene
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Actions, idle_actions


def read_mode(given: Any) -> AutoresetMode:
    """Return the AutoresetMode that a user has given as itself or by its value."""
    try:
        return AutoresetMode(given)
    except ValueError:
        values = ", ".join(repr(mode.value) for mode in AutoresetMode)
        raise BridgeError(f"autoreset_mode must be one of {values}, and not {given!r}.") from None


class UnityVectorEnv(VectorEnv):
    """One Unity behaviour as a Gymnasium vector environment, with a slot for each agent.

    A reward includes the group's. Infos have `action_mask`, `scene_stats` and, in same-step mode, `final_obs`.
    """

    def __init__(self, scene: SteppedScene, mode: AutoresetMode) -> None:
        self._scene, (self._agents,) = scene, scene.behaviors.values()
        self.metadata, self.num_envs = {"autoreset_mode": mode}, self._agents.size
        self._mode = mode
        # This marks the slots that still show an episode's last observation.
        self._has_ended = np.zeros(self.num_envs, bool)
        # The reward of an idle first decision is kept here, and added to the next step's.
        self._carried_reward = np.zeros(self.num_envs)
        self.single_observation_space = unity_spaces.observation_space(self._agents.spec)
        self.single_action_space = unity_spaces.action_space(self._agents.spec.actions)
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """Begin new episodes, and return the observations and infos.

        `options["reset_mask"]` must choose either every slot, or only slots whose episodes have ended.
        """
        chosen = np.asarray((options or {}).get("reset_mask", True), bool)
        if chosen.ndim and seed is None and not (chosen & ~self._has_ended).any():
            self._has_ended &= ~chosen  # Unity has begun their next episodes already.
            return self._observations(), self._mask_infos()
        if not chosen.all():
            raise ValueError(
                "Unity resets all of a scene's agents together. So reset_mask must choose every slot, or, with no "
                'seed and under autoreset_mode="Disabled", only those whose episodes have ended.'
            )
        super().reset(seed=seed)
        self._scene.reset(seed)
        self._has_ended[:], self._carried_reward[:] = False, 0
        return self._observations(), self._infos()

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Apply an action for each slot, and advance to the agents' next decision.

        Return the observations, rewards, terminations, truncations and infos.
        """
        agents, restarting = self._agents, self._has_ended
        chosen, held = split_actions(agents.spec.actions, actions, agents.size), set[int]()
        if restarting.any():
            if self._mode is AutoresetMode.DISABLED:
                raise BridgeError(
                    'An episode has ended. First call reset(options={"reset_mask": terminated | truncated}).'
                )
            # This step only shows these slots' first observations. Their player can wait, unless it has agents in
            # mid-episode: Unity steps all together, so these then spend their first decision idle.
            held = set(agents.players.tolist()) - set(agents.players[~restarting].tolist())
            idle = idle_actions(agents.spec.actions, agents.mask)
            chosen = Actions(*(np.where(restarting[:, None], *pair) for pair in zip(idle, chosen, strict=True)))
        self._scene.step({agents.spec.name: chosen}, held)
        rewards, endings = (
            np.where(restarting, 0, agents.reward + self._carried_reward),
            np.where(restarting, 0, agents.ending),
        )
        self._carried_reward = np.where(restarting & (agents.ending == CONTINUES), agents.reward, 0)
        infos = self._infos()
        if self._mode is AutoresetMode.SAME_STEP:
            for slot in np.flatnonzero(endings).tolist():
                last = joined_sensors([each[slot].copy() for each in agents.last_sensors])
                infos = self._add_info(infos, {"final_obs": last, "final_info": {}}, slot)
        else:
            self._has_ended = endings != CONTINUES
        return self._observations(), rewards, endings == TERMINATED, endings == TRUNCATED, infos

    def _observations(self) -> Any:
        sensors = [each.copy() for each in self._agents.sensors]
        for own, last in zip(sensors, self._agents.last_sensors, strict=True):
            own[self._has_ended] = last[self._has_ended]
        return joined_sensors(sensors)

    def _mask_infos(self) -> dict[str, Any]:
        mask = self._agents.mask
        return {"action_mask": mask.astype(np.int8), "_action_mask": np.ones(len(mask), bool)} if mask.size else {}

    def _infos(self) -> dict[str, Any]:
        infos = self._mask_infos()
        for player, stats in self._scene.stats().items():
            for slot in np.flatnonzero(self._agents.players == player).tolist():
                infos = self._add_info(infos, {"scene_stats": stats}, slot)
        return infos

    def close_extras(self, **kwargs: Any) -> None:
        """Close the scene. Gymnasium's `close` calls this."""
        self._scene.close()
