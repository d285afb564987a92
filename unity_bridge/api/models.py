"""An exported model, used from Python."""

import functools
import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from unity_bridge.common.errors import BridgeError
from unity_bridge.envs import layout
from unity_bridge.envs.extras import require_gymnasium
from unity_bridge.experience.specs import BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.export import tensor_names
from unity_bridge.export.onnx_model import OnnxModel, read_model
from unity_bridge.export.unity_rules import check_model

if TYPE_CHECKING:
    from unity_bridge.envs.gym_spaces import GymSpaces

log = logging.getLogger(__name__)


class Model:
    """An .onnx file, run as Unity runs it. `load` makes one, and `path` is its file."""

    def __init__(self, path: Path, content: bytes, seed: int | None = None) -> None:
        self.path, self.content, self._seed = path, content, seed

    def predict(
        self, observations: Any, state: np.ndarray | None = None, deterministic: bool = True, action_mask: Any = None
    ) -> tuple[Any, np.ndarray | None]:
        """The actions for one observation or a batch, and the state to pass to the next call.

        Both have the form of the Gymnasium or PettingZoo environment that the model was trained on, or else the form
        that `to_gymnasium` has. `state` is None for a model with no memory; set an agent's row to 0 when its episode
        ends. `action_mask` is true for the discrete actions that are allowed, all branches side by side;
        for one observation it may also be the environment's own `action_mask`.
        """
        model, spec = self._session, self._spec
        if deterministic and not model.can_be_deterministic:
            raise BridgeError(f"{self.path} has no deterministic outputs. Pass deterministic=False.")
        try:
            seen, is_batch = self._read(observations)
            rows, mask = len(seen.mask), seen.mask
            if action_mask is not None and self._gym is not None and not is_batch:
                mask = self._gym.allowed_by(action_mask)[None]
            elif action_mask is not None:
                joined = np.hstack(action_mask) if isinstance(action_mask, tuple) else action_mask
                mask = np.asarray(joined, bool).reshape(mask.shape)
            shape = (rows, model.memory_size)
            memory = np.zeros(shape, np.float32) if state is None else np.asarray(state, np.float32).reshape(shape)
        except (LookupError, TypeError, ValueError) as error:
            raise BridgeError(f"{self.path} cannot take this ({error}). It has {spec.layout()}.") from error
        actions, memory = model.act(spec, Observations(seen.sensors, mask, memory), deterministic)
        return self._shaped(actions, is_batch), memory if model.memory_size else None

    @functools.cached_property
    def _session(self) -> OnnxModel:
        return OnnxModel(self.content, None if self._seed is None else self._seed % 2**31)

    @functools.cached_property
    def _gym(self) -> "GymSpaces | None":
        if not (text := self._session.metadata.get(tensor_names.GYM_SPACES)):
            return None
        require_gymnasium()
        from unity_bridge.envs.gym_spaces import GymSpaces

        return GymSpaces.from_text(text, [sensor.shape for sensor in self._spec.sensors])

    @functools.cached_property
    def _spec(self) -> BehaviorSpec:
        model = self._session
        if model.version == 2:
            raise BridgeError(f"{self.path} is too old to tell its sensors and branches. `evaluate` can play it.")
        names = [name for name in map(tensor_names.observation, range(len(model.inputs))) if name in model.inputs]
        return BehaviorSpec(self.path.stem, tuple(SensorSpec(x, model.inputs[x]) for x in names), model.actions)

    def _read(self, given: Any) -> tuple[Observations, bool]:
        if self._gym is not None:
            rows, is_batch = self._gym.rows_of(given)
            return self._gym.observations(rows), is_batch
        spec = self._spec
        parts = layout.split_sensors(given, len(spec.sensors))
        is_batch = parts[0].ndim > len(spec.sensors[0].shape)
        parts = [each if is_batch else each[None] for each in parts]
        for sensor, values in zip(spec.sensors, parts, strict=True):
            if values.shape != (len(parts[0]), *sensor.shape):
                raise ValueError(f"{sensor.name} has the shape {list(values.shape[not is_batch :])}")
        sensors = tuple(x if x.ndim == 4 and x.dtype == np.uint8 else x.astype(np.float32) for x in parts)
        mask = np.ones((len(parts[0]), spec.actions.mask_size), bool)
        return Observations(sensors, mask, np.zeros((len(mask), 0), np.float32)), is_batch

    def _shaped(self, actions: Actions, is_batch: bool) -> Any:
        if self._gym is not None:
            rows = self._gym.actions(actions)
            return self._gym.batch_of(rows) if is_batch else rows[0]
        spec, discrete = self._spec.actions, actions.discrete.astype(np.int64)
        parts = (actions.continuous, discrete[:, 0] if len(spec.branches) == 1 else discrete)
        return layout.joined_actions(spec, *(each if is_batch else each[0] for each in parts))


def load(path: str | os.PathLike, seed: int | None = None) -> Model:
    """Return the model in an .onnx file of Unity Bridge's or ML-Agents'. `seed` fixes what `predict` samples.

    Raises BridgeError if the file cannot be read, or if Unity would not run it.
    """
    if (path := Path(path)).suffix == ".pt":
        raise BridgeError(f"{path} is a checkpoint. Load the .onnx file that was written with it.")
    verdict = check_model(content := read_model(path))
    if verdict.problems:
        raise BridgeError(f"Unity would not run {path}: {' '.join(verdict.problems)}")
    if verdict.not_run:
        raise BridgeError(f"{path}: {verdict.not_run}")
    for problem in verdict.in_some_packages:
        log.warning("%s: %s", path, problem)
    return Model(path, content, seed)
