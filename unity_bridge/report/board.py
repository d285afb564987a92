"""Assembles TensorBoard from its own parts, so that each behaviour is one run and the overview is the first tab."""

import contextlib
import logging
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import json_format
from tensorboard import default, program
from tensorboard.backend import application
from tensorboard.backend.event_processing import data_ingester, data_provider, plugin_event_multiplexer
from tensorboard.plugins.custom_scalar.custom_scalars_plugin import CustomScalarsPlugin

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import short_hash
from unity_bridge.metrics.event_files import event_files, require_readable
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER
from unity_bridge.metrics.stored_runs import behavior_folders, translate_run
from unity_bridge.metrics.tensorboard_extras import overview_layout

log = logging.getLogger(__name__)

RELOAD_SECONDS = 5.0


class _Overview(CustomScalarsPlugin):
    """Serves the Overview tab. It needs no layout in the event files, so runs from elsewhere get the tab too."""

    def is_active(self) -> bool:
        return True

    def frontend_metadata(self) -> Any:
        about = super().frontend_metadata()
        return type(about)(element_name=about.element_name, tab_name="Overview")

    def layout_impl(self, *_: Any) -> Any:
        return json_format.MessageToJson(overview_layout())


class _Runs(plugin_event_multiplexer.EventMultiplexer):
    """Gives TensorBoard one run per behaviour.

    A run that was trained without this package is translated into `scratch`, and its own folder is left alone.
    """

    def __init__(self, results: Path, scratch: Path) -> None:
        super().__init__(
            size_guidance=data_ingester.DEFAULT_SIZE_GUIDANCE,
            tensor_size_guidance=data_ingester.DEFAULT_TENSOR_SIZE_GUIDANCE,
        )
        self._results, self._scratch = results, scratch
        self._translated_sizes: dict[Path, int] = {}
        self._files: dict[str, tuple] = {}

    def refresh(self) -> None:
        with contextlib.suppress(BridgeError):  # No run may have begun yet.
            for folder in behavior_folders(self._results):
                # A run may have no summary yet, or --force may be deleting its files.
                with contextlib.suppress(BridgeError, OSError):
                    name = folder.relative_to(self._results).as_posix() if folder != self._results else folder.name
                    self._follow(name, self._canonical(folder))
        self.Reload()

    def _follow(self, name: str, folder: Path) -> None:
        """Add a run, or read it afresh if its files were replaced.

        TensorBoard reads only what is appended, so it would keep the points that --force or --resume removed.
        """
        paths = event_files(folder)
        files = paths, [each.stat().st_size for each in paths[:-1]]
        if self._files.get(name) != files:
            self._files[name] = files
            with self._accumulators_mutex:
                self._accumulators.pop(name, None)
            try:
                for path in paths:
                    require_readable(path)
            except BridgeError as error:
                log.warning("%s is not shown. %s", name, error)
                return
            self.AddRun(str(folder), name)

    def _canonical(self, folder: Path) -> Path:
        if event_files(folder / CANONICAL_FOLDER):
            return folder / CANONICAL_FOLDER
        copy, size = self._scratch / short_hash(str(folder)), sum(each.stat().st_size for each in event_files(folder))
        if self._translated_sizes.get(folder) != size:
            translate_run(folder, copy)
            self._translated_sizes[folder] = size
        return copy / CANONICAL_FOLDER


@contextlib.contextmanager
def serving(results: Path, port: int | None = None) -> Iterator[str]:
    """Serve TensorBoard on this machine only, and yield its URL. The default port is the first free one from 6006."""
    core, *others = (each for each in default.get_static_plugins() if each is not CustomScalarsPlugin)
    board, stop = program.TensorBoard([core, _Overview, *others]), threading.Event()
    board.configure(logdir=str(results), host="localhost", port=port)
    with tempfile.TemporaryDirectory(prefix="unity-bridge-board-", ignore_cleanup_errors=True) as scratch:
        runs = _Runs(results.resolve(), Path(scratch))
        provider = data_provider.MultiplexerDataProvider(runs, str(results))
        app = application.TensorBoardWSGIApp(
            board.flags, board.plugin_loaders, provider, board.assets_zip_provider, runs
        )
        try:
            server = board.server_class(app, board.flags)
        except program.TensorBoardServerException as error:
            raise BridgeError(f"{error.msg}. Choose another with --port.") from error

        def follow() -> None:
            while not stop.wait(RELOAD_SECONDS):
                runs.refresh()

        with contextlib.ExitStack() as stack:
            stack.callback(server.server_close)
            runs.refresh()
            for job in (server.serve_forever, follow):
                threading.Thread(target=job, daemon=True).start()
            stack.callback(server.shutdown)
            stack.callback(stop.set)
            yield server.get_url()
