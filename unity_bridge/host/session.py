"""Holds the state of this process's run on the host loop, which the separate hooks and patches share."""

import atexit
from collections.abc import Mapping
from typing import Any

from mlagents.trainers.cli_utils import DetectDefault
from mlagents.trainers.training_status import GlobalTrainingStatus
from mlagents_envs.timers import get_timer_tree

from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.host.configuration import config_of, configuration_of
from unity_bridge.host.lessons import LessonEpisodes
from unity_bridge.host.stock_checkpoints import refuse_to_resume_ours
from unity_bridge.host.stock_stats import StockStats
from unity_bridge.host.workers import WorkerSettings
from unity_bridge.running.callbacks.status import TrainingStatus
from unity_bridge.running.session import Session


class HostSession(Session):
    """Manages a run's folder on the host loop. Its records include ML-Agents' stock behaviours, lessons and timers."""

    def __init__(self, options: Any, hosts_seed: int | None) -> None:
        self.options, self._hosts_seed = options, hosts_seed
        super().__init__(config_of(options), may_delete="force" in DetectDefault.non_default_args)
        self.stock_stats = StockStats(options, self.run, self.begin_writing)
        self._is_ours = dict.fromkeys(self.config.stock, False) | dict.fromkeys(self.config.ours, True)
        has_bridge_trainer = WorkerSettings(is_ours=self._is_ours).has_bridge_trainer
        self.lesson_episodes = LessonEpisodes(options.environment_parameters or {}, has_bridge_trainer)
        atexit.register(self.run.metrics.close)

    def worker_settings(self, waits_for_ever: bool) -> WorkerSettings:
        """Gather what ML-Agents' workers need to know of this run."""
        return WorkerSettings(waits_for_ever, self.config.bridge.listen, self._is_ours)

    def _make_status(self, writes: PendingWrites) -> TrainingStatus:
        counts = {name: len(each.curriculum) for name, each in (self.options.environment_parameters or {}).items()}
        folder = self.config.options.checkpoint_settings.folder
        return TrainingStatus(folder, writes, counts, GlobalTrainingStatus.saved_state)

    def _init_paths(self) -> list[str]:
        return [*super()._init_paths(), *(each.init_path for each in self.options.behaviors.values() if each.init_path)]

    def _seed(self) -> int:
        return super()._seed() if self.config.ours or self._hosts_seed is None else self._hosts_seed

    def open_folder(self) -> None:
        """Open the run's folder, and refuse to let a stock trainer resume a bridge trainer's checkpoint."""
        super().open_folder()
        if self.run.resume:
            refuse_to_resume_ours(self.run.folder, self.config)

    def _configuration(self) -> dict[str, Any]:
        values = configuration_of(self.options, self.config)
        # For `mock:`, ML-Agents was given the path of a temporary launcher, which must not be stored.
        values["env_settings"]["env_path"] = self.config.options.env_settings.env_path
        values["env_settings"] |= {"seed": self.run.seed} if self.config.ours else {}
        return values

    def _timers(self) -> Mapping[str, Any]:
        return get_timer_tree()

    def _write_records(self) -> None:
        if self.config.stock or not self.config.ours:  # A bridge trainer writes the status with each checkpoint.
            self.status.write()
        super()._write_records()


_current: HostSession | None = None


def session_for(options: Any, hosts_seed: int | None = None) -> HostSession:
    """Return the session for these options, and create it if they are new."""
    global _current
    if _current is None or _current.options is not options:
        _current = HostSession(options, hosts_seed)
    return _current


def current_session() -> HostSession | None:
    """Return the latest session, or None if the host loop has not started one."""
    return _current
