"""Converts ML-Agents' behaviour specs and trajectories to ours."""

from typing import Any, NamedTuple

import numpy as np
from mlagents_envs import base_env

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.image_faults import ImageFault
from unity_bridge.experience.sanitizer import Sanitizer
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, sensor_from_unity
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRAIN, TRUNCATED, Actions, Observations
from unity_bridge.experience.tables import as_bytes_if_exact
from unity_bridge.experience.transitions import Groups, Transitions


class AnnotatedSpec(base_env.BehaviorSpec):
    """Extends ML-Agents' description of a behaviour with what only a worker can know of its images."""

    name: str
    package: str
    faults: list[ImageFault]  # There is one entry per sensor.
    has_bridge_trainer: bool


def spec_from_host(name: str, spec: Any) -> BehaviorSpec:
    """Convert ML-Agents' description of a behaviour to ours."""
    is_annotated, sensors = isinstance(spec, AnnotatedSpec), []
    for index, each in enumerate(spec.observation_specs):
        properties = tuple(int(value) for value in each.dimension_property)
        is_goal = each.observation_type == base_env.ObservationType.GOAL_SIGNAL
        faults = spec.faults[index] if is_annotated else ImageFault.NONE
        sensors.append(sensor := sensor_from_unity(each.name, tuple(each.shape), properties, is_goal, faults))
        if sensor.kind == "image" and not is_annotated:
            raise SceneError(
                f"Behaviour '{name}': the images of sensor {sensor} cannot be corrected under this version of "
                "ML-Agents. Install mlagents 1.1.0, or run the config with `unity-bridge train`."
            )
    actions = ActionSpec(spec.action_spec.continuous_size, tuple(spec.action_spec.discrete_branches))
    about_images = {"package": spec.package, "corrects_images": spec.has_bridge_trainer} if is_annotated else {}
    return BehaviorSpec(name, tuple(sensors), actions, **about_images)


class _Progress(NamedTuple):
    """Holds how far an agent's episode had come at the end of its last trajectory."""

    episode_id: int
    step: int = 0
    episode_return: float = 0.0
    group_return: float = 0.0


class TrajectoryReader:
    """Turns ML-Agents' trajectories into Transitions, and follows each agent's episode from one to the next.

    A trajectory holds one agent's next few decisions. It has no group id, no tick, and no last action mask.
    """

    def __init__(self, spec: BehaviorSpec, state_size: int) -> None:
        self._spec, self._state_size = spec, state_size
        self._progress: dict[str, _Progress] = {}
        self._episode_count, self._sanitizer = 0, Sanitizer(spec)

    def forget_episodes(self) -> None:
        """Drop the running episodes, so that each agent's next trajectory begins a new one."""
        self._progress.clear()

    def _observations(self, trajectory: Any) -> Observations:
        steps, rows = trajectory.steps, len(trajectory.steps) + 1
        columns = [np.stack(column) for column in zip(*(step.obs for step in steps), trajectory.next_obs, strict=True)]
        sensors = tuple(as_bytes_if_exact(column) if column.ndim == 4 else column for column in columns)
        mask, memory = (
            np.ones((rows, self._spec.actions.mask_size), bool),
            np.zeros((rows, self._state_size), np.float32),
        )
        if mask.size:
            mask[:-1] = [~np.concatenate(step.action_mask) for step in steps]
        if memory.size:
            memory[:-1] = [step.memory for step in steps]
        return Observations(sensors, mask, memory)

    def read(self, trajectory: Any) -> Transitions | None:
        """Convert one trajectory, without the rows that have invalid numbers. Return None if no row is left."""
        steps, count, last = trajectory.steps, len(trajectory.steps), trajectory.steps[-1]
        place = self._progress.pop(trajectory.agent_id, None)
        if place is None:
            place, self._episode_count = _Progress(self._episode_count), self._episode_count + 1
        observations = self._observations(trajectory)
        # The sanitizer wants a row per observation. The first has no reward before it, and only the last can be an
        # ending.
        rewards = np.array([(0, 0), *((step.reward, step.group_reward) for step in steps)], np.float32)
        ending = np.full(count + 1, CONTINUES, np.int8)
        if last.done:
            ending[-1] = TRUNCATED if last.interrupted else TERMINATED
        invalid = self._sanitizer.clean(rewards[:, 0], rewards[:, 1], observations.sensors, ending)
        sound = np.ones(count, bool) if invalid is None else ~(invalid[:-1] | invalid[1:])
        self._sanitizer.require_some_use(bool(sound.any()), messages=count - 1)
        rewards, ending = rewards[1:], ending[1:]
        scores = np.cumsum(rewards, axis=0, dtype=np.float64) + np.array([place.episode_return, place.group_return])
        if not last.done:
            self._progress[trajectory.agent_id] = _Progress(place.episode_id, place.step + count, *scores[-1])
        if not sound.any():
            return None
        # BridgePolicy stored each log-probability and policy version here.
        notes = np.array([step.action_probs.continuous for step in steps])
        in_group = bool(scores[-1, 1]) or any(step.group_status for step in steps)
        return Transitions(
            episode_id=np.full(count, place.episode_id, np.int64),
            step=place.step + np.arange(count, dtype=np.int64),
            observations=observations,
            obs_index=np.arange(count),
            next_obs_index=np.arange(count) + 1,
            action=Actions(
                np.array([step.action.continuous for step in steps], np.float32),
                np.array([step.action.discrete for step in steps], np.int64),
            ),
            log_prob=notes[:, 0].copy(),
            reward=rewards[:, 0],
            episode_return=scores[:, 0],
            ending=ending,
            policy_version=notes[:, 1].astype(np.int64),
            role=np.full(count, TRAIN, np.int8),
            group=Groups.none(count)._replace(
                id=np.full(count, -int(in_group), np.int64), reward=rewards[:, 1], episode_return=scores[:, 1]
            ),
        ).rows(sound)
