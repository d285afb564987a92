"""The gate, which tells whether a model still works in a new build of its game."""

import logging
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unity_bridge.api.evaluation import EvaluationReport, ModelOrPath, OpenScene, playing, report_of
from unity_bridge.common.console import logging_to_console
from unity_bridge.common.errors import BridgeError
from unity_bridge.diagnosis.findings import listed
from unity_bridge.envs.source import Env
from unity_bridge.evaluation.model_card import FEWEST_FOR_PEAKS, ModelCard, SensorCard, read_card
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.experience.specs import SensorSpec
from unity_bridge.shipping.trials import model_to_ship

log = logging.getLogger(__name__)

FALSE_ALARMS = 0.002  # The score of an unchanged build fails at most this often.
SHUFFLES = 5000
SMALL_LOSS = 0.02  # A score that has fallen by less than this share always passes.
FEWEST_EPISODES, FEWEST_STORED = 10, 5  # With fewer, hardly any fall could be told from chance.
MARGIN, SHARE_OUTSIDE = 0.1, 0.25  # A value must pass its range by this share of it, in this share of the episodes.
SHRUNK = 0.75  # A value has shrunk if no episode takes it to this share of its usual peak.


@dataclass(frozen=True)
class GateReport:
    """Says whether a build has passed, and why. It holds the fields under `gate` in `unity-bridge eval --json`."""

    passed: bool
    score: float  # This is the mean reward, a group's included, or else the mean result of the games.
    bar: float  # A lower score fails.
    trained_score: float | None  # This is the score that the model stores.
    problems: list[str]  # Each is a sentence, and a reason to fail.
    notes: list[str]  # These are differences that do not fail the build.
    evaluation: EvaluationReport


def bar_for(card: ModelCard, scores: Sequence[float]) -> float:
    """Return the lowest mean that chance would give these episodes if they were like the card's.

    This is a permutation test. A t-test would raise false alarms where a few episodes fail badly.
    """
    assert card.score is not None
    both, random, count = np.array([*card.scores, *scores]), np.random.default_rng(0), len(card.scores)
    stored_sums = np.array([random.choice(both, count, replace=False).sum() for _ in range(SHUFFLES)])
    falls = stored_sums / count - (both.sum() - stored_sums) / len(scores)
    by_chance = statistics.fmean(card.scores) - float(np.quantile(falls, 1 - FALSE_ALARMS, method="higher"))
    return min(by_chance - 1e-9 * np.abs(both).max(), card.score - SMALL_LOSS * abs(card.score))


def _changed_values(sensor: SensorSpec, card: SensorCard, episodes: np.ndarray) -> Iterator[tuple[bool, str]]:
    """Yield a sentence for each kind of change in a sensor's values, after whether it fails the build."""
    low, high, (lows, highs) = np.array(card.low), np.array(card.high), episodes.swapaxes(0, 1)
    margin = MARGIN * (high - low) + 1e-3 * np.maximum(-low, high) + 1e-6
    outside = ((lows < low - margin) | (highs > high + margin)).mean(axis=0) > SHARE_OUTSIDE
    peak = np.array(card.peak) if card.peak and len(episodes) >= FEWEST_FOR_PEAKS else 0
    shrunk = ~outside & (np.abs(episodes).max(axis=(0, 1)) < SHRUNK * peak - 1e-6)
    # A value that stays put within each episode may be one that the scene draws once, when it starts.
    moves = (highs > lows).any(axis=0)
    for changed, how in ((outside, "have left their trained range"), (shrunk, "have become much smaller")):
        for fails in (True, False):
            if (at := changed & (moves == fails)).any():
                yield (
                    fails,
                    f"In sensor {sensor}, the values at {listed(np.flatnonzero(at).tolist())} {how}: they were from "
                    f"{low[at].min():.3g} to {high[at].max():.3g}, and are now from {lows[:, at].min():.3g} to "
                    f"{highs[:, at].max():.3g}.",
                )


