"""Gymnasium tasks whose every number is known. A player finds them as `tests.mock.gym_tasks:<id>`."""

import gymnasium
import numpy as np
from gymnasium import spaces

PICTURE = np.arange(20 * 24 * 4).reshape(20, 24, 4).astype(np.uint8)
ACTIONS = {
    "Box": spaces.Box(np.float32([0, -4]), np.float32([10, 2])),
    "Discrete": spaces.Discrete(3, start=-1),
    "MultiDiscrete": spaces.MultiDiscrete([2, 4], start=[5, 0]),
    "Text": spaces.Text(3),
}


class Echo(gymnasium.Env):
    """It shows its last action and its age, pays its age, and truly ends at once on the lowest first action."""

    def __init__(self, kind):
        self.action_space = ACTIONS[kind]
        self.observation_space = spaces.Dict(
            echo=spaces.Box(-10, 10, (2,)),
            eyes=spaces.Dict(
                grey=spaces.Box(0, 255, (20, 24), np.uint8), rgba=spaces.Box(0, 255, (20, 24, 4), np.uint8)
            ),
            age=spaces.Discrete(4),
        )

    def _seen(self, action):
        return {"echo": np.resize(action, 2), "eyes": {"grey": PICTURE[..., 0], "rgba": PICTURE}, "age": self.age}

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self._seen(0), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.age += 1
        return self._seen(action), self.age, np.ravel(action)[0] == -1, False, {}


for kind in ACTIONS:
    gymnasium.register(f"Test/{kind}-v0", Echo, max_episode_steps=3, kwargs={"kind": kind})
