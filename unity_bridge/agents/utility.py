"""A utility is the user's own cost: the sum of q (x - setpoint)^2 over observations, and of r u^2 over actions."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unity_bridge.common.errors import SceneError
from unity_bridge.common.settings import SettingsConflict, setting
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.layers import join
from unity_bridge.networks.normalizer import Normalizer


@dataclass(frozen=True)
class UtilitySettings:
    """These are the keys under `utility`, which give the weights of a quadratic cost."""

    state_weights: list[float] = setting(
        help="One weight per vector observation, in Unity's order and units; 0 leaves one out."
    )
    action_weights: list[float] | None = setting(None, "One weight per action. Unset, actions are free.")
    setpoint: list[float] | None = setting(None, "The observations that cost nothing. Unset, zeros.")
    ending_cost: float = setting(0.0, "The cost of a true ending. Without one, ending is a way to stop paying.")

    def __post_init__(self) -> None:
        for key in ("state_weights", "action_weights"):
            if min(getattr(self, key) or [0]) < 0:
                raise SettingsConflict(key, f"{key} must be 0 or more, or the cost has no minimum.")


class QuadraticUtility(nn.Module):
    """This module computes the quadratic cost of observations and actions, differentiably."""

    state_weights: Tensor
    action_weights: Tensor
    setpoint: Tensor

    def __init__(self, settings: UtilitySettings, spec: BehaviorSpec) -> None:
        super().__init__()
        self.ending_cost = settings.ending_cost
        self._vectors = [index for index, sensor in enumerate(spec.sensors) if sensor.kind == "vector"]
        observed = sum(spec.sensors[index].size for index in self._vectors)
        for key, count in {
            "state_weights": observed,
            "setpoint": observed,
            "action_weights": spec.actions.continuous,
        }.items():
            values = getattr(settings, key)
            if (values is not None and len(values) != count) or not count:
                raise SceneError(
                    f"utility has {len(values or ())} {key}, but behaviour '{spec.name}' needs {count}: it has "
                    f"{spec.layout()}."
                )
            self.register_buffer(key, torch.tensor(values or [0.0] * count, dtype=torch.float32), persistent=False)

    def forward(self, normalizer: Normalizer, sensors: Sequence[Tensor], action: Tensor) -> Tensor:
        """Return the cost of each row. `sensors` are normalised, and are first converted back to Unity's units."""
        raw = normalizer.undone(sensors)
        state = join([raw[index].flatten(1) for index in self._vectors])
        return (state - self.setpoint).square() @ self.state_weights + action.square() @ self.action_weights
