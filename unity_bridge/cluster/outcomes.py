"""Describes how a sweep's trials ended, and picks the config that won."""

import math
import statistics
from collections import defaultdict
from typing import Any, NamedTuple

from unity_bridge.config.sweep import SEED, Sweep


class Outcome(NamedTuple):
    """Holds the result of one trial. `drawn` has the parameter values that the search gave it."""

    name: str
    drawn: dict[str, Any]
    state: str  # This is "finished", "stopped" or "failed".
    score: float | None  # This is the model's score, if the sweep ranks models and this one could be played.
    metric: float | None  # This is the sweep's metric at the end of the training curve.


class Winner(NamedTuple):
    """Holds the trials of the best config, and their means. `score` is None if it won by its training curves."""

    trials: list[Outcome]
    score: float | None
    metric: float


def best_of(outcomes: list[Outcome], sweep: Sweep) -> Winner | None:
    """Return the config with the best mean over its seeds, or None if every trial failed.

    Models' scores are comparable however long each was trained. Training curves are not, so they only break ties and
    order the configs without a score. Among those, a config that finished beats one that was stopped.
    """
    by_config: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.state != "failed" and outcome.metric is not None:
            by_config[sweep.config_id(outcome.drawn)].append(outcome)

    def averaged(trials: list[Outcome]) -> Winner:
        scores = [each.score for each in trials if each.score is not None]
        metric = statistics.fmean(each.metric for each in trials if each.metric is not None)
        return Winner(trials, statistics.fmean(scores) if scores else None, metric)

    def rank(config: Winner) -> tuple[float, ...]:
        is_scored = config.score is not None
        # A config with more seeds ranks higher, because a missing seed may have been the worst one.
        seeds = {each.drawn.get(SEED) for each in config.trials if each.score is not None or not is_scored}
        return (
            is_scored,
            len(seeds),
            -math.inf if config.score is None else sweep.sign * config.score,
            all(each.state == "finished" for each in config.trials),
            sweep.sign * config.metric,
        )

    return max(map(averaged, by_config.values()), key=rank, default=None)
