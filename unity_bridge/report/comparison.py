"""Compares runs by their learning curves, and sums up the results over the seeds of each config."""

import dataclasses
import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation.intervals import mean_over_seeds
from unity_bridge.metrics import schema
from unity_bridge.metrics.sink import Row
from unity_bridge.metrics.stored_runs import behavior_folders, read_behavior, rows_with_seconds
from unity_bridge.report.names import behavior_name, run_names
from unity_bridge.report.seeds import Trial, seeds_among

log = logging.getLogger(__name__)

FINAL_SHARE = 0.1
THRESHOLD_SHARE = 0.95
MEASURES = ("final_reward", "steps_to_threshold", "seconds_to_threshold", "steps_per_second")
OTHER_MEASURES = {
    schema.ROLLOUT_GROUP_REWARD: "final_group_reward",
    schema.DIAG_RATING: "final_rating",
    schema.DIAG_ELO: "final_elo",
}


@dataclass(frozen=True)
class Curve:
    """Holds the learning curve of one behaviour in one run."""

    run: str
    behavior: str
    trial: Trial
    steps: np.ndarray
    seconds: np.ndarray
    rewards: np.ndarray
    steps_per_second: float
    tag: str = schema.ROLLOUT_EPISODE_REWARD
    others: "Mapping[str, Curve]" = field(default_factory=dict)  # These are its curves of `OTHER_MEASURES`, by tag.

    def by(self, tag: str) -> "Curve":
        """Return the run's curve of another measure, if it has that one."""
        others = {each: curve for each, curve in self.others.items() if each != tag or tag == schema.DIAG_RATING}
        return dataclasses.replace(self.others[tag], others=others) if tag in self.others else self

    @property
    def final_reward(self) -> float:
        """The mean reward over the last tenth of the steps.

        Summaries are weighted by their steps in that tenth, so a short last one cannot decide.
        """
        since = np.maximum(np.concatenate([[0], self.steps[:-1]]), (1 - FINAL_SHARE) * self.steps[-1])
        weights = np.maximum(self.steps - since, 0)
        return float(np.average(self.rewards, weights=weights) if weights.any() else self.rewards[-1])

    def results(self, threshold: float) -> dict[str, Any]:
        """Return the run's final reward and speed, and the steps and seconds that it took to reach `threshold`."""
        reached = np.flatnonzero(self.rewards >= threshold)
        return {
            "run": self.run,
            "steps": int(self.steps[-1]),
            "final_reward": self.final_reward,
            "steps_to_threshold": int(self.steps[reached[0]]) if len(reached) else None,
            "seconds_to_threshold": float(self.seconds[reached[0]]) if len(reached) else None,
            "steps_per_second": self.steps_per_second,
            **{OTHER_MEASURES[tag]: curve.final_reward for tag, curve in self.others.items()},
        }


@dataclass(frozen=True)
class Group:
    """Holds one behaviour's curves from runs that share a config and differ only in their seed."""

    name: str
    behavior: str
    threshold: float
    curves: list[Curve]
    note: str | None = None  # This says why they are kept apart from other runs, if that needs saying.

    def results(self) -> dict[str, Any]:
        """Return each run's results, and each measure's mean and interval over the seeds."""
        runs = [curve.results(self.threshold) for curve in self.curves]
        summary: dict[str, Any] = {
            "name": self.name,
            "behavior": self.behavior,
            "trainer": self.curves[0].trial.trainer,
            "note": self.note,
            "tag": self.curves[0].tag,
            "threshold": self.threshold,
            "seeds": len(runs),
            "reached": sum(run["steps_to_threshold"] is not None for run in runs),
        }
        for measure in MEASURES:
            values = [run[measure] for run in runs if run[measure] is not None]
            summary[measure] = mean_over_seeds(values)._asdict() if values else None
        for measure in OTHER_MEASURES.values():
            if values := [run[measure] for run in runs if measure in run]:
                summary[measure] = mean_over_seeds(values)._asdict()
        return {**summary, "runs": runs}


