"""A run's folder from its opening to its closing: the lock, the records, the metrics. Both loops have one."""

import dataclasses
import functools
import json
import logging
import random
import sys
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from filelock import FileLock

from unity_bridge.checkpoints import run_folder, trusted_runs
from unity_bridge.checkpoints.files import Checkpoints, candidates_in
from unity_bridge.checkpoints.warm_start import require_init_paths
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, spellings_of
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.config.document import dump_yaml
from unity_bridge.config.run_config import RunConfig
from unity_bridge.config.stored import CONFIGURATION_FILE, stored_sections
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.devices import require_device
from unity_bridge.learning.run import Run
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.running.callbacks.clips import Clips
from unity_bridge.running.callbacks.progress import Progress
from unity_bridge.running.callbacks.status import TrainingStatus
from unity_bridge.running.callbacks.stock_reports import StockReports
from unity_bridge.running.demonstrations import Demonstrations

log = logging.getLogger(__name__)

DRAWN_SEEDS = 10_000


def stored_configuration(values: dict[str, Any]) -> dict[str, Any]:
    """Return the settings without `force` and `resume`, because the stored file may be run against any folder."""
    kept = {key: x for key, x in values["checkpoint_settings"].items() if key not in ("force", "resume", "load_model")}
    return values | {"checkpoint_settings": kept}


