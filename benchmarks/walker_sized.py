"""The size of Unity's Walker, 243 observations and 39 actions, with next to no simulation. It is for timing only."""

import gymnasium
import numpy as np

OBSERVATIONS, ACTIONS = 243, 39
EPISODE = 100  # stock learns only from finished trajectories, so long ones would bunch its updates


class WalkerSized(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (OBSERVATIONS,))
    action_space = gymnasium.spaces.Box(-1, 1, (ACTIONS,))

    def _observe(self) -> np.ndarray:
        return self.np_random.standard_normal(OBSERVATIONS, np.float32)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self._observe(), -float(action @ action) / ACTIONS, False, False, {}


gymnasium.register("Walker-v0", WalkerSized, max_episode_steps=EPISODE)
