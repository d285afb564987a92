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
    """A task that shows its last action and age, pays its age, and terminates at once on the lowest first action."""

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


class Gate(gymnasium.Env):
    """Hybrid actions, of which one choice in three is legal, and only the info tells which. It shows two pictures."""

    action_space = spaces.Dict(push=spaces.Box(10, 20, (1,)), door=spaces.Discrete(3, start=1))
    observation_space = spaces.Dict(
        floats=spaces.Box(0, 1, (20, 24, 4)), frames=spaces.Box(0, 255, (2, 20, 24, 3), np.uint8)
    )

    def _outcome(self):
        self.mask[:] = np.arange(3) == self.np_random.integers(3)
        seen = {"floats": np.float32(PICTURE / 255), "frames": np.stack([PICTURE[..., :3], PICTURE[..., 1:]])}
        return seen, {"action_mask": {"door": self.mask, "push": None}}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = np.zeros(3, np.int8)
        return self._outcome()

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(self.mask[action["door"] - 1])
        seen, info = self._outcome()
        return seen, reward, False, False, info


gymnasium.register("Test/Gate-v0", Gate, max_episode_steps=3, disable_env_checker=True)
for kind in ACTIONS:
    gymnasium.register(f"Test/{kind}-v0", Echo, max_episode_steps=3, kwargs={"kind": kind})
