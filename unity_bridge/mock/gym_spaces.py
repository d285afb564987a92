"""Gymnasium's spaces as Unity's sensors and actions."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from unity_bridge.mock.agents import Sensor
from unity_bridge.mock.catalog import MockError

MOST_CHANNELS = 4  # a first axis this short, before a longer last one, holds the channels


class Reading(NamedTuple):
    sensor: Sensor
    read: Callable[[Sequence[Any]], np.ndarray]  # from some copies' observations to the sensor's rows


def _is_image(space: spaces.Space) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) in (2, 3)
        and bool((space.high == 255).all())
    )


def _channels_first(image: np.ndarray) -> np.ndarray:
    if image.ndim == 2:
        return image[None]
    return image if len(image) <= MOST_CHANNELS < image.shape[2] else image.transpose(2, 0, 1)


def _leaves(space: spaces.Space, path: tuple = ()) -> Iterator[tuple[tuple, spaces.Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _leaves(part, (*path, key))
    else:
        yield path, space


def _reading(path: tuple, space: spaces.Space) -> Reading:
    name = ".".join(map(str, path)) or "observation"

    def parts(observations: Sequence[Any]) -> Sequence[Any]:
        for key in path:
            observations = list(map(operator.itemgetter(key), observations))
        return observations

    if _is_image(space):
        sensor = Sensor(name, _channels_first(np.empty(space.shape or ())).shape, png=True)
        return Reading(sensor, lambda seen: np.array([_channels_first(np.asarray(x, np.uint8)) for x in parts(seen)]))
    if isinstance(space, spaces.Box):
        sensor = Sensor(name, (spaces.flatdim(space),))
        return Reading(sensor, lambda seen: np.array(parts(seen)).reshape(len(seen), -1))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):  # choices become one-hot
        sensor = Sensor(name, (spaces.flatdim(space),))
        return Reading(sensor, lambda seen: np.array([spaces.flatten(space, x) for x in parts(seen)]))
    raise MockError(
        f"its observation '{name}' is a {type(space).__name__}, which no Unity sensor can hold. "
        "Wrap the task so that it gives Box, Discrete, Dict or Tuple observations"
    )


def readings_of(space: spaces.Space) -> list[Reading]:
    """A sensor for each leaf of the space, in the order of their names."""
    return sorted((_reading(*leaf) for leaf in _leaves(space)), key=lambda reading: reading.sensor.name)


class Controls(NamedTuple):
    continuous_size: int
    branches: tuple[int, ...]
    actions: Callable[[np.ndarray, np.ndarray], Sequence[Any]]  # from rows of Unity's two kinds to each copy's


def controls_of(space: spaces.Space) -> Controls:
    """Unity's range, -1 to 1, spans a Box's bounds. An action that lacks a bound is passed on as it is."""
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        bounded = space.bounded_below & space.bounded_above
        low, high = np.where(bounded, space.low, -1), np.where(bounded, space.high, 1)

        def stretched(continuous: np.ndarray, _: np.ndarray) -> Any:
            actions = low + (continuous.reshape(-1, *low.shape) + 1) / 2 * (high - low)
            return actions.clip(space.low, space.high).astype(space.dtype)

        return Controls(low.size, (), stretched)
    if isinstance(space, spaces.Discrete):
        return Controls(0, (int(space.n),), lambda _, chosen: (chosen[:, 0] + space.start).tolist())
    if isinstance(space, spaces.MultiDiscrete | spaces.MultiBinary):
        is_binary = isinstance(space, spaces.MultiBinary)
        sizes, start = (np.full(space.shape, 2), 0) if is_binary else (space.nvec, space.start)  # type: ignore[union-attr]
        return Controls(
            0,
            tuple(sizes.ravel().tolist()),
            lambda _, chosen: list((chosen.reshape(-1, *sizes.shape) + start).astype(space.dtype)),
        )
    raise MockError(
        f"its actions are {space}. Wrap the task to take a Box of floats, Discrete, MultiDiscrete or MultiBinary"
    )
