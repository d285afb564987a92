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
from unity_bridge.mock.gym_spaces import action_mapping, allowed_by, mask_in, sensor_readers
from unity_bridge.mock.scenes.gym_task import make_task

log = logging.getLogger(__name__)


@contextlib.contextmanager
def _as_scene_error() -> Iterator[None]:
    try:
        yield
    except MockError as error:
        raise SceneError(f"The environment cannot be played: {error}.") from error


def _compact(values: np.ndarray) -> Any:
    """Return the values as a list, or as one number if all are equal, as an image's bounds are."""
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
    """Converts between a Gymnasium environment's observations and actions and a behaviour's.

    `gym:<id>` uses the same mapping, so a model plays alike on both. `shapes` are those of a trained model's inputs,
    and settle how each array is read.
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        shapes: Sequence[tuple[int, ...]] | None = None,
    ) -> None:
        self._spaces = observation_space, action_space
        with _as_scene_error():
            self._readers, self._mapping = sensor_readers(observation_space, shapes), action_mapping(action_space)
        self._actions = ActionSpec(self._mapping.continuous_size, self._mapping.branches)

    @classmethod
    def of_task(cls, task: str) -> "GymSpaces":
        """Return the spaces of the registered Gymnasium task with this id."""
        with make_task(task) as env:
            both = env.observation_space, env.action_space
        return cls(*both)

    @classmethod
    def from_text(cls, text: str, shapes: Sequence[tuple[int, ...]] | None = None) -> "GymSpaces":
        """Return the spaces that `as_text` described."""
        observation_space, action_space = (_space(*each) for each in json.loads(text))
        return cls(observation_space, action_space, shapes)

    def as_text(self) -> str:
        """Describe both spaces as JSON, to be stored in a model."""
        return json.dumps(list(map(_described, self._spaces)))

    def spec(self, name: str) -> BehaviorSpec:
        """Return the spec of a behaviour with this name and these spaces."""
        sensors = (SensorSpec(x.name, x.shape, "image" if len(x.shape) == 3 else "vector") for x, *_ in self._readers)
        return BehaviorSpec(name, tuple(sensors), self._actions, gym_spaces=self.as_text())

    def warn_of_guesses(self) -> None:
        """Name each observation whose shape does not show how to read it."""
        for warning in filter(None, (reader.warning for reader in self._readers)):
            log.warning("%s", warning)

    def rows_of(self, given: Any) -> tuple[list[Any], bool]:
        """Return one observation or a batch as a list of single ones, and whether it was a batch."""
        is_batch = _is_batch(self._spaces[0], given)
        return list(iterate(batch_space(self._spaces[0]), given)) if is_batch else [given], is_batch

    def observations(self, seen: Sequence[Any], infos: Sequence[Mapping[str, Any]] = ()) -> Observations:
        """Convert single observations to a table. A mask comes from `action_mask` in an observation or its info."""
        with _as_scene_error():
            sensors = tuple(read(seen) if x.png else read(seen).astype(np.float32) for x, read, _ in self._readers)
        for (sensor, *_), values in zip(self._readers, sensors, strict=True):
            if values.shape[1:] != sensor.shape:
                raise SceneError(
                    f"'{sensor.name}' has the shape {list(values.shape[1:])}, and its space {list(sensor.shape)}."
                )
        mask = np.ones((len(seen), self._actions.mask_size), bool)
        for row, (observation, info) in enumerate(itertools.zip_longest(seen, infos)):
            if mask.size and (given := mask_in(observation, info)) is not None:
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
        """Convert rows of actions in Unity's range to one Gymnasium action per row."""
        return self._mapping.actions(*chosen)
