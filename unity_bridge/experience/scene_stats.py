"""This module aggregates a scene's StatsRecorder values, each in the way that the scene asks for."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from unity_bridge.experience.reports import Stat
from unity_bridge.metrics import MetricsLogger

log = logging.getLogger(__name__)

KEY = "scene"
MAX_NAMES = 2000
_REDUCTIONS = {"average": "mean", "most_recent": "last", "sum": "sum", "histogram": "mean"}


class SceneStats:
    """This buffer collects the scene's statistics by name, and passes them to a metrics logger in bulk."""

    def __init__(self, logger: MetricsLogger) -> None:
        self._logger = logger
        self._aggregations: dict[str, str] = {}
        self._waiting: dict[str, list[float]] = defaultdict(list)

    def record(self, stat: Stat) -> None:
        """Keep one value until the next `flush`. Names beyond the first `MAX_NAMES` are ignored."""
        if stat.name not in self._aggregations:
            if len(self._aggregations) == MAX_NAMES:
                return
            self._aggregations[stat.name] = stat.aggregation  # A name keeps its first aggregation.
            if len(self._aggregations) == MAX_NAMES:
                log.warning("The scene has recorded %d different statistics; further names are ignored.", MAX_NAMES)
        self._waiting[stat.name].append(stat.value)

    def flush(self) -> None:
        """Write the waiting values to the logger. This is done in bulk, as a scene may record per agent and tick."""
        for name, values in self._waiting.items():
            aggregation = self._aggregations[name]
            self._logger.log_values((KEY, aggregation, name), values, reduce=_REDUCTIONS[aggregation])
            if aggregation == "histogram":
                self._logger.log_values((KEY, "values", name), values, reduce=None)
        self._waiting.clear()


def reduced_stats(results: Mapping[str, Any]) -> Iterator[tuple[Stat, list[float]]]:
    """Yield a summary window's statistics in order of name, each with its single values if it is a histogram."""
    scene = results.get(KEY, {})
    stats = [Stat(name, value, kind) for kind in _REDUCTIONS for name, value in scene.get(kind, {}).items()]
    for stat in sorted(stats):
        yield stat, scene.get("values", {}).get(stat.name, [])
