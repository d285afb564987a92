"""A Gymnasium environment's spaces as a behaviour's sensors and actions, and as text that its model keeps."""

import contextlib
import itertools
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.gym_spaces import allowed_by, controls_of, mask_in, readings_of
from unity_bridge.mock.scenes.gym_task import make_task

log = logging.getLogger(__name__)


@contextlib.contextmanager
def _as_scene_error() -> Iterator[None]:
    try:
        yield
    except MockError as error:
        raise SceneError(f"The environment cannot be played: {error}.") from error


def _compact(values: np.ndarray) -> Any:
    """One number if all are equal, as an image's bounds are."""
    return values.flat[0].item() if values.size and (values == values.flat[0]).all() else values.tolist()


def _described(space: spaces.Space) -> list[Any]:
    if isinstance(space, spaces.Dict):
        return ["Dict", [[key, _described(part)] for key, part in space.items()]]
    if isinstance(space, spaces.Tuple):
        return ["Tuple", list(map(_described, space))]
    if isinstance(space, spaces.Box):
        return ["Box", _compact(space.low), _compact(space.high), space.shape, str(space.dtype)]
    if isinstance(space, spaces.Discrete):
        return ["Discrete", int(space.n), int(space.start)]
    if isinstance(space, spaces.MultiDiscrete):
        return ["MultiDiscrete", space.nvec.tolist(), space.start.tolist()]
    return ["MultiBinary", np.asarray(space.n).tolist()]  # type: ignore[attr-defined]


def _space(kind: str, *parts: Any) -> spaces.Space:
    if kind == "Dict":
        return spaces.Dict([(key, _space(*part)) for key, part in parts[0]])
    if kind == "Tuple":
        return spaces.Tuple([_space(*part) for part in parts[0]])
    if kind == "Box":
        low, high, shape, dtype = parts
        return spaces.Box(np.full(shape, low, dtype), np.full(shape, high, dtype), dtype=dtype)
    if kind == "Discrete":
        return spaces.Discrete(parts[0], start=parts[1])
    return spaces.MultiDiscrete(parts[0], start=parts[1]) if kind == "MultiDiscrete" else spaces.MultiBinary(parts[0])


def _is_batch(space: spaces.Space, given: Any) -> bool:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        key: Any = next(iter(space.keys())) if isinstance(space, spaces.Dict) else 0
        return _is_batch(space[key], given[key])
    return np.ndim(given) > len(space.shape or ())


class GymSpaces:
    """The mapping is the one that `gym:<id>` has, so a model plays alike on both. `shapes` are a model's inputs'."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        shapes: Sequence[tuple[int, ...]] | None = None,
    ) -> None:
        self._spaces = observation_space, action_space
        with _as_scene_error():
            self._readings, self._controls = readings_of(observation_space, shapes), controls_of(action_space)
        self._actions = ActionSpec(self._controls.continuous_size, self._controls.branches)

    @classmethod
    def of_task(cls, task: str) -> "GymSpaces":
        with make_task(task) as env:
            both = env.observation_space, env.action_space
        return cls(*both)

    @classmethod
    def from_text(cls, text: str, shapes: Sequence[tuple[int, ...]] | None = None) -> "GymSpaces":
        observation_space, action_space = (_space(*each) for each in json.loads(text))
        return cls(observation_space, action_space, shapes)

    def as_text(self) -> str:
        return json.dumps(list(map(_described, self._spaces)))

    def spec(self, name: str) -> BehaviorSpec:
        sensors = (SensorSpec(x.name, x.shape, "image" if len(x.shape) == 3 else "vector") for x, *_ in self._readings)
        return BehaviorSpec(name, tuple(sensors), self._actions, gym_spaces=self.as_text())

    def warn_of_guesses(self) -> None:
        """Name each observation whose shape does not show how to read it."""
        for doubt in filter(None, (reading.doubt for reading in self._readings)):
            log.warning("%s", doubt)

    def rows_of(self, given: Any) -> tuple[list[Any], bool]:
        """One observation or a batch as a list of single ones, and whether it was a batch."""
        is_batch = _is_batch(self._spaces[0], given)
        return list(iterate(batch_space(self._spaces[0]), given)) if is_batch else [given], is_batch

    def observations(self, seen: Sequence[Any], infos: Sequence[Mapping[str, Any]] = ()) -> Observations:
        """A mask is taken from the key `action_mask` of an observation or its info."""
        with _as_scene_error():
            sensors = tuple(read(seen) if x.png else read(seen).astype(np.float32) for x, read, _ in self._readings)
        for (sensor, *_), values in zip(self._readings, sensors, strict=True):
            if values.shape[1:] != sensor.shape:
                raise SceneError(
                    f"'{sensor.name}' has the shape {list(values.shape[1:])}, and its space {list(sensor.shape)}."
                )
        mask = np.ones((len(seen), self._actions.mask_size), bool)
        for row, given in enumerate(
            itertools.starmap(mask_in, itertools.zip_longest(seen, infos)) if mask.size else ()
        ):
            if given is not None:
                mask[row] = self.allowed_by(given)
        return Observations(sensors, mask, np.zeros((len(seen), 0), np.float32))

    def allowed_by(self, mask: Any) -> np.ndarray:
        """Return one agent's mask with all branches side by side. It may be in the form that `sample` takes."""
        with _as_scene_error():
            return allowed_by(mask, self._spaces[1])

    def batch_of(self, actions: Sequence[Any]) -> Any:
        """Return single actions as a vector environment takes them."""
        empty: Any = create_empty_array(self._spaces[1], len(actions))
        return concatenate(self._spaces[1], actions, empty)

    def actions(self, chosen: Actions) -> Sequence[Any]:
        return self._controls.actions(*chosen)
