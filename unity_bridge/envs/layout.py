"""How a Unity behaviour's observations and actions look from Python, in the adapters and in `predict` alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.export import tensor_names


def joined_sensors(sensors: Sequence[Any]) -> Any:
    """Return a lone sensor's values, or else a dict of all under the names of the model's inputs."""
    return sensors[0] if len(sensors) == 1 else {tensor_names.observation(i): each for i, each in enumerate(sensors)}


def split_sensors(given: Any, count: int) -> list[np.ndarray]:
    """Return an array for each sensor, reversing `joined_sensors`. Several sensors may also come as a list."""
    names = [tensor_names.observation(index) for index in range(count)]
    if isinstance(given, Mapping):
        parts = [given[name] for name in names] if set(given) == set(names) else []
    else:
        parts = [given] if count == 1 else list(given) if isinstance(given, list | tuple) else []
    if len(parts) != count:
        raise BridgeError(f"The model has {count} sensor(s). Give a dict with the keys {', '.join(names)}.")
    return list(map(np.asarray, parts))


def joined_actions(spec: ActionSpec, continuous: Any, discrete: Any) -> Any:
    """Return the continuous or the discrete actions, or a dict of both if the behaviour has both kinds."""
    if spec.continuous and spec.branches:
        return {"continuous": continuous, "discrete": discrete}
    return continuous if spec.continuous else discrete


def split_actions(spec: ActionSpec, given: Any, rows: int) -> Actions:
    """Return Actions for `rows` agents, reversing `joined_actions`. Raise BridgeError if they do not fit `spec`."""
    try:
        if spec.continuous and spec.branches:
            continuous, discrete = given["continuous"], given["discrete"]
        else:
            continuous, discrete = (given, ()) if spec.continuous else ((), given)
        values = np.asarray(continuous, np.float32).reshape(rows, spec.continuous)
        choices = np.asarray(discrete, np.int64).reshape(rows, len(spec.branches))
    except (LookupError, TypeError, ValueError) as error:
        raise BridgeError(f"The actions do not fit {rows} agent(s) with {spec}: {error}") from error
    if not np.isfinite(values).all() or ((choices < 0) | (choices >= np.array(spec.branches, np.int64))).any():
        raise BridgeError(f"An action is NaN, infinite, or past its branch's size. The behaviour has {spec}.")
    return Actions(values, choices)
