"""A model's score in a scene."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator, Sequence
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
    """The fields of `unity-bridge eval --json`. Those that do not apply are None."""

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
    scene_stats: dict[str, float] = dataclasses.field(default_factory=dict)  # from the scene's StatsRecorder

    def as_dict(self) -> dict[str, Any]:
        """As the command prints it."""
        return {key: x for key, x in dataclasses.asdict(self).items() if x not in (None, {}) or key == "interval"}


def _loaded(model: ModelOrPath) -> Model:
    return model if isinstance(model, Model) else load(model)


# Takes a model's place among those given, its behaviour, and what is to be shown its rows.
Play = Callable[[int, str | None, Callable[[Transitions], None] | None], Episodes]


@contextlib.contextmanager
def playing(
    models: Sequence[ModelOrPath],
    env: Env,
    episodes: int,
    deterministic: bool,
    behavior: str | None,
    max_length: int,
    opponent: ModelOrPath | None = None,
    seed: int = 0,
    **player: Any,
) -> Iterator[Play]:
    """Every file is checked before the player starts."""
    if not 1 <= episodes <= MAX_EPISODES:
        raise BridgeError(f"--episodes must be from 1 to {MAX_EPISODES:,}.")
    loaded, other = list(map(_loaded, models)), None if opponent is None else _loaded(opponent)

    def play(number: int, name: str | None, keep: Callable[[Transitions], None] | None) -> Episodes:
        own = OnnxModel(loaded[number].content, seed % 2**31)
        rival = None if other is None else OnnxModel(other.content, (seed + 1) % 2**31)  # or the two would draw alike
        return ModelPlayer(own, name, deterministic, rival).play(pool, episodes, max_length, keep)

    with open_pool(env, behavior=behavior, seed=seed, **player) as pool:
        yield play


def report_of(played: Episodes, deterministic: bool, had_opponent: bool) -> EvaluationReport:
    reward, further = estimate(played.rewards, np.mean), dict[str, Any](scene_stats=played.scene_stats)
    if played.spec.group_size:
        further["mean_group_reward"] = float(np.mean([score.group_reward for score in played.scores]))
    if had_opponent:
        results = np.sign([score.last_reward for score in played.scores]).tolist()
        further |= {"wins": results.count(1), "draws": results.count(0), "losses": results.count(-1)}
    interval = None if reward.low is None or reward.high is None else (reward.low, reward.high)
    count, length = len(played.scores), float(np.mean(played.lengths))
    return EvaluationReport(played.spec.name, count, deterministic, reward.value, interval, length, **further)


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
    with (
        logging_to_console(),
        playing([model], env, episodes, deterministic, behavior, max_length, opponent, **player) as play,
    ):
        return report_of(play(0, behavior, None), deterministic, opponent is not None)