def _points(rows: list[tuple[Row, float]], tag: str) -> list[np.ndarray]:
    """Return arrays of a tag's steps, seconds and values, or an empty list if no row has the tag."""
    points = [(row.step, seconds, row.scalars[tag]) for row, seconds in rows if tag in row.scalars]
    return [np.array(column) for column in zip(*points, strict=True)]


def _read_curve(folder: Path, run: str, tag: str) -> Curve | None:
    rows = list(rows_with_seconds(read_behavior(folder)))
    if not _points(rows, tag):
        log.warning("%s has no %s, so it is left out.", folder, tag)
        return None
    (first, first_seconds), (last, last_seconds) = rows[0], rows[-1]
    # Speed is measured from the first summary on. That leaves out start-up, and steps whose files are gone.
    if last.step > first.step:
        speed = (last.step - first.step) / max(last_seconds - first_seconds, 1e-9)
    else:
        speed = last.step / max(last_seconds, 1e-9)
    which = (run, behavior_name(folder), Trial.read(folder, [row for row, _ in rows]))
    curves = {
        each: Curve(*which, points[0], points[1], points[2], speed, each)
        for each in (tag, *OTHER_MEASURES)
        if (points := _points(rows, each))
    }
    return dataclasses.replace(curves.pop(tag), others=curves)


def _group_name(curves: list[Curve]) -> str:
    names = [curve.run for curve in curves]
    shared = os.path.commonprefix(names)  # noqa: RUF071  (names, not paths)
    return (
        names[0]
        if len(names) == 1
        else f"{shared}*"
        if shared
        else ", ".join([*names[:3], *["..."] * (len(names) > 3)])
    )


def _by_best_measure(curves: list[Curve], may_use_rating: bool) -> list[Curve]:
    """Go by the rating if all finished runs have one, or by the group's reward if the agents' own is 0 throughout."""
    finished = [each for each in curves if not each.trial.stopped_short] or curves
    if may_use_rating and all(schema.DIAG_RATING in each.others for each in finished):
        for each in curves:
            if schema.DIAG_RATING not in each.others:
                log.warning("%s was stopped before its first rating, so it is left out.", each.run)
        return [each.by(schema.DIAG_RATING) for each in curves if schema.DIAG_RATING in each.others]
    if not any(each.rewards.any() for each in curves):
        return [each.by(schema.ROLLOUT_GROUP_REWARD) for each in curves]
    return curves


def compare(
    runs: Sequence[Path], threshold: float | None = None, tag: str = schema.ROLLOUT_EPISODE_REWARD
) -> list[Group]:
    """Read the runs' curves, and group those that are seeds of one experiment. Runs that stopped short come last.

    By default, a behaviour's threshold is 95% of the way from its lowest first reward to its best final one.
    """
    folders = list(dict.fromkeys(folder.resolve() for run in runs for folder in behavior_folders(run)))
    by_behavior: dict[str, list[Curve]] = defaultdict(list)
    for folder, run in zip(folders, run_names(folders), strict=True):
        if curve := _read_curve(folder, run, tag):
            by_behavior[curve.behavior].append(curve)
    if not by_behavior:
        raise BridgeError(f"None of these runs has {tag}: no episode ended before their last summary.")
    groups = []
    for behavior, curves in by_behavior.items():
        curves = _by_best_measure(curves, threshold is None and tag == schema.ROLLOUT_EPISODE_REWARD)
        start, best = min(curve.rewards[0] for curve in curves), max(curve.final_reward for curve in curves)
        level = min(best, start + THRESHOLD_SHARE * (best - start)) if threshold is None else threshold
        for places, note in seeds_among([curve.trial for curve in curves]):
            seeds = [curves[place] for place in places]
            groups.append(Group(_group_name(seeds), behavior, float(level), seeds, note))
    return groups
