"""Holds the state of this process's run on the host loop, which the separate hooks and patches share."""

import atexit
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlagents.trainers.cli_utils import DetectDefault
from mlagents.trainers.training_status import GlobalTrainingStatus
from mlagents_envs.timers import get_timer_tree

from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.experience.specs import split_team
from unity_bridge.host.configuration import config_of, configuration_of
from unity_bridge.host.lessons import LessonEpisodes
from unity_bridge.host.stock_checkpoints import refuse_to_resume_ours
from unity_bridge.host.stock_stats import StockStats
from unity_bridge.host.workers import WorkerSettings
from unity_bridge.metrics.stock_curves import StockCurves
from unity_bridge.running.callbacks.status import TrainingStatus
from unity_bridge.running.session import Session


class HostSession(Session):
    """Manages a run's folder on the host loop. Its records include ML-Agents' stock behaviours, lessons and timers.

    Each method that takes `original` replaces a function of ML-Agents, which patches.py passes to it.
    """

    def __init__(self, options: Any, hosts_seed: int | None) -> None:
        self.options, self._hosts_seed = options, hosts_seed
        super().__init__(config_of(options), may_delete="force" in DetectDefault.non_default_args)
        self.stock_stats = StockStats(options, self.run, self.begin_writing)
        is_ours = dict.fromkeys(self.config.stock, False) | dict.fromkeys(self.config.ours, True)
        self.worker_settings = WorkerSettings(listen=self.config.bridge.listen, is_ours=is_ours)
        self.lessons = LessonEpisodes(options.environment_parameters or {}, self.worker_settings.has_bridge_trainer)
        atexit.register(self.run.metrics.close)

    def _make_status(self, writes: PendingWrites) -> TrainingStatus:
        counts = {name: len(each.curriculum) for name, each in (self.options.environment_parameters or {}).items()}
        folder = self.config.options.checkpoint_settings.folder
        return TrainingStatus(folder, writes, counts, GlobalTrainingStatus.saved_state)

    def _init_paths(self) -> list[str]:
        return [*super()._init_paths(), *(each.init_path for each in self.options.behaviors.values() if each.init_path)]

    def _seed(self) -> int:
        return super()._seed() if self.config.ours or self._hosts_seed is None else self._hosts_seed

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

    def validate_directories(self, original: Any, *args: Any, **kwargs: Any) -> None:
        """Lock and check the folder. ML-Agents' check takes no lock, and counts a failed start's logs as a run."""
        self.open_folder()
        if self.run.resume:
            refuse_to_resume_ours(self.run.folder, self.config)

    def skip_once_open(self, original: Any, *args: Any) -> None:
        """Keep ML-Agents from reading the status or writing the records, once the session has taken that over.

        ML-Agents trusts the status file alone, though it may be missing, cut off, or left by an earlier run. It writes
        the configuration, timers and status even after a failed start, and not atomically.
        """
        if not self.has_opened_folder:
            original(*args)

    def checkpoint(self, original: Any, trainer: Any) -> Any:
        """Save a stock checkpoint and then the status file, which holds the lessons that the checkpoint lacks."""
        self.begin_writing()  # The trainer may not have reported a statistic yet.
        saved = original(trainer)
        self.status.write()
        return saved

    def create_summary_writer(self, original: Any, writer: Any, category: str) -> None:
        """Give ML-Agents our writer for its TensorBoard curves.

        Its own deletes old curves before the run is under way, and writes even while a model is only watched.
        """
        if category not in writer.summary_writers:
            folder = None if self.only_watches else Path(writer.base_dir, category)
            writer.summary_writers[category] = StockCurves(folder)

    def add_trainers(self, original: Any, controller: Any, env_manager: Any, behavior_ids: Any) -> None:
        """Create trainers, and warn of mistyped names. Only this call sees all behaviours that connect at once."""
        known = set(controller.trainers)
        if names := {split_team(each)[0] for each in behavior_ids}:
            self.config.warn_of_mistyped_names(names - known, names | known)
        try:
            original(controller, env_manager, behavior_ids)
        except BaseException:
            # ML-Agents saves every trainer as it exits, even one whose checkpoint failed to load.
            for name in set(controller.trainers) - known:
                del controller.trainers[name]
            raise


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
