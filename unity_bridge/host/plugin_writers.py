"""Passes a bridge trainer's summaries on to other plugins' stats writers, in the form of a stock trainer's."""

import logging
from importlib.metadata import entry_points
from typing import Any

from mlagents.plugins import ML_AGENTS_STATS_WRITER
from mlagents.trainers.stats import ConsoleWriter, StatsPropertyType, StatsReporter, StatsSummary, TensorboardWriter
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod

from unity_bridge.common.files import safe_name
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.running.callbacks.stock_reports import StockStat, stock_stats

log = logging.getLogger(__name__)


def add_plugin_writers(options: Any) -> None:
    """Load other plugins' stats writers for the direct loop, which needs neither ML-Agents' own writers nor ours."""
    for entry_point in entry_points(group=ML_AGENTS_STATS_WRITER):
        if entry_point.module.split(".")[0] not in ("mlagents", "unity_bridge"):
            try:
                StatsReporter.writers.extend(entry_point.load()(options))
            except Exception as error:  # ML-Agents also goes on without a broken plugin.
                log.warning("The stats writer %s could not be loaded: %r", entry_point.name, error)


def _writers() -> list[Any]:
    """Return the registered stats writers, except the two whose work StockReports does."""
    return [writer for writer in StatsReporter.writers if type(writer) not in (ConsoleWriter, TensorboardWriter)]


class PluginWriters(Callback):
    """Sends a behaviour's settings and summaries to other plugins' stats writers.

    A writer may name a folder after the category, so the category is the behaviour's name made safe for files.
    """

    def __init__(self, training: bool) -> None:
        self._training = training

    def on_start(self, learner: Learner) -> None:
        """Send the behaviour's hyperparameters to each writer."""
        for writer in _writers():
            category = safe_name(learner.name)
            writer.add_property(category, StatsPropertyType.HYPERPARAMETERS, learner.settings.as_dict())

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Send the summary to each writer under ML-Agents' names: first value by value, and then as a whole."""
        category, stats = safe_name(learner.name), stock_stats(learner, scalars)
        stats |= {"Step": StockStat([learner.step], "most_recent"), "Is Training": StockStat([float(self._training)])}
        summaries = {
            name: StatsSummary(x.values, StatsAggregationMethod[x.aggregation.upper()]) for name, x in stats.items()
        }
        for writer in _writers():
            for name, summary in summaries.items():
                for value in summary.full_dist:
                    writer.on_add_stat(category, name, value, summary.aggregation_method)
            writer.write_stats(category, summaries, learner.step)
