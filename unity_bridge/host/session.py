"""The one run of this process. The host's hooks are called apart from each other, and meet here."""

import atexit
import json
import logging
import sys
from pathlib import Path
from typing import Any

from mlagents.trainers.cli_utils import DetectDefault
from mlagents_envs.timers import get_timer_tree

from unity_bridge.common.console import log_to
from unity_bridge.common.files import spellings_of
from unity_bridge.common.renewals import Renewals
from unity_bridge.host.configuration import config_of, configuration_text, stored_value
from unity_bridge.host.reports import HostReports
from unity_bridge.host.status import restore_status, write_status
from unity_bridge.host.stock_checkpoints import refuse_to_resume_ours
from unity_bridge.host.stock_stats import StockStats
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.training import run_folder
from unity_bridge.training.run import Run

log = logging.getLogger(__name__)


class Session:
    def __init__(self, options: Any) -> None:
        log_to(sys.stdout, logging.DEBUG if options.debug else logging.INFO)
        self.options = options
        self.config = config_of(options)
        # As the user gave them: for `mock:`, the host is handed the path of a temporary launcher instead.
        self.recorded_env_settings = {"env_path": options.env_settings.env_path}
        chosen = options.checkpoint_settings
        folder = Path(chosen.write_path)
        source = Path(chosen.maybe_init_path) if chosen.maybe_init_path else None
        training, renewals = not chosen.inference, Renewals()
        self.only_watches = chosen.resume and not training  # and so leaves the folder as it is
        metrics = RunMetrics(
            folder, chosen.run_id, resume=chosen.resume, training=training, wandb=self.config.bridge.wandb
        )
        self.run = Run(
            folder,
            self.config,
            metrics,
            training=training,
            resume=chosen.resume,
            initialize_from=source,
            device=options.torch_settings.device,
            listener=HostReports(folder, training, self.get_under_way, renewals),
            renewals=renewals,
        )
        self.stock_stats = StockStats(options, self.run, self.get_under_way)
        self._lock: Any = None
        self._is_under_way = self.has_opened_folder = False
        self._leftovers = None
        if chosen.force and not chosen.resume and training:
            written = [each.init_path for each in (*options.behaviors.values(), *self.config.ours.values())]
            sources = [source, *(path for each in written if each for path in spellings_of(each))]
            reads_itself = any(path and path.resolve().is_relative_to(folder.resolve()) for path in sources)
            self._leftovers = run_folder.Leftovers(folder, keep_checkpoints=reads_itself, renewals=renewals)
        atexit.register(metrics.close)

    def first_seed(self) -> int | None:
        """That of the run which is resumed, unless another is asked for."""
        seed = self._stored("env_settings", "seed") if self.options.env_settings.seed == -1 else None
        return seed if isinstance(seed, int) and seed >= 0 else None

    def _stored(self, section: str, key: str) -> Any:
        return stored_value(self.run.folder / run_folder.CONFIGURATION_FILE, section, key) if self.run.resume else None

    def open_folder(self) -> None:
        """On either loop, before a player starts. All that would spoil an earlier run is refused here."""
        run, force = self.run, self.options.checkpoint_settings.force
        run_folder.require_usable(run.folder, resume=run.resume, force=force, initialize_from=run.initialize_from)
        self._claim_folder()
        self.has_opened_folder = True
        if run.resume:
            refuse_to_resume_ours(run.folder, self.config)
            restore_status(run.folder, self.options.environment_parameters)

    def _claim_folder(self) -> None:
        if self.config.ours or not self.only_watches:  # ML-Agents lets one watch a run that is training
            self._lock = self._lock or run_folder.claim(self.run.folder)

    def get_under_way(self) -> None:
        """A trainer has started on a live scene. Only from now on may the folder's old contents be replaced."""
        if not self._is_under_way:
            self._claim_folder()
            if self._leftovers is not None:
                self._leftovers.delete() if "force" in DetectDefault.non_default_args else self._leftovers.move_aside()
            self._is_under_way = True
            self._write_configuration()

    def _write_configuration(self) -> None:
        if self.only_watches:
            return
        recorded = {"env_settings": self.recorded_env_settings}
        if source := self._stored("checkpoint_settings", "initialize_from"):  # the host drops it on a resume
            recorded["checkpoint_settings"] = {"initialize_from": source}
        text = configuration_text(self.options, self.config, recorded)
        self.run.renewals.write(self.run.folder / run_folder.CONFIGURATION_FILE, text)

    def _write_records(self) -> None:
        run = self.run
        timers = {**get_timer_tree(), "seconds_by_activity": run.time_spent()}
        run.renewals.write(run.folder / run_folder.LOGS / run_folder.TIMERS_FILE, json.dumps(timers, indent=4))
        if run.on_host_loop:
            self._write_configuration()  # now with the behaviours that took default_settings
            if self.config.stock or not self.config.ours:  # a bridge trainer writes it with each checkpoint
                write_status(run.folder, run.renewals)
        run.renewals.retry()

    def close(self) -> None:
        if self._is_under_way and not self.only_watches:
            self._write_records()
        self.run.metrics.close()
        if self._lock is not None:
            self._lock.release()
        if self._is_under_way and self.run.training:
            results = self.options.checkpoint_settings.results_dir
            log.info("To see the curves: tensorboard --logdir %s", f'"{results}"' if " " in results else results)


_current: Session | None = None


def session_for(options: Any) -> Session:
    global _current
    if _current is None or _current.options is not options:
        _current = Session(options)
    return _current


def current_session() -> Session | None:
    return _current
