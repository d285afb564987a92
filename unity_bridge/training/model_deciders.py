"""Who answers a scene's agents while an exported model is played."""

import numpy as np

from unity_bridge.experience.joint import joint_spec
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Actions, Views
from unity_bridge.networks.actor import Decisions
from unity_bridge.networks.onnx_model import OnnxModel


def _as_the_model_sees(model: OnnxModel, spec: BehaviorSpec) -> BehaviorSpec:
    """One agent, or for a model that was trained under ctce, its whole team."""
    if spec.group_size > 1 and model.actions == (team := joint_spec(spec, spec.group_size)).actions != spec.actions:
        spec = team
    model.require_fit(spec)
    return spec


class ModelDecider:
    def __init__(self, model: OnnxModel, spec: BehaviorSpec, deterministic: bool, version: int = 0) -> None:
        self._model, self._spec, self._deterministic = model, _as_the_model_sees(model, spec), deterministic
        self.state_size, self.version, self.seats = model.memory_size, version, self._spec.seats

    def decide(self, views: Views) -> Decisions:
        actions, memory = self._model.act(self._spec, views, self._deterministic)
        return Decisions(actions, actions, np.zeros(len(views.mask), np.float32), memory)


class Bystander:
    """Another behaviour in the scene: zeros, or the first action that is allowed."""

    version = state_size = seats = 0

    def __init__(self, spec: BehaviorSpec) -> None:
        self._actions = spec.actions

    def decide(self, views: Views) -> Decisions:
        rows, ends = len(views.mask), np.cumsum(self._actions.branches, dtype=int)
        first_allowed = [mask.argmax(axis=1) for mask in np.split(views.mask, ends, axis=1)[:-1]]
        discrete = np.array(first_allowed, np.int64).reshape(-1, rows).T
        actions = Actions(np.zeros((rows, self._actions.continuous), np.float32), discrete)
        return Decisions(actions, actions, np.zeros(rows, np.float32), views.memory)
