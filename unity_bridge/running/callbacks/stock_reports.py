"""What a stock trainer would print and chart, under ML-Agents' own names."""

import logging
import textwrap
import time
from typing import NamedTuple

import numpy as np

from unity_bridge.common.files import safe_name
from unity_bridge.config.document import dump_yaml
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import schema, translation
from unity_bridge.metrics.stock_curves import StockCurves

log = logging.getLogger(__name__)

_STOCK_NAMES = [
    *translation.CURRENT_NAMES.items(),
    *((name, translation.SAC_NAMES[name]) for name in (translation.POLICY_LOSS, translation.VALUE_LOSS)),
]


class StockStat(NamedTuple):
    """One statistic of a window, as ML-Agents holds it."""

    values: list[float]
    aggregation: str = "average"

    @property
    def value(self) -> float:
        """The sum or the mean of its values, as its aggregation says."""
        return float(np.sum(self.values) if self.aggregation == "sum" else np.mean(self.values))


def stock_stats(learner: Learner, scalars: dict[str, float]) -> dict[str, StockStat]:
    """Return the open summary under ML-Agents' names. ML-Agents counts an episode one decision short."""
    window = learner.summaries.last_window
    of_signals = [pair for each in learner.settings.signals for pair in translation.signal_names(each.name).items()]
    stats = {
        name: StockStat([float(scalars[tag] - (name == translation.LENGTH))])
        for name, tag in (*_STOCK_NAMES, *of_signals)
        if tag in scalars
    }
    if window.episode_rewards:
        stats[translation.REWARD] = StockStat(window.episode_rewards, "histogram")
    stats |= {stat.name: StockStat(values or [stat.value], stat.aggregation) for stat, values in window.scene_stats}
    return stats | {
        translation.LESSON_PREFIX + name: StockStat([n], "most_recent") for name, n in window.lessons.items()
    }


class StockReports(Callback):
    """Writes ML-Agents' console lines, its event file beside `canonical/`, and the gauges of timers.json."""

    def __init__(self, run: Run, writes_curves: bool) -> None:
        self.gauges: dict[str, dict[str, float]] = {}
        self._run, self._writes_curves, self._start = run, writes_curves, time.monotonic()
        self._curves: dict[str, StockCurves] = {}

    def on_start(self, learner: Learner) -> None:
        """Print the behaviour's settings, and open its event file."""
        settings = textwrap.indent(dump_yaml(learner.settings.as_dict()).rstrip(), "\t")
        log.info("Hyperparameters for behavior name %s:\n%s", learner.name, settings)
        folder = self._run.metrics.folder_of(learner.name)
        self._curves[learner.name] = StockCurves(folder if self._writes_curves else None)
        self._curves[learner.name].add_text("Hyperparameters", settings)

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Write and print the summary."""
        stats, curves = stock_stats(learner, scalars), self._curves[learner.name]
        for name, stat in stats.items():
            curves.add_scalar(name, stat.value, learner.step)
            if stat.aggregation == "histogram":
                curves.add_histogram(f"{name}_hist", np.array(stat.values), learner.step)
            key = f"{safe_name(learner.name)}.{name}".replace("/", ".").replace(" ", "")
            self._set_gauge(f"{key}.mean", float(np.mean(stat.values)))
            self._set_gauge(f"{key}.sum", float(np.sum(stat.values)))
        log.info("%s", self._line(learner, stats, scalars))

    def _set_gauge(self, key: str, value: float) -> None:
        old = self.gauges.get(key, {"min": value, "max": value, "count": 0})
        low, high = min(old["min"], value), max(old["max"], value)
        self.gauges[key] = {"value": value, "min": low, "max": high, "count": old["count"] + 1}

    def _line(self, learner: Learner, stats: dict[str, StockStat], scalars: dict[str, float]) -> str:
        """People's scripts read ML-Agents' line, so this one has its form."""
        parts = [learner.name, f"Step: {learner.step}", f"Time Elapsed: {time.monotonic() - self._start:.3f} s"]
        if (reward := stats.get(translation.REWARD)) is None:
            parts.append("No episode was completed since last summary")
        elif group := stats.get(translation.GROUP_REWARD):
            parts += [f"Mean Reward: {reward.value:.3f}", f"Mean Group Reward: {group.value:.3f}"]
        else:
            parts += [f"Mean Reward: {reward.value:.3f}", f"Std of Reward: {np.std(reward.values):.3f}"]
        parts.append("Training" if self._run.training else "Not Training")
        parts += [f"ELO: {scalars[schema.DIAG_ELO]:.3f}"] if schema.DIAG_ELO in scalars else []
        parts += [f"Rating: {scalars[schema.DIAG_RATING]:.0f}"] if schema.DIAG_RATING in scalars else []
        return ". ".join(parts) + "."

    def close(self) -> None:
        """Close the event files."""
        for curves in self._curves.values():
            curves.close()
