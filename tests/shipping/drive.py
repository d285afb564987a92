import gymnasium
import numpy as np
from gymnasium import spaces


class Drive(gymnasium.Env):
    """Twenty decisions, which together pay about 2 for driving the way that a cue points. It observes its speed."""

    observation_space = spaces.Box(-10, 10, (2,))

    def __init__(self, is_discrete=True, units=1.0, flip=False):
        self.action_space = spaces.Discrete(3) if is_discrete else spaces.Box(-1, 1, (1,))
        self._is_discrete, self._units, self._sign = is_discrete, units, -1 if flip else 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue, self._age, self._grip = self.np_random.choice([-1, 1]), 0, self.np_random.uniform(0.8, 1.2)
        return np.array([self._cue, 0], np.float32), {}

    def step(self, action):
        push = self._sign * ((0, 1, -1)[action] if self._is_discrete else float(action[0]))
        self._age += 1
        seen = np.array([self._cue, 0.01 * abs(push) * self._units], np.float32)
        return seen, 0.1 * push * self._cue * self._grip, self._age == 20, False, {}
