"""Difficulty levels: copies of a run's best model, each with the handicap that gives a wanted score."""

import dataclasses
import logging
import math
import os
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.api.evaluation import ModelOrPath
from unity_bridge.api.models import Model
from unity_bridge.checkpoints.files import BEST, candidates_in, read_checkpoint
from unity_bridge.checkpoints.old_model import OldModel
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.envs.source import Env
from unity_bridge.evaluation.intervals import GAME_RESULTS, mean_score
from unity_bridge.evaluation.model_player import Episodes
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.evaluation.variety import LADDER
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.tempering import tempered, usual_temperature
from unity_bridge.networks.actor import Actor
from unity_bridge.shipping.handicaps import LessSharp, Slower
from unity_bridge.shipping.search import find_strength
from unity_bridge.shipping.trials import MAX_LENGTH, Trials, model_to_ship, require_free, trials_of

log = logging.getLogger(__name__)

EPISODES, MOST_LEVELS = 50, 20
TOLERANCE = 0.07  # A level is on target within this share of the best score or, in games, within 7 points.
FEW_ACTIONS = 4  # With up to this many, each action may also be slowed alone.
STEADIER = 0.95  # Above this share of the best model's action changes, a level may in truth have more.
SHORTER = 0.9  # If resting shortens episodes to this share, then the agent is failing and not only slow.


@dataclass(frozen=True)
class Level:
    """Describes one model that `levels` has played. It holds the fields of an entry of `unity-bridge levels --json`."""

    path: str
    target: float | None  # It is None for the best model, which comes first for comparison.
    score: float  # This is the mean reward, a group's included. In a game it is the share of wins against the best.
    interval: tuple[float, float] | None  # 95%
    episodes: int
    is_on_target: bool
    handicap: str
    action_changes: list[float]  # These are as in `EvaluationReport`.
    scene_stats: dict[str, float]


class _Tested:
    """Holds one model, and all that its episodes so far have shown."""

    def __init__(self, model: bytes, trials: Trials) -> None:
        self.model, self._trials, self.seen = model, trials, SensorLog()
        self.scores: list[float] = []
        self.played: list[Episodes] = []
        self.losses: list[np.ndarray] = []  # These are the negative rewards of single decisions.
        self.always_allowed: Any = True  # This is a mask of the choices that no decision has forbidden.

    def play(self, count: int) -> None:
        self.played.append(self._trials.play(self.model, count, self._keep))
        self.scores += self.played[-1].scores

    def _keep(self, data: Transitions) -> None:
        if not self.played:  # The next call numbers its episodes from 0 again.
            self.seen.add(data)
        self.always_allowed &= data.observations.mask[data.obs_index].all(axis=0)
        self.losses.append(data.scene_reward[data.scene_reward < 0])

    def mean(self, values: Sequence[Any]) -> Any:
        """Return the mean over all episodes, given the mean of each call of `play`."""
        return np.average(values, axis=0, weights=[len(each.scores) for each in self.played])

    @property
    def length(self) -> float:
        return self.mean([statistics.fmean(each.lengths) for each in self.played])

    @property
    def action_changes(self) -> list[float]:
        changes = [each.action_changes for each in self.played]
        return self.mean(changes).tolist() if all(changes) else []

    @property
    def penalties(self) -> float:
        """The negative rewards per episode, such as for crashes, beyond what most decisions cost."""
        losses, decisions = -np.concatenate([[], *self.losses]), round(self.length * len(self.scores))
        usual = np.median(np.pad(losses, (0, max(decisions - len(losses), 0))))
        return float((losses - usual).clip(min=0).sum()) / len(self.scores)

    def level(self, path: Path, target: float | None, scale: float, handicap: str) -> Level:
        score = mean_score(self.scores, GAME_RESULTS if self._trials.is_game else None)
        is_near = target is None or abs(score.value - target) <= TOLERANCE * scale
        names = [name for name in self.played[0].scene_stats if all(name in x.scene_stats for x in self.played)]
        stats = {name: float(self.mean([each.scene_stats[name] for each in self.played])) for name in names}
        count, changes = len(self.scores), self.action_changes
        return Level(str(path), target, score.value, score.interval, count, is_near, handicap, changes, stats)


class _Ladder:
    """Holds one handicap, and the strengths at which it has been played. All levels share those."""

    def __init__(self, handicap: Slower | LessSharp, trials: Trials) -> None:
        self.handicap, self._trials = handicap, trials
        self.tested: dict[float, _Tested] = {}
        self._scores: dict[float, list[float]] = {}

    def _play(self, strength: float, count: int) -> None:
        if strength not in self.tested:
            self.tested[strength] = _Tested(self.handicap.model(strength), self._trials)
        (own := self.tested[strength]).play(count)
        self._scores[strength], words = own.scores, self.handicap.in_words(strength)
        log.info("%s: %.4g over %d episodes.", words.capitalize(), statistics.fmean(own.scores), len(own.scores))

    def strength_for(self, target: float, scale: float) -> float:
        return find_strength(self._play, self._scores, target, scale, self._trials.scene.episodes)


