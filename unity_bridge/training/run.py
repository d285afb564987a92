"""What the Learners of one run share."""

import functools
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unity_bridge.common.renewals import Renewals
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.config.run_config import RunConfig
from unity_bridge.metrics import MetricsLogger
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.training.demonstrations import Demonstrations
from unity_bridge.wire.side_channels import Stat


class Summary(NamedTuple):
    """One behaviour's window."""

    behavior: str
    step: int
    scalars: dict[str, float]  # by tag
    episode_rewards: list[float]  # the latest of them, where the window had very many
    scene_stats: list[tuple[Stat, list[float]]]
    lessons: Mapping[str, float]


class Saved(NamedTuple):
    step: int
    checkpoint: Path
    model: Path


class Listener:
    """Told what a Learner does. The host's listener keeps ML-Agents' own files and stats writers up to date."""

    def started(self, behavior: str, settings: BehaviorSettings) -> None:
        """The Learner is built and its trial export has passed. It has written nothing yet."""

    def summarized(self, summary: Summary) -> None:
        pass

    def finished(self, behavior: str, reason: str) -> None:
        """It has been saved, and will train no more in this run."""

    def saved(self, behavior: str, kept: list[Saved], final_model: Path, reward: float | None) -> None:
        pass


@dataclass
class Run:
    folder: Path
    config: RunConfig
    metrics: RunMetrics
    seed: int = 0
    training: bool = True
    resume: bool = False
    initialize_from: Path | None = None
    device: str | None = None
    on_host_loop: bool = False
    listener: Listener = field(default_factory=Listener)
    seconds: MetricsLogger = field(default_factory=MetricsLogger)  # lifetime sums, by activity
    other_seconds: Callable[[], Mapping[str, float]] = dict  # activities that someone else times
    renewals: Renewals = field(default_factory=Renewals)
    stop: threading.Event = field(default_factory=threading.Event)

    @functools.cached_property
    def demonstrations(self) -> Demonstrations:
        return Demonstrations(self.config)

    def time_spent(self) -> Mapping[str, float]:
        return {**self.seconds.peek(), **self.other_seconds()}
