"""What the Learners of one run share."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from unity_bridge.agents.auxiliaries import AuxiliarySettings
from unity_bridge.checkpoints.files import Checkpoints
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.config.run_config import RunConfig
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.metrics import MetricsLogger
from unity_bridge.metrics.run_metrics import RunMetrics


@dataclass(frozen=True)
class Run:
    """The settings, the folder and the signals that all parts of one run share."""

    folder: Path
    config: RunConfig
    metrics: RunMetrics
    # This gives a behaviour's learned rewards and cloning, with their demonstrations read.
    auxiliaries_for: Callable[[BehaviorSpec, BehaviorSettings], AuxiliarySettings]
    seed: int = 0
    training: bool = True
    resume: bool = False
    initialize_from: Path | None = None
    device: str | None = None
    lessons: Callable[[], Mapping[str, int]] = dict  # This gives each environment parameter's current lesson.
    begin_writing: Callable[[], None] = lambda: None  # It is called once a behaviour has loaded, and before it writes.
    seconds: MetricsLogger = field(default_factory=MetricsLogger)  # This sums the run's time by activity.
    other_seconds: Callable[[], Mapping[str, float]] = dict  # This gives the activities that another loop times.
    writes: PendingWrites = field(default_factory=PendingWrites)
    stop: threading.Event = field(default_factory=threading.Event)
    # Once it is set, the run saves and does nothing more.
    hurry: threading.Event = field(default_factory=threading.Event)

    @property
    def stage(self) -> int:
        """The number of lessons that are done, over all curricula. Rewards from different stages do not compare."""
        return sum(self.lessons().values())

    @property
    def parameters_in_words(self) -> str:
        """The environment parameters of the current lessons. Scores compare only where this text is the same."""
        lessons, curricula = self.lessons(), self.config.parameters
        return ", ".join(f"{name}: {curricula[name][lessons.get(name, 0)].value}" for name in sorted(curricula))

    def checkpoints_of(self, behavior: str) -> Checkpoints:
        """Return a behaviour's saved files."""
        return Checkpoints(self.folder, behavior, self.config.settings_for(behavior).keep_checkpoints, self.writes)

    def time_spent(self) -> Mapping[str, float]:
        """Return the run's seconds so far, by activity."""
        return {**self.seconds.peek(), **self.other_seconds()}
