"""One Unity agent's Gymnasium spaces."""

import numpy as np
from gymnasium import spaces

from unity_bridge.envs.layout import joined_actions, joined_sensors
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec


def observation_space(spec: BehaviorSpec) -> spaces.Space:
    """Return an unbounded Box for each sensor, in a Dict if there are several.

    Unity sends no bounds, and even an image may hold any number if it comes from a grid sensor.
    """
    joined = joined_sensors([spaces.Box(-np.inf, np.inf, sensor.shape, np.float32) for sensor in spec.sensors])
    return spaces.Dict(joined) if isinstance(joined, dict) else joined


def action_space(spec: ActionSpec) -> spaces.Space:
    """Return a Box for continuous actions, a Discrete or MultiDiscrete for branches, or a Dict of both."""
    sizes = spec.branches or (1,)
    choices = spaces.Discrete(sizes[0]) if len(sizes) == 1 else spaces.MultiDiscrete(np.array(sizes))
    joined = joined_actions(spec, spaces.Box(-1, 1, (spec.continuous,), np.float32), choices)
    return spaces.Dict(joined) if isinstance(joined, dict) else joined
