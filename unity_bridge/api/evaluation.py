"""A model's score in a scene."""

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.api.models import Model, load
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.collecting.referee import DRAW
from unity_bridge.common.console import logging_to_console
from unity_bridge.common.errors import BridgeError
from unity_bridge.envs.pool import EnvPool
from unity_bridge.envs.source import Env, open_pool
from unity_bridge.evaluation.contestants import RANDOM, Contestant
from unity_bridge.evaluation.intervals import GAME_RESULTS, mean_score
from unity_bridge.evaluation.matches import Matches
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
    episodes: int  # Against opponents, this counts games.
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
    score: float | None = None  # This is the mean result of the games, where a win is 1 and a draw 0.5.
    score_interval: tuple[float, float] | None = None
    rating: float | None = None  # It comes from a round robin, and is on Elo's scale, where random play is 0.
    rating_interval: tuple[float, float] | None = None
    # This has each continuous action's mean change between decisions, and then how often each branch's choice changes.
    action_changes: list[float] | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return the fields as the command prints them."""
        return {key: x for key, x in dataclasses.asdict(self).items() if x not in (None, {}) or key == "interval"}


# It is a loaded model, a run, or None for random play.
_Source = Model | StoredRun | None


def _loaded(model: ModelOrPath) -> Model | None:
    return model if isinstance(model, Model) else None if model == RANDOM else load(model)


def _loaded_opponent(opponent: ModelOrPath) -> _Source:
    if isinstance(opponent, Model) or opponent == RANDOM or not Path(opponent).is_dir():
        return _loaded(opponent)
    if not (run := StoredRun(Path(opponent))).behaviors():
        raise BridgeError(f"{opponent} has no .onnx model. --opponent takes a model, a run's folder, or {RANDOM}.")
    return run


def _run_of(source: _Source) -> StoredRun | None:
    return StoredRun.around(source.path) if isinstance(source, Model) else source


@dataclass
class OpenScene:
    """A scene that is running, with the models that are to play in it."""

    open_pool: Callable[[], EnvPool]  # It closes the pool that it opened before.
    models: list[Model | None]
    opponents: list[_Source]  # It has one, or none.
    episodes: int
    deterministic: bool
    max_length: int
    cuts_off: bool
    seed: int
    run: StoredRun | None  # Its models play the other behaviours beside a model that lies in no run.

    def __post_init__(self) -> None:
        self._companion = functools.cache(self._load_companion)
        self.start()

    def start(self) -> None:
        """Start new players, in which nothing is left of earlier episodes."""
        self.pool = self.open_pool()
        self.matches = Matches(self.pool, self.max_length, self.cuts_off)

    def __call__(self, number: int, behavior: str | None, keep: Callable[[Transitions], None] | None) -> Episodes:
        """Play the model at this place in the list. Without an opponent, `keep` is shown its rows."""
        player = self.contestant(number, behavior)
        if not self.opponents:
            return ModelPlayer(player).play(self.pool, self.episodes, self.max_length, keep, self.cuts_off)
        return self.matches.play(player, self._contestant(self.opponents[0], None, self.seed - 1), self.episodes)

    def contestant(self, number: int, behavior: str | None) -> Contestant:
        """Return the model at this place in the list, ready to play."""
        return self._contestant(self.models[number], behavior, self.seed + number)

    def _contestant(self, source: _Source, behavior: str | None, seed: int) -> Contestant:
        """Each has its own seed, or two that meet would draw the same random numbers."""
        if source is None:
            return Contestant.random(seed % 2**31, behavior)
        run, model = _run_of(source), None
        if isinstance(source, Model):
            model = OnnxModel(source.content, seed % 2**31)
            if self.deterministic and not model.can_be_deterministic:
                raise BridgeError("This model has no deterministic outputs. Leave out --deterministic.")
            if behavior is None and run and len(run.behaviors()) > 1:
                behavior = run.behavior_of(source.path)  # Another of its behaviours may have the same sensors.
        folder = next((each.folder for each in (run, self.run) if each), None)
        return Contestant(model, behavior, self.deterministic, functools.partial(self._companion, folder))

    def _load_companion(self, folder: Path | None, behavior: str) -> OnnxModel | None:
        if folder is None or (path := StoredRun(folder).model_of(behavior)) is None:
            return None
        log.info("%s is played by %s.", behavior, path)
        return OnnxModel(load(path).content, (self.seed - 2) % 2**31)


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
) -> Iterator[OpenScene]:
    """Open the scene for these models. Every file is checked first.

    If the first model lies in a run's folder, the scene gets that run's environment parameters. The behaviours that a
    model does not play get the models of its own run.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise BridgeError(f"--episodes must be from 1 to {MAX_EPISODES:,}.")
    loaded, opponents = list(map(_loaded, models)), [] if opponent is None else [_loaded_opponent(opponent)]
    first = next(filter(None, (*loaded, *opponents)), None)
    if (run := _run_of(first)) is None and lessons:
        name = first.path if isinstance(first, Model) else RANDOM
        raise BridgeError(
            f"--lesson needs the run's configuration.yaml, and there is none for {name}. Use --parameter."
        )
    if run is not None and not callable(env):
        given = dict(player.get("environment_parameters") or {})
        player["environment_parameters"] = run.parameters(lessons, leave_out=given) | given
    with contextlib.ExitStack() as players:

        def new_pool() -> EnvPool:
            players.close()
            pool = open_pool(env, behavior=behavior, seed=seed, has_rivals=bool(opponents), **player)
            return players.enter_context(pool)

        yield OpenScene(new_pool, loaded, opponents, episodes, deterministic, max_length, cuts_off, seed, run)


def counted(results: Sequence[float]) -> tuple[int, int, int]:
    """Return the numbers of wins, draws and losses."""
    return sum(each > DRAW for each in results), results.count(DRAW), sum(each < DRAW for each in results)


def report_of(played: Episodes, deterministic: bool) -> EvaluationReport:
    """Sum up a model's episodes."""
    reward, further = mean_score(played.rewards), dict[str, Any](scene_stats=played.scene_stats)
    further["action_changes"] = list(played.action_changes) or None
    if played.spec.group_size:
        further["mean_group_reward"] = float(np.mean([each.group_reward for each in played.episodes]))
    if played.results is not None:
        score = mean_score(played.scores, GAME_RESULTS)
        further |= zip(("wins", "draws", "losses"), counted(played.scores), strict=True)
        further |= {"score": score.value, "score_interval": score.interval}
    count, length = len(played.scores), float(np.mean(played.lengths))
    return EvaluationReport(played.spec.name, count, deterministic, reward.value, reward.interval, length, **further)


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
    `behavior`, or else the first that it fits. An episode of more than `max_length` decisions is an error. `player`
    takes `num_envs`, `seed`, `base_port`, `no_graphics`, `time_scale`, `timeout_wait`, `env_args`, `side_channels` and
    `environment_parameters`.

    `opponent` is a model or a run's folder. It plays the other teams, the two change sides where the sides are alike,
    and `episodes` then counts games. Either may be "random", for random play.

    A model in a run's folder is played with that run's environment parameters, and beside its models of the other
    behaviours. Raises BridgeError.
    """
    with (
        logging_to_console(),
        playing([model], env, episodes, deterministic, behavior, max_length, opponent, **player) as play,
    ):
        return report_of(play(0, behavior, None), deterministic)
