"""A model's score in a scene."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from unity_bridge.api.models import Model, load
from unity_bridge.collecting.model_episodes import Episodes, ModelPlayer
from unity_bridge.common.console import logging_to_console
from unity_bridge.common.errors import BridgeError
from unity_bridge.envs.source import Env, open_pool
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics.intervals import estimate
from unity_bridge.networks.onnx_model import OnnxModel

MAX_EPISODES = 100_000
ModelOrPath = Model | str | os.PathLike


@dataclass(frozen=True)
class EvaluationReport:
    """The fields of `unity-bridge eval --json`. The last four are None where they do not apply."""

    behavior: str
    episodes: int
    deterministic: bool
    mean_reward: float
    interval: tuple[float, float] | None  # 95%, of the mean reward
    mean_length: float
    mean_group_reward: float | None = None
    wins: int | None = None
    draws: int | None = None
    losses: int | None = None

    def as_dict(self) -> dict[str, Any]:
        """As the command prints it."""
        return {key: x for key, x in dataclasses.asdict(self).items() if x is not None or key == "interval"}


def _session(model: ModelOrPath, seed: int) -> OnnxModel:
    return OnnxModel((model if isinstance(model, Model) else load(model)).content, seed % 2**31)


def play(
    model: ModelOrPath,
    env: Env,
    episodes: int,
    deterministic: bool,
    behavior: str | None,
    max_length: int,
    opponent: ModelOrPath | None = None,
    keep: Callable[[Transitions], None] | None = None,
    seed: int = 0,
    **player: Any,
) -> Episodes:
    if not 1 <= episodes <= MAX_EPISODES:
        raise BridgeError(f"--episodes must be from 1 to {MAX_EPISODES:,}.")
    own = _session(model, seed)
    rival = None if opponent is None else _session(opponent, seed + 1)  # or the two would draw the same numbers
    model_player = ModelPlayer(own, behavior, deterministic, rival)
    with open_pool(env, behavior=behavior, seed=seed, **player) as pool:
        return model_player.play(pool, episodes, max_length, keep)


def evaluate(
    model: ModelOrPath,
    env: Env = None,
    episodes: int = 100,
    *,
    deterministic: bool = False,
    behavior: str | None = None,
    opponent: ModelOrPath | None = None,
    max_length: int = 100_000,
    **player: Any,
) -> EvaluationReport:
    """Play the first `episodes` episodes that begin, with a model or its path, as `unity-bridge eval` does.

    `env` is as for `train`. Like Unity, the model samples its actions unless `deterministic` is set. It plays
    `behavior`, or else the first that it fits, and `opponent` plays the other teams. An episode of more than
    `max_length` decisions is an error. `player` takes `num_envs`, `seed`, `base_port`, `no_graphics`, `time_scale`,
    `timeout_wait`, `env_args` and `environment_parameters`. Raises BridgeError.
    """
    with logging_to_console():
        played = play(model, env, episodes, deterministic, behavior, max_length, opponent, None, **player)
    reward, further = estimate(played.rewards, np.mean), dict[str, Any]()
    if played.spec.group_size:
        further["mean_group_reward"] = float(np.mean([score.group_reward for score in played.scores]))
    if opponent is not None:
        results = np.sign([score.last_reward for score in played.scores]).tolist()
        further |= {"wins": results.count(1), "draws": results.count(0), "losses": results.count(-1)}
    interval = None if reward.low is None or reward.high is None else (reward.low, reward.high)
    length = float(np.mean(played.lengths))
    return EvaluationReport(played.spec.name, episodes, deterministic, reward.value, interval, length, **further)
