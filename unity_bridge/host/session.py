"""The one run of this process. The host's hooks are called apart from each other, and meet here."""

import atexit
import logging
import sys
from pathlib import Path
from typing import Any

from unity_bridge.common.console import log_to
from unity_bridge.common.files import spellings_of, write_atomically
from unity_bridge.host.configuration import config_of, configuration_text
from unity_bridge.host.reports import HostReports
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
        training = not chosen.inference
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
            listener=HostReports(folder, training, self._under_way),
        )
        self.stock_stats = StockStats(options, self.run, self._under_way)
        self._lock: Any = None
        self._is_under_way = False
        self._leftovers = None
        if chosen.force and not chosen.resume and training:
            written = [each.init_path for each in (*options.behaviors.values(), *self.config.ours.values())]
            sources = [source, *(path for each in written if each for path in spellings_of(each))]
            reads_itself = any(path and path.resolve().is_relative_to(folder.resolve()) for path in sources)
            self._leftovers = run_folder.Leftovers(folder, keep_checkpoints=reads_itself)
        atexit.register(metrics.close)

    def claim_folder(self) -> None:
        self._lock = self._lock or run_folder.claim(self.run.folder)

    def _under_way(self) -> None:
        """A trainer has started on a live scene. Only from now on may the folder's old contents be replaced."""
        if not self._is_under_way:
            if self.config.ours:
                self.claim_folder()
            self._is_under_way = True
            if self._leftovers is not None:
                self._leftovers.delete()
            self.write_configuration()

    def write_configuration(self) -> None:
        if self._is_under_way and (self.run.training or not self.run.resume or self.run.on_host_loop):
            text = configuration_text(self.options, self.config, self.recorded_env_settings)
            write_atomically(self.run.folder / "configuration.yaml", text)

    def close(self) -> None:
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
