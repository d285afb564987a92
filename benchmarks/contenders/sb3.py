"""stable-baselines3's PPO over `UnityEnvironment`, with the network and the settings of an ML-Agents config.

python benchmarks/contenders/sb3.py SCENE FOLDER PORT CONFIG [the player's arguments]
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from gymnasium.spaces import Box
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.environment import UnityEnvironment
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from unity_bridge.mock.launcher import write_launcher


class Agents(VecEnv):
    """Each agent is one environment. They must all decide on the same tick, and in the same order."""

    def __init__(self, unity: UnityEnvironment) -> None:
        unity.reset()
        self._unity, ((self._name, spec),) = unity, unity.behavior_specs.items()
        self._first = unity.get_steps(self._name)[0]
        seen, actions = spec.observation_specs[0].shape, (spec.action_spec.continuous_size,)
        super().__init__(len(self._first), Box(-np.inf, np.inf, seen), Box(-3, 3, actions))

    def reset(self) -> np.ndarray:
        return self._first.obs[0]

    def step_async(self, actions: np.ndarray) -> None:
        self._unity.set_actions(self._name, ActionTuple(continuous=actions / 3))  # as ML-Agents scales them

    def step_wait(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[dict[str, Any]]]:
        rewards, done = np.zeros(self.num_envs), np.zeros(self.num_envs, bool)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        while True:  # an episode that ends between two decisions has a message of its own
            self._unity.step()
            deciding, ended = self._unity.get_steps(self._name)
            for index, agent in enumerate(ended.agent_id):
                row = self._first.agent_id_to_index[agent]
                rewards[row], done[row] = ended.reward[index], True
                infos[row] = {
                    "terminal_observation": ended.obs[0][index],
                    "TimeLimit.truncated": ended.interrupted[index],
                }
            if len(deciding):
                return deciding.obs[0], np.where(done, rewards, deciding.reward), done, infos

    def close(self) -> None:
        self._unity.close()

    def _nothing(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    get_attr = set_attr = env_method = env_is_wrapped = _nothing


def main(scene: str, folder: str, port: str, config: str, *env_args: str) -> None:
    (settings,) = yaml.safe_load(Path(config).read_bytes())["behaviors"].values()
    given, network = settings["hyperparameters"], settings["network_settings"]
    torch.set_num_threads(1)  # as ML-Agents chooses on two cores, and the quicker for so small a network
    build = str(write_launcher(scene, Path(folder)))
    unity = UnityEnvironment(build, base_port=int(port), additional_args=list(env_args), log_folder=folder)
    agents, layers = Agents(unity), [network["hidden_units"]] * network["num_layers"]
    PPO(
        "MlpPolicy",
        VecNormalize(agents, norm_reward=False),
        learning_rate=given["learning_rate"],
        n_steps=given["buffer_size"] // agents.num_envs,
        batch_size=given["batch_size"],
        n_epochs=given["num_epoch"],
        gae_lambda=given["lambd"],
        clip_range=given["epsilon"],
        ent_coef=given["beta"],
        policy_kwargs={"net_arch": {"pi": layers, "vf": layers}, "activation_fn": torch.nn.SiLU},
        device="cpu",
    ).learn(settings["max_steps"])


if __name__ == "__main__":
    main(*sys.argv[1:])
