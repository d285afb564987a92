"""A model's score in a scene."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unity_bridge.api.models import Model, load
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.console import logging_to_console
from unity_bridge.common.errors import BridgeError
from unity_bridge.envs.source import Env, open_pool
from unity_bridge.evaluation.intervals import mean_score
from unity_bridge.evaluation.model_player import Episodes, ModelPlayer
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export.onnx_model import OnnxModel

log = logging.getLogger(__name__)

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
    # These come from the scene's StatsRecorder.
    scene_stats: dict[str, float] = dataclasses.field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as the command prints them."""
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
    lessons: Sequence[str] = (),
    cuts_off: bool = False,
    **player: Any,
) -> Iterator[Play]:
    """Open the scene, and give a function that plays one of the models in it. Every file is checked first.

    If the first model lies in a run's folder, the scene gets that run's environment parameters, and its other
    behaviours get that run's models.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise BridgeError(f"--episodes must be from 1 to {MAX_EPISODES:,}.")
    loaded, other = list(map(_loaded, models)), None if opponent is None else _loaded(opponent)
    run = StoredRun.around(loaded[0].path)
    if lessons and run is None:
        raise BridgeError(
            f"--lesson needs the run's configuration.yaml, and there is none for {loaded[0].path}. Use --parameter."
        )
    if run is not None and not callable(env):
        given = dict(player.get("environment_parameters") or {})
        player["environment_parameters"] = run.parameters(lessons, leave_out=given) | given

    @functools.cache
    def companion_for(name: str) -> OnnxModel | None:
        if run is None or (path := run.model_of(name)) is None:
            log.info("%s has no model here, so its agents get actions of zero.", name)
            return None
        log.info("%s is played by %s.", name, path)
        return OnnxModel(load(path).content, (seed + 2) % 2**31)

    def play(number: int, name: str | None, keep: Callable[[Transitions], None] | None) -> Episodes:
        own = OnnxModel(loaded[number].content, seed % 2**31)
        # The opponent has another seed, or the two would draw the same random numbers.
        rival = None if other is None else OnnxModel(other.content, (seed + 1) % 2**31)
        if name is None and (own_run := StoredRun.around(loaded[number].path)) and len(own_run.behaviors()) > 1:
            name = own_run.behavior_of(loaded[number].path)  # Another of its behaviours may have the same sensors.
        return ModelPlayer(own, name, deterministic, rival, companion_for).play(
            pool, episodes, max_length, keep, cuts_off
        )

    with open_pool(env, behavior=behavior, seed=seed, **player) as pool:
        yield play


def report_of(played: Episodes, deterministic: bool) -> EvaluationReport:
    """Sum up a model's episodes."""
    reward, further = mean_score(played.rewards), dict[str, Any](scene_stats=played.scene_stats)
    if played.spec.group_size:
        further["mean_group_reward"] = float(np.mean([each.group_reward for each in played.episodes]))
    if played.are_games:
        results = played.scores
        further |= {"wins": results.count(1), "draws": results.count(0.5), "losses": results.count(0)}
    interval = None if reward.low is None or reward.high is None else (reward.low, reward.high)
    count, length = len(played.episodes), float(np.mean(played.lengths))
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
    `timeout_wait`, `env_args`, `side_channels` and `environment_parameters`.

    A model in a run's folder is played with that run's environment parameters, and beside its models of the other
    behaviours. Raises BridgeError.
    """
    with (
        logging_to_console(),
        playing([model], env, episodes, deterministic, behavior, max_length, opponent, **player) as play,
    ):
        return report_of(play(0, behavior, None), deterministic)
