"""The trained model that a run starts from, whichever trainer wrote it, and what is known of its scene."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.checkpoints.actors import actor_of
from unity_bridge.checkpoints.stock_weights import stock_actions, stock_actor
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.scene_profile import PROFILE, SceneProfile
from unity_bridge.experience.specs import BehaviorSpec, SensorKind, SensorSpec
from unity_bridge.export import tensor_names
from unity_bridge.export.onnx_model import OnnxModel, read_model
from unity_bridge.export.unity_rules import check_model
from unity_bridge.networks.normalizer import ObservationScale

FEWEST_ROWS = 100  # Statistics of fewer rows say nothing of a value.
_KINDS: dict[int, SensorKind] = {2: "entities", 3: "image"}


class OldModel:
    """Holds a checkpoint's `actor` or, for a stock network that has no counterpart here, its `exported` model.

    A stock checkpoint does not describe its scene. If no exported model lies beside it, its sensors are taken to be
    those of the `present` scene.
    """

    def __init__(self, path: Path, content: dict[str, Any], present: BehaviorSpec) -> None:
        self.path, self.content, self.is_stock = path, content, "format" not in content
        self.exported = _exported_beside(path) if self.is_stock else None
        self.profile = None
        if self.is_stock:
            sensors = _sensors_of(self.exported) if self.exported else present.sensors
            self.spec = BehaviorSpec(present.name, sensors, stock_actions(content["Policy"]))
            self.actor = stock_actor(content["Policy"], self.spec)
            if self.actor is None and self.exported is None:
                raise BridgeError(
                    f"{path} is a stock trainer's, and its weights do not fit this scene. Nothing was changed. Put the "
                    ".onnx file of the same step beside it, so that this model can be read or can teach the new one."
                )
        else:
            self.actor = actor_of(path, content)
            self.spec = self.actor.spec
            if PROFILE in content["around"]:
                self.profile = SceneProfile.from_dict(self.spec, content["around"][PROFILE])

    def scale_of(self, sensor: int) -> ObservationScale | None:
        """Return the scale by which the actor normalised this sensor, if it did."""
        return None if self.actor is None else self.actor.normalizer.scale_of(sensor)

    def _moments(self, sensor: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the mean and the variance of a vector sensor's values, if they are known."""
        if (scale := self.scale_of(sensor)) is not None and scale.count >= FEWEST_ROWS:
            mean, variance = (each.ravel() for each in scale.moments)
            if self.is_stock:  # ML-Agents' normaliser begins with one made-up row of mean 0 and variance 1.
                variance = np.maximum(variance - 1.001 * (1 + mean**2) / scale.count, 0)
            return mean, variance
        if self.profile is not None and self.profile.decisions >= FEWEST_ROWS and sensor in self.profile.sensors:
            own = self.profile.sensors[sensor]
            return own.mean, np.maximum(own.square - own.mean**2, 0)
        return None

    def usual_values(self, sensor: int) -> np.ndarray:
        """Return what stands in for each of a sensor's values if it is gone: its mean, or else 0."""
        return moments[0] if (moments := self._moments(sensor)) else np.zeros(self.spec.sensors[sensor].size)

    def constant_values(self, sensor: int) -> np.ndarray:
        """Return a mask of the normalised values that never varied. They have untrained weights, and no scale."""
        if self.scale_of(sensor) is None or (moments := self._moments(sensor)) is None:
            return np.zeros(self.spec.sensors[sensor].size, bool)
        return np.sqrt(moments[1]) <= 1e-6 * np.maximum(np.abs(moments[0]), 1)

    def flags(self) -> dict[int, np.ndarray]:
        """Return, by sensor, a mask of the values that were always 0 or 1. Only those have a variance of p (1 - p)."""
        known = {index: each for index in range(len(self.spec.sensors)) if (each := self._moments(index))}
        return {
            i: np.isclose(variance, mean * (1 - mean), rtol=0.01, atol=2e-3) for i, (mean, variance) in known.items()
        }


def _exported_beside(checkpoint: Path) -> OnnxModel | None:
    """Return the model that a stock trainer exported with this checkpoint, or else the newest one in its folder."""
    numbered = sorted(checkpoint.parent.glob("*.onnx"), key=lambda path: (len(path.name), path.name), reverse=True)
    last = checkpoint.parent.parent / f"{checkpoint.parent.name}.onnx"
    for path in filter(Path.is_file, (checkpoint.with_suffix(".onnx"), *numbered, last)):
        with contextlib.suppress(BridgeError):
            verdict = check_model(content := read_model(path), needs_trial=False)
            if not (verdict.problems or verdict.not_run) and _sensors_of(model := OnnxModel(content, seed=0)):
                return model
    return None


def _sensors_of(model: OnnxModel) -> tuple[SensorSpec, ...]:
    sensors: list[SensorSpec] = []
    while shape := model.inputs.get(tensor_names.observation(len(sensors))):
        sensors.append(SensorSpec(f"sensor {len(sensors)}", shape, _KINDS.get(len(shape), "vector")))
    return tuple(sensors)
