"""Compares runs by their learning curves, and sums up the results over the seeds of each config."""

import json
import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.common.errors import BridgeError
from unity_bridge.config.stored import stored_behavior, stored_sections
from unity_bridge.evaluation.intervals import mean_over_seeds
from unity_bridge.metrics import schema
from unity_bridge.metrics.stored_runs import behavior_folders, read_behavior, rows_with_seconds

log = logging.getLogger(__name__)

FINAL_SHARE = 0.1
THRESHOLD_SHARE = 0.95
MEASURES = ("final_reward", "steps_to_threshold", "seconds_to_threshold", "steps_per_second")


@dataclass(frozen=True)
class Curve:
    """Holds the learning curve of one behaviour in one run."""

    run: str
    behavior: str
    trainer: str | None
    config: str  # This is equal for runs that differ only in their seed.
    steps: np.ndarray
    seconds: np.ndarray
    rewards: np.ndarray
    steps_per_second: float
    tag: str = schema.ROLLOUT_EPISODE_REWARD
    group: "Curve | None" = None  # This is the curve of the group's reward, if there is one and `tag` is another.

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
            **({"final_group_reward": self.group.final_reward} if self.group else {}),
        }


@dataclass(frozen=True)
class Group:
    """Holds one behaviour's curves from runs that share a config and differ only in their seed."""

    name: str
    behavior: str
    threshold: float
    curves: list[Curve]

    def results(self) -> dict[str, Any]:
        """Return each run's results, and each measure's mean and interval over the seeds."""
        runs = [curve.results(self.threshold) for curve in self.curves]
        summary: dict[str, Any] = {
            "name": self.name,
            "behavior": self.behavior,
            "trainer": self.curves[0].trainer,
            "tag": self.curves[0].tag,
            "threshold": self.threshold,
            "seeds": len(runs),
            "reached": sum(run["steps_to_threshold"] is not None for run in runs),
        }
        for measure in MEASURES:
            values = [run[measure] for run in runs if run[measure] is not None]
            summary[measure] = mean_over_seeds(values)._asdict() if values else None
        if values := [run["final_group_reward"] for run in runs if "final_group_reward" in run]:
            summary["final_group_reward"] = mean_over_seeds(values)._asdict()
        return {**summary, "runs": runs}


def _without_seeds(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _without_seeds(item) for key, item in value.items() if key not in ("seed", "base_port")}
    return [_without_seeds(item) for item in value] if isinstance(value, list) else value


def _trainer_and_config(folder: Path) -> tuple[str | None, str]:
    own, config = stored_behavior(folder), stored_sections(folder.parent)
    if not own:
        return None, str(folder)  # A run with no record of its settings forms a group of its own.
    shaping = [own, config.get("environment_parameters"), config.get("env_settings")]
    return own.get("trainer_type"), json.dumps(_without_seeds(shaping), sort_keys=True, default=str)


def _points(rows: list[Any], tag: str) -> list[np.ndarray]:
    """Return arrays of a tag's steps, seconds and values, or an empty list if no row has the tag."""
    points = [(row.step, seconds, row.scalars[tag]) for row, seconds in rows if tag in row.scalars]
    return [np.array(column) for column in zip(*points, strict=True)]


def _read_curve(folder: Path, tag: str) -> Curve | None:
    rows = list(rows_with_seconds(read_behavior(folder)))
    if not (points := _points(rows, tag)):
        log.warning("%s has no %s, so it is left out.", folder, tag)
        return None
    (first, first_seconds), (last, last_seconds) = rows[0], rows[-1]
    # Speed is measured from the first summary on. That leaves out start-up, and steps whose files are gone.
    if last.step > first.step:
        speed = (last.step - first.step) / max(last_seconds - first_seconds, 1e-9)
    else:
        speed = last.step / max(last_seconds, 1e-9)
    which, group = (folder.parent.name, folder.name, *_trainer_and_config(folder)), None
    if tag != schema.ROLLOUT_GROUP_REWARD and (shared := _points(rows, schema.ROLLOUT_GROUP_REWARD)):
        group = Curve(*which, shared[0], shared[1], shared[2], speed, schema.ROLLOUT_GROUP_REWARD)
    return Curve(*which, points[0], points[1], points[2], speed, tag, group)


def _group_name(curves: list[Curve]) -> str:
    names = [curve.run for curve in curves]
    shared = os.path.commonprefix(names)  # noqa: RUF071  (names, not paths)
    return names[0] if len(names) == 1 else f"{shared}*" if shared else f"{names[0]}, ..."


def compare(
    runs: Sequence[Path], threshold: float | None = None, tag: str = schema.ROLLOUT_EPISODE_REWARD
) -> list[Group]:
    """Read the runs' curves, and group them by behaviour and config.

    By default, a behaviour's threshold is 95% of the way from its lowest first reward to its best final one. A
    behaviour whose own reward is 0 throughout is compared by its group's reward.
    """
    folders = dict.fromkeys(folder.resolve() for run in runs for folder in behavior_folders(run))
    by_behavior: dict[str, dict[str, list[Curve]]] = defaultdict(lambda: defaultdict(list))
    for folder in folders:
        if curve := _read_curve(folder, tag):
            by_behavior[curve.behavior][curve.config].append(curve)
    if not by_behavior:
        raise BridgeError(f"None of these runs has {tag}: no episode ended before their last summary.")
    groups = []
    for behavior, by_config in by_behavior.items():
        curves = [curve for seeds in by_config.values() for curve in seeds]
        if any(curve.group for curve in curves) and not any(curve.rewards.any() for curve in curves):
            by_config = {config: [each.group or each for each in seeds] for config, seeds in by_config.items()}
            curves = [curve for seeds in by_config.values() for curve in seeds]
        start, best = min(curve.rewards[0] for curve in curves), max(curve.final_reward for curve in curves)
        level = min(best, start + THRESHOLD_SHARE * (best - start)) if threshold is None else threshold
        groups += [Group(_group_name(seeds), behavior, float(level), seeds) for seeds in by_config.values()]
    return groups