def _checkpoint_of(model: Model) -> Path:
    """Return the file with the weights of a model that lies in its run's folder."""
    run = StoredRun.around(model.path)
    if run and (behavior := run.behavior_of(model.path)):
        folder = run.folder / safe_name(behavior)
        is_last = model.path.parent.samefile(run.folder) and not model.path.stem.endswith(BEST)
        for path in filter(Path.is_file, candidates_in(folder) if is_last else [folder / f"{model.path.stem}.pt"]):
            return path
    raise BridgeError(f"levels needs the checkpoint of {model.path}. Give the folder of its run, with its .pt files.")


def _handicaps(checkpoint: Path, best: _Tested, is_game: bool) -> Iterator[Slower | LessSharp]:
    """Yield the handicaps that suit the model, those that look most natural first."""
    spec, content = best.played[0].spec, read_checkpoint(checkpoint)
    actor: Actor | None = OldModel(checkpoint, content, spec).actor
    if actor is None or actor.spec.team_size:
        raise BridgeError(
            f"levels cannot change the network in {checkpoint}. It needs one that moves a single agent, and of stock's "
            "networks one without attention or goals. Train on with bridge_ppo and --initialize-from."
        )
    actor.spec.require_layout_of(spec, "the scene")
    temperature, samples = content.get("best", {}).get("temperature"), OnnxModel(best.model).has_chance
    # A rest is a branch's first choice. If the scene ever forbids that, it is a move like any other, as on a board.
    continuous, starts = spec.actions.continuous, np.cumsum([0, *spec.actions.branches])[:-1]
    resting = [continuous + i for i, start in enumerate(starts) if not is_game and best.always_allowed[start]]
    if slowed := (*range(continuous), *resting):
        as_shipped = actor if temperature is None else tempered(actor, temperature)
        singles = [(each,) for each in slowed] if 1 < len(slowed) <= FEW_ACTIONS else []
        yield from (Slower(as_shipped, samples, each) for each in (slowed, *singles))
    actor.network = dataclasses.replace(actor.network, deterministic=False)
    stakes = max(abs(each.score) for each in best.played[0].episodes)
    if usual := usual_temperature(actor, stakes):
        yield LessSharp(actor, temperature or usual * (1 if samples else LADDER[0]))


def _choose(ladders: Sequence[_Ladder], best: _Tested, target: float, scale: float) -> tuple[_Tested, str]:
    """Return the first handicap that hits the target without a flaw, or else the one with the fewest flaws."""
    found = []
    for ladder in ladders:
        own = ladder.tested[strength := ladder.strength_for(target, scale)]
        miss = max(abs(statistics.fmean(own.scores) - target) - TOLERANCE * scale, 0)
        fails = isinstance(way := ladder.handicap, Slower) and way.rests and own.length < SHORTER * best.length
        jerks = sum(own.action_changes) - STEADIER * sum(best.action_changes)
        flaws = max(own.penalties - best.penalties, 0) / scale + max(jerks, 0)
        found.append(((miss, fails, flaws), own, ladder.handicap.in_words(strength)))
        if not any(found[-1][0]):
            break
    return min(found, key=lambda each: each[0])[1:]


def levels(
    run: ModelOrPath,
    env: Env = None,
    *,
    scores: Sequence[float],
    out: str | os.PathLike,
    episodes: int = EPISODES,
    force: bool = False,
    behavior: str | None = None,
    max_length: int = MAX_LENGTH,
    **player: Any,
) -> list[Level]:
    """Write one model into the folder `out` for each wanted score, and describe them after the run's best model.

    Each is that model, made slower or less sharp. Under self-play, a score is the share of wins against the best
    model, where a draw counts half. A handicap plays `episodes` episodes at first, and more where it is near its
    target. Existing files are replaced only with `force`. The other arguments are those of `evaluate`. Raises
    BridgeError.
    """
    targets = sorted(set(map(float, scores)), reverse=True)
    if not 1 <= len(targets) <= MOST_LEVELS or not all(map(math.isfinite, targets)):
        raise BridgeError(f"--scores takes 1 to {MOST_LEVELS} finite numbers, such as 3,4.5.")
    checkpoint = _checkpoint_of(model := model_to_ship(run, behavior))
    paths = [Path(out, f"{checkpoint.parent.name}-level-{target:.10g}.onnx") for target in targets]
    require_free(paths, model, force)
    with trials_of(model, env, episodes, False, behavior, max_length, **player) as trials:
        if trials.is_game and not 0 < targets[-1] <= targets[0] < 1:
            raise BridgeError("Under self-play a level is a share of wins against the best model, such as 0.25,0.4.")
        (best := _Tested(model.content, trials)).play(2 * episodes)
        made = [first := best.level(model.path, None, 0, "none")]
        if targets[0] > (first.interval[1] if first.interval else first.score):
            raise BridgeError(
                f"The best model scores {first.score:.4g}, so no level can score {targets[0]:g}. Nothing was written. "
                "Give lower --scores."
            )
        if not (ladders := [_Ladder(each, trials) for each in _handicaps(checkpoint, best, trials.is_game)]):
            raise BridgeError(f"The network in {checkpoint} can be made neither slower nor less sharp.")
        for target, path in zip(targets, paths, strict=True):
            scale = 1.0 if trials.is_game else max(abs(first.score), first.score - target) or 1.0
            own, handicap = _choose(ladders, best, target, scale)
            write_atomically(path, trials.with_card(own.model, own.played[0].spec, own.scores, own.seen))
            made.append(own.level(path, target, scale, handicap))
    return made