class Session:
    """Opens and closes a run's folder, and makes the `run` and the reporting callbacks that use it.

    `may_delete` says that `force` was typed. If it only stands in the config, an old run is moved aside.
    """

    def __init__(self, config: RunConfig, may_delete: bool) -> None:
        chosen, writes = config.options.checkpoint_settings, PendingWrites()
        self.config, self._may_delete, self._start = config, may_delete, time.time()
        self.only_watches = chosen.resume and chosen.inference  # Such a run leaves the folder as it is.
        self.has_opened_folder = self._is_writing = False
        self._lock: FileLock | None = None
        self.status = self._make_status(writes)
        training, wandb = not chosen.inference, config.bridge.wandb
        self.run = Run(
            chosen.folder,
            config,
            RunMetrics(chosen.folder, chosen.run_id, resume=chosen.resume, training=training, wandb=wandb),
            auxiliaries_for=lambda spec, settings: self._demonstrations.auxiliaries_for(spec, settings),
            seed=self._seed(),
            training=training,
            resume=chosen.resume,
            initialize_from=chosen.source_folder,
            device=config.options.torch_settings.device,
            lessons=self.status.lessons,
            begin_writing=self.begin_writing,
            writes=writes,
        )
        self._progress, self._reports = Progress(training), StockReports(self.run, not self.only_watches)
        self.callbacks: list[Callback] = [self._progress, self._reports, self.status, Clips(self.run)]
        self._leftovers = None
        if chosen.force and not chosen.resume and training:
            sources = [chosen.source_folder, *(path for each in self._init_paths() for path in spellings_of(each))]
            reads_itself = any(path and path.resolve().is_relative_to(chosen.folder.resolve()) for path in sources)
            self._leftovers = run_folder.Leftovers(chosen.folder, keep_checkpoints=reads_itself, writes=writes)

    def _make_status(self, writes: PendingWrites) -> TrainingStatus:
        counts = {name: len(lessons) for name, lessons in self.config.parameters.items()}
        return TrainingStatus(self.config.options.checkpoint_settings.folder, writes, counts)

    def _init_paths(self) -> list[str]:
        return [settings.init_path for settings in self.config.ours.values() if settings.init_path]

    def _seed(self) -> int:
        """Return the seed that is asked for, or else that of the run which is resumed, or else a new one."""
        if (seed := self.config.options.env_settings.seed) != -1:
            return seed
        seed = self._stored("env_settings", "seed")
        return seed if isinstance(seed, int) and seed >= 0 else random.SystemRandom().randrange(DRAWN_SEEDS)

    def _stored(self, section: str, key: str) -> Any:
        """Return a value from the configuration.yaml of the run which is resumed, or None."""
        chosen = self.config.options.checkpoint_settings
        return stored_sections(chosen.folder).get(section, {}).get(key) if chosen.resume else None

    @functools.cached_property
    def _demonstrations(self) -> Demonstrations:
        return Demonstrations(self.config)

    def check_inputs(self) -> None:
        """Check all that bridge trainers will read, before a player starts."""
        run = self.run
        if run.training:
            self._demonstrations.announce()
        require_init_paths(self.config, run.initialize_from, run.folder if run.resume else None)
        if run.device is not None:
            require_device(run.device)

    def open_folder(self) -> None:
        """Lock the folder before a player starts, and refuse whatever would spoil an earlier run."""
        run, force = self.run, self.config.options.checkpoint_settings.force
        run_folder.require_usable(run.folder, resume=run.resume, force=force, initialize_from=run.initialize_from)
        self._claim_folder()
        self.has_opened_folder = True
        if run.resume:
            self._require_checkpoints()
            self.status.restore()

    def _require_checkpoints(self) -> None:
        """Without its checkpoint, a behaviour would begin at step 0 and overwrite its models and curves."""
        run, names = self.run, [*self.config.ours, *self.config.stock]
        trained = {safe_name(name) for name in names if name is not None}
        folders = {each.name for each in run.folder.glob("*") if each.is_dir()} | trained
        for folder in sorted(folders if None in names or not names else trained):
            files = Checkpoints(run.folder, unquote(folder), keep=0)
            is_listed = not candidates_in(files.folder) and self.status.lists_checkpoints_of(folder)
            if files.models_without_checkpoint() or is_listed:
                raise BridgeError(
                    f"{files.folder} was trained, but its checkpoints (.pt) are gone, so it cannot be resumed. "
                    "Nothing was changed. Put them back (.gitignore often leaves them out), or train under a new "
                    "--run-id. If the scene no longer has this behaviour, move its folder and models away."
                )

    def _claim_folder(self) -> None:
        if self.config.ours or not self.only_watches:  # ML-Agents lets one watch a run that is training
            self._lock = self._lock or run_folder.claim(self.run.folder)

    def begin_writing(self) -> None:
        """Allow the folder's old contents to be replaced, now that a trainer has started on a live scene."""
        if not self._is_writing:
            self._claim_folder()
            if self._leftovers is not None:
                self._leftovers.delete() if self._may_delete else self._leftovers.move_aside()
            self._is_writing = True
            if (env := self.config.options.env_settings).env_path and not self.only_watches:
                trusted_runs.remember(self.run.folder, env.env_path, env.env_args or [])
            self._write_configuration()

    def _configuration(self) -> dict[str, Any]:
        """List the behaviours that took default_settings too, because `mlagents-push-to-hf` needs one by name."""
        config = self.config
        ours = config.ours | {name: config.settings_for(name) for name in self.status.behaviors}
        return dataclasses.replace(config, ours=ours, options=config.options.with_values(seed=self.run.seed)).as_dict()

    def _write_configuration(self) -> None:
        if not self.only_watches:
            values = stored_configuration(self._configuration())
            # A resume drops this option, but the record keeps it.
            if source := self._stored("checkpoint_settings", "initialize_from"):
                values["checkpoint_settings"]["initialize_from"] = source
            self.run.writes.write(self.run.folder / CONFIGURATION_FILE, dump_yaml(values))

    def _timers(self) -> Mapping[str, Any]:
        """Return the root of ML-Agents' tree of timers."""
        now = time.time()
        about = {
            "timer_format_version": "0.1.0",
            "start_time_seconds": str(int(self._start)),
            "end_time_seconds": str(int(now)),
            "python_version": sys.version,
            "command_line_arguments": " ".join(sys.argv),
        }
        times = {"total": now - self._start, "count": 1, "self": now - self._start}
        return {"name": "root", "gauges": self._reports.gauges, "metadata": about, **times}

    def _write_records(self) -> None:
        run = self.run
        self._write_configuration()  # By now it lists every behaviour.
        timers = {**self._timers(), "seconds_by_activity": run.time_spent()}
        run.writes.write(run.folder / run_folder.LOGS / run_folder.TIMERS_FILE, json.dumps(timers, indent=4))
        run.writes.retry()

    def close(self) -> None:
        """Write the last records, close the curves and unlock the folder."""
        self._progress.close()
        self._reports.close()
        if self._is_writing and not self.only_watches:
            self._write_records()
        self.run.metrics.close()
        if self._lock is not None:
            self._lock.release()
        if self._is_writing and self.run.training:
            results = self.config.options.checkpoint_settings.results_dir
            results, own = (f'"{path}"' if " " in path else path for path in (results, str(self.run.folder)))
            log.info("To see the curves: unity-bridge board %s, or tensorboard --logdir %s", results, results)
            log.info("For this run on one page: unity-bridge report %s", own)
