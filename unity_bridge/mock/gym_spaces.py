"""Gymnasium's spaces as Unity's sensors and actions."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from unity_bridge.mock.agents import Sensor
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.gym_images import has_bytes, image_layout, layouts_of

MASK = "action_mask"


class SensorReader(NamedTuple):
    """The sensor for one part of an observation space, and the function that reads its values."""

    sensor: Sensor
    read: Callable[[Sequence[Any]], np.ndarray]  # This turns a list of observations into the sensor's rows.
    warning: str = ""  # The user is told this if the sensor's shape is a guess.


def _parts(space: spaces.Dict | spaces.Tuple) -> dict[Any, spaces.Space]:
    return dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))


def _leaves(space: spaces.Space, path: tuple = ()) -> Iterator[tuple[tuple, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in _parts(space).items():
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _name(path: tuple) -> str:
    return ".".join(map(str, path)) or "observation"


def _sensor_reader(path: tuple, space: spaces.Space, shape: tuple[int, ...] | None) -> SensorReader:
    name = _name(path)

    def parts(observations: Sequence[Any]) -> Sequence[Any]:
        for key in path:
            observations = list(map(operator.itemgetter(key), observations))
        return observations

    if isinstance(space, spaces.Box):
        layout, warning = image_layout(space)
        if shape is not None and (layout is None or layout.shape != shape):
            layout = next((each for each in layouts_of(space.shape) if each.shape == shape), None)
        warning = warning and f"The observation '{name}', of shape {space.shape}, {warning}."
        if layout is None:
            sensor = Sensor(name, (spaces.flatdim(space),))
            return SensorReader(sensor, lambda seen: np.array(parts(seen)).reshape(len(seen), -1), warning)
        sensor, top = Sensor(name, layout.shape, png=has_bytes(space)), np.float32(space.high.max())
        if sensor.png:
            return SensorReader(sensor, lambda seen: layout.channels_first(np.array(parts(seen), np.uint8)), warning)
        return SensorReader(sensor, lambda seen: layout.channels_first(np.array(parts(seen), np.float32)) / top)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):  # Choices become one-hot.
        sensor = Sensor(name, (spaces.flatdim(space),))
        return SensorReader(sensor, lambda seen: np.array([spaces.flatten(space, x) for x in parts(seen)]))
    raise MockError(
        f"its observation '{name}' is a {type(space).__name__}, which no Unity sensor can hold. "
        "Wrap the task so that it gives Box, Discrete, Dict or Tuple observations"
    )


def sensor_readers(space: spaces.Space, shapes: Sequence[tuple[int, ...]] | None = None) -> list[SensorReader]:
    """Return a sensor for each leaf of the space, in the order of their names.

    `shapes` are those of a model's inputs. They settle how each array is read, as that is how the model was trained.
    """
    leaves = sorted(_leaves(space), key=lambda leaf: _name(leaf[0]))
    return [_sensor_reader(*leaf, shapes[index] if shapes else None) for index, leaf in enumerate(leaves)]


class ActionMapping(NamedTuple):
    """An action space as Unity's continuous actions and branches, and the function that converts them back."""

    continuous_size: int
    branches: tuple[int, ...]
    # This turns rows of continuous and discrete actions into one Gymnasium action per row.
    actions: Callable[[np.ndarray, np.ndarray], Sequence[Any]]


def action_mapping(space: spaces.Space) -> ActionMapping:
    """Return how Unity's actions map onto this space.

    Unity's range, -1 to 1, spans a Box's bounds. An action that lacks a bound is not scaled.
    """
    if isinstance(space, spaces.Dict | spaces.Tuple) and len(space):
        return _joined_mapping(space)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)

        def scaled(continuous: np.ndarray, _: np.ndarray) -> Any:
            actions = low + (continuous.reshape(-1, *low.shape) + 1) / 2 * (high - low)
            return actions.clip(space.low, space.high).astype(space.dtype)

        return ActionMapping(low.size, (), scaled)
    if isinstance(space, spaces.Discrete):
        return ActionMapping(0, (int(space.n),), lambda _, chosen: (chosen[:, 0] + space.start).tolist())
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        is_binary = isinstance(space, spaces.MultiBinary)
        sizes, start = (np.full(space.shape, 2), 0) if is_binary else (space.nvec, space.start)  # type: ignore[union-attr]
        return ActionMapping(
            0,
            tuple(sizes.ravel().tolist()),
            lambda _, chosen: list((chosen.reshape(-1, *sizes.shape) + start).astype(space.dtype)),
        )
    raise MockError(
        f"its actions are {space}. Wrap the task to take a Box of floats, Discrete, MultiDiscrete or MultiBinary, "
        "or a Dict or Tuple of those"
    )


def _joined_mapping(space: spaces.Dict | spaces.Tuple) -> ActionMapping:
    """Return the mapping that puts the parts' continuous actions side by side, and likewise their branches."""
    parts = {key: action_mapping(part) for key, part in _parts(space).items()}
    continuous_ends = np.cumsum([part.continuous_size for part in parts.values()])
    branch_ends = np.cumsum([len(part.branches) for part in parts.values()])

    def actions(continuous: np.ndarray, chosen: np.ndarray) -> Sequence[Any]:
        own = zip(parts.values(), np.hsplit(continuous, continuous_ends), np.hsplit(chosen, branch_ends), strict=False)
        rows = zip(*(part.actions(*columns) for part, *columns in own), strict=True)
        return [dict(zip(parts, row, strict=True)) if isinstance(space, spaces.Dict) else row for row in rows]

    branches = tuple(size for part in parts.values() for size in part.branches)
    return ActionMapping(int(continuous_ends[-1]), branches, actions)


def mask_in(observation: Any, info: Any) -> Any:
    """Return the `action_mask` of the info, or else of the observation, or else None."""
    masks = (each.get(MASK) for each in (info, observation) if isinstance(each, Mapping))
    return next((mask for mask in masks if mask is not None), None)


def allowed_by(mask: Any, space: spaces.Space) -> np.ndarray:
    """Return whether each discrete action is allowed, with all branches side by side.

    `mask` has that form already, or the one that `space.sample` takes. None allows everything.
    """
    size = _mask_size(space)
    if mask is None or not size:
        return np.ones(size, bool)
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping) and set(mask) <= set(space):
        return np.concatenate([allowed_by(mask.get(key), part) for key, part in space.items()])
    if isinstance(space, spaces.Tuple) and isinstance(mask, tuple) and len(mask) == len(space):
        return np.concatenate(list(map(allowed_by, mask, space)))
    values = _flattened(mask)
    if isinstance(space, spaces.MultiBinary) and values.dtype == np.int8 and 2 * values.size == size:
        return np.column_stack([values != 1, values != 0]).ravel()  # 0 and 1 force that value, and 2 leaves it free.
    if values.size != size or values.dtype == object:
        raise MockError(
            f"its {MASK} has {values.size} value(s), and {space} needs {size}: one for each choice of each branch"
        )
    return values != 0


def _mask_size(space: spaces.Space) -> int:
    """Return the length of the space's mask. A binary action needs two values, though it flattens to one."""
    leaves = (leaf for _, leaf in _leaves(space) if not isinstance(leaf, spaces.Box))
    return sum(spaces.flatdim(leaf) * (1 + isinstance(leaf, spaces.MultiBinary)) for leaf in leaves)


def _flattened(mask: Any) -> np.ndarray:
    is_nested = isinstance(mask, tuple | list) and len(mask)
    return np.concatenate(list(map(_flattened, mask))) if is_nested else np.ravel(mask)
