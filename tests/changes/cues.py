"""A task that is learned in a second, and that can be changed as a game would be."""

import functools
import shutil

import gymnasium
import numpy as np

import unity_bridge
from tests.support.running import api_train

PPO = {
    "trainer_type": "bridge_ppo",
    "hyperparameters": {"batch_size": 100, "buffer_size": 400, "learning_rate": 0.01},
    "network_settings": {"hidden_units": 16, "normalize": True},
    "reward_signals": {"extrinsic": {"gamma": 0.5}},
    "summary_freq": 400,
}
STEPS = 6000


class Cues(gymnasium.Env):
    """Four guesses at a shown value. Each pays 1 less three times its error, so about 3.5 in all once it is learned."""

    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, sign=1, units=1, pay=1, noise=0, extra=0):
        self._sign, self._units, self._pay, self._noise, self._extra = sign, units, pay, noise, extra
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (1 + extra,))

    def _show(self):
        self._shown = self.np_random.uniform(-0.8, 0.8, 1 + self._extra)
        return np.float32(self._shown * self._units)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._left = 4
        return self._show(), {}

    def step(self, action):
        self._left -= 1
        reward = 1 - 3 * abs(action[0] - self._sign * self._shown[0]) + self._noise * self.np_random.standard_t(3)
        return self._show(), float(self._pay * reward), not self._left, False, {}


def train(folder, steps, scene=None, settings=PPO, bridge=None, **keywords):
    config = {"behaviors": {"Cues": settings | {"max_steps": steps}}, "bridge": bridge}
    return api_train(folder, config, functools.partial(Cues, **scene or {}), **{"num_envs": 20, "seed": 0} | keywords)


def score(model, **scene):
    return unity_bridge.evaluate(model, functools.partial(Cues, **scene), 200, num_envs=20).mean_reward


def copied(source, folder, run_id="run"):
    return shutil.copytree(source, folder / "results" / run_id)