def _changes(sensors: Sequence[SensorSpec], card: ModelCard, seen: SensorLog) -> Iterator[tuple[bool, str]]:
    for index, (sensor, stored) in enumerate(zip(sensors, card.sensors, strict=False)):
        if sensor.name != stored.name:
            yield False, f"Sensor {sensor} has the place of {stored.name[:100]!r}. Unity orders sensors by their names."
        if (episodes := seen.extremes(index)) is not None and len(stored.low) == sensor.size:
            yield from _changed_values(sensor, stored, episodes)


def judge(scene: OpenScene, behavior: str | None, at_least: float | None, card: ModelCard | None) -> GateReport:
    """Play the scene's model, and hold it to a fixed bar, to its card, or to both."""
    played = scene(0, behavior, (seen := SensorLog()).add)
    score, bar = statistics.fmean(played.scores), -math.inf if at_least is None else at_least
    if (trained := card.score if card and played.results is None else None) is not None:
        assert card is not None
        bar = max(bar, bar_for(card, played.scores))
    changes = list(_changes(played.spec.sensors, card, seen)) if card else []
    # Rewards are float32, so ten times 0.1 must count as 1.
    if score < bar and not math.isclose(score, bar, rel_tol=1e-6):
        before = "" if trained is None else f" It was {trained:.4g} when the model was made."
        changes.insert(0, (True, f"The score, {score:.4g}, is below the bar of {bar:.4g}.{before}"))
    problems, notes = ([text for fails, text in changes if fails == kind] for kind in (True, False))
    return GateReport(not problems, score, bar, trained, problems, notes, report_of(played, scene.deterministic))


def gate(
    model: ModelOrPath,
    env: Env = None,
    episodes: int = 100,
    *,
    at_least: float | None = None,
    as_trained: bool = False,
    deterministic: bool = False,
    behavior: str | None = None,
    opponent: ModelOrPath | None = None,
    max_length: int = 100_000,
    **player: Any,
) -> GateReport:
    """Test whether a model, or a run's best model, still works in `env`. The result's `passed` has the answer.

    It fails if its mean score is below `at_least`. With `as_trained` it plays under the environment parameters that
    it stores, and fails if its score has fallen by more than chance explains, or if observations have left their
    trained range. The other arguments are those of `evaluate`. Raises BridgeError if the model cannot be played.
    """
    if at_least is None and not as_trained:
        raise BridgeError("The gate needs a bar. Give at_least, as_trained=True, or both.")
    if at_least is not None and not math.isfinite(at_least):
        raise BridgeError(f"--at-least must be a finite number, and it is {at_least}.")
    with logging_to_console():
        own, card = model_to_ship(model, behavior), None
        if as_trained:
            card = read_card(own.path, own.content)
            _require_a_bar(str(own.path), card, at_least is not None, opponent is not None, episodes)
            assert card is not None
            log.info("The model is from the run %r.", card.run[:200])
            behavior, max_length = behavior or card.behavior, min(max_length, card.max_length)
            if not (player.get("lessons") or callable(env)):
                player["environment_parameters"] = card.parameters | dict(player.get("environment_parameters") or {})
        cuts_off = card is not None and max_length == card.max_length
        with playing(
            [own], env, episodes, deterministic, behavior, max_length, opponent, cuts_off=cuts_off, **player
        ) as scene:
            return judge(scene, behavior, at_least, card)


def _require_a_bar(name: str, card: ModelCard | None, has_own: bool, has_opponent: bool, episodes: int) -> None:
    if card is None:
        raise BridgeError(
            f"{name} stores no score, so --as-trained has no bar. A run's -best.onnx stores one after its play-off, as "
            "do the models of distill and levels. For any other model, use --at-least."
        )
    if (len(card.scores) < FEWEST_STORED or has_opponent) and not has_own:
        why = "no score against this opponent" if has_opponent else "no score, as it played games or too few episodes"
        raise BridgeError(f"{name} stores {why}. Give a bar with --at-least. For a game, add --opponent too.")
    if episodes < FEWEST_EPISODES:
        raise BridgeError(f"--as-trained needs at least {FEWEST_EPISODES} --episodes to tell a change from chance.")
