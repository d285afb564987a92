"""This module keeps one metric writer per behaviour of a run, and continues their curves after a resume."""

import contextlib
import json
import logging
import os
import re
import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.common.settings import flattened, setting
from unity_bridge.metrics.event_files import drop_from_step, event_files
from unity_bridge.metrics.sink import Clip, Lines, Media, ModelFile, Row, Sink
from unity_bridge.metrics.tensorboard_sink import TensorBoardSink
from unity_bridge.metrics.user_names import UserNames
from unity_bridge.metrics.wandb_settings import choose_mode, switched_on_by_environment
from unity_bridge.metrics.wandb_sink import WandbRun, WandbSink
from unity_bridge.metrics.writer import MetricsContractError, MetricWriter

log = logging.getLogger(__name__)

# Our event files need a subfolder of the behaviour's: ML-Agents deletes event files that it finds in the behaviour's
# own, and TensorBoard follows only one file per folder.
CANONICAL_FOLDER = "canonical"
NAMES_FILE = "names.json"
WANDB_FILE = "wandb.json"
DIAGNOSIS_FILE = "diagnosis.json"
HIDDEN_PATH = "(a local path)"
_UPLOAD_KEYS = {ModelFile: "model", Clip: "clips", Lines: "findings"}
_PATH_KEY = re.compile(r"(^|[._])(path|dir|directory|folder|file)s?$")
_PATH_START = re.compile(r"([A-Za-z]:|~[^/\\]*|\.{0,2})[/\\]")  # This matches any system's paths, as configs travel.


@dataclass(frozen=True)
class WandbSettings:
    """The keys under `bridge: wandb` name the W&B run, and say what is uploaded."""

    project: str | None = setting(None, "The W&B project. Otherwise `WANDB_PROJECT`, else the trainer type.")
    entity: str | None = setting(None, "The team or user that owns the project.")
    run_name: str | None = setting(None, "The run's name. Otherwise `<run-id>/<behaviour>`.")
    tags: list[str] | None = setting(None, "The run's tags. Otherwise the trainer type.")
    group: str | None = setting(None, "The run's group. Otherwise `WANDB_RUN_GROUP`, else the run id.")
    upload: list[Literal["model", "clips", "findings", "machine"]] | None = setting(
        None,
        "What to send besides curves and settings. `machine` is the host's name, hardware, packages, git commit "
        "and local paths.",
    )


def _without_paths(key: str, value: Any) -> Any:
    """Hide a setting that is a path, by its name or its look. Another package's trainer may have any such key."""
    if isinstance(value, list):
        return [_without_paths(key, each) for each in value]
    if isinstance(value, dict):
        return {name: _without_paths(name, each) for name, each in value.items()}
    is_path = isinstance(value, str) and (_PATH_KEY.search(key) or _PATH_START.match(value))
    return HIDDEN_PATH if is_path else value


class _ResumedFiles:
    """This sink trims a resumed run's earlier event files when the first new point shows where training continues."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths

    def write(self, row: Row) -> None:
        paths, self._paths = self._paths, []
        try:
            drop_from_step(paths, row.step)
        except (BridgeError, OSError) as error:  # On Windows, TensorBoard may hold the file open.
            log.warning("The curves keep the steps that are now trained again. %s", error)

    def close(self) -> None:
        pass


class _ContinuedWandbRun:
    """This sink keeps the W&B run's id for `--resume`. W&B cannot delete points, so no step is sent twice."""

    def __init__(self, run: WandbRun, file: Path, upload: Collection[str]) -> None:
        self._file, self._upload = file, upload
        self._state: dict[str, Any] = {"id": run.id, "step": -1}
        if file.is_file():
            try:
                self._state.update(json.loads(file.read_bytes()))
            except ValueError:
                log.warning("%s is damaged, so a new W&B run begins.", file)
        if run.id != self._state["id"] and run.mode != "online":
            log.info(
                "This continues W&B run %s offline. Upload its parts in order, each later one with "
                "`wandb sync --append`.",
                self._state["id"],
            )
        run.id = self._state["id"]
        self._remember()
        self._sink = WandbSink(run)

    def _remember(self) -> None:
        with contextlib.suppress(BridgeError):  # A failure that concerns only W&B must not stop training.
            write_atomically(self._file, json.dumps(self._state))

    def write(self, row: Row) -> None:
        if row.step > self._state["step"]:
            self._sink.write(row)
            self._state["step"] = row.step
            self._remember()

    def show(self, tag: str, media: Media, step: int) -> None:
        if _UPLOAD_KEYS[type(media)] in self._upload:
            self._sink.show(tag, media, step)

    def close(self) -> None:
        self._sink.close()


class RunMetrics:
    """This opens and closes each behaviour's writer to TensorBoard and, if that is turned on, to W&B."""

    def __init__(
        self,
        folder: Path,
        run_id: str,
        *,
        resume: bool = False,
        training: bool = True,
        wandb: WandbSettings | bool | None = None,
    ) -> None:
        # Watching a trained agent must not add to the curves of its training.
        self._silent = resume and not training
        wandb = False if self._silent else wandb
        self._folder = folder
        self._run_id = run_id
        self._writers: dict[str, MetricWriter] = {}
        self._displays: dict[str, list[TensorBoardSink | _ContinuedWandbRun]] = {}
        self._names: dict[str, UserNames] = {}
        # The files are listed now, before ML-Agents' writer opens a new one among them.
        self._earlier_files = {
            child.name: event_files(child) + event_files(child / CANONICAL_FOLDER)
            for child in (folder.iterdir() if resume and folder.is_dir() else ())
        }
        self._wandb = wandb if isinstance(wandb, WandbSettings) else WandbSettings()
        self._wandb_mode = None
        variable = switched_on_by_environment()
        if wandb is not False and (wandb or variable):
            reason = "the config has bridge: wandb" if wandb else f"{variable} is set"
            if (mode := choose_mode()) == "disabled":
                log.info("W&B is off, although %s, because its own settings say disabled.", reason)
            else:
                self._wandb_mode = mode
                sent = ", ".join(["curves", "settings", *(self._wandb.upload or ())])
                log.info(
                    "W&B is on (%s) because %s. It gets: %s. `bridge: {wandb: false}` turns it off.", mode, reason, sent
                )

    def folder_of(self, behavior: str) -> Path:
        """Return the behaviour's folder within the run's."""
        return self._folder / safe_name(behavior)

    def _canonical(self, behavior: str) -> Path:
        return self.folder_of(behavior) / CANONICAL_FOLDER

    def user_names(self, behavior: str) -> UserNames:
        """Return the table that gives tags to the behaviour's own statistics. It is stored with the run."""
        if behavior not in self._names:
            self._names[behavior] = UserNames(self._canonical(behavior) / NAMES_FILE)
        return self._names[behavior]

    def open(self, behavior: str, algo: str, config: Mapping[str, Any]) -> MetricWriter:
        """Create and return the behaviour's writer, and record `config` as its hyperparameters."""
        sinks: list[Sink] = []
        displays = self._displays[behavior] = []
        if not self._silent:
            sinks.append(_ResumedFiles(self._earlier_files.get(safe_name(behavior), [])))
            displays.append(board := TensorBoardSink(self._canonical(behavior)))
            board.describe(config, f"{self._run_id}/{behavior}")
        if self._wandb_mode:
            run = self._wandb_run(behavior, algo, config)
            displays.append(_ContinuedWandbRun(run, self._canonical(behavior) / WANDB_FILE, self._wandb.upload or ()))
        writer = self._writers[behavior] = MetricWriter(algo=algo, sinks=[*sinks, *displays])
        return writer

    def show(self, behavior: str, tag: str, media: Media, step: int) -> None:
        """Send text, a clip or a model file to the behaviour's dashboards. Its tag is not checked by the schema."""
        for display in self._displays[behavior]:
            display.show(tag, media, step)

    def _wandb_run(self, behavior: str, algo: str, config: Mapping[str, Any]) -> WandbRun:
        """Describe a behaviour's W&B run. Each has its own, as in TensorBoard, with plain tags and its own steps."""
        chosen, run_id, settings = self._wandb, self._run_id, flattened(config)
        if not (describes_machine := "machine" in (chosen.upload or ())):
            run_id = PureWindowsPath(run_id).name if _PATH_START.match(run_id) else run_id
            settings = _without_paths("", settings)
        name = f"{chosen.run_name or run_id}/{behavior}"
        return WandbRun(
            project=chosen.project or os.environ.get("WANDB_PROJECT", "").strip() or algo,
            name=chosen.run_name if chosen.run_name and not self._writers else name,
            entity=chosen.entity,
            group=chosen.group or os.environ.get("WANDB_RUN_GROUP") or run_id,
            tags=[algo] if chosen.tags is None else chosen.tags,
            config={"run_id": run_id, "behavior": behavior, **settings},
            dir=str(self._folder.resolve()),
            mode=self._wandb_mode,
            describes_machine=describes_machine,
        )

    def check_contract(self, behavior: str) -> None:
        """Warn if the behaviour lacks a mandatory tag. That is no error, as a short run may finish no episode."""
        try:
            self._writers[behavior].assert_contract_satisfied()
        except MetricsContractError as error:
            log.warning("%s: %s Episodes are reported only once they end.", behavior, error)

    def close(self) -> None:
        """Flush and close all writers."""
        # They close in parallel, so that a slow W&B costs one time-out and not one per behaviour.
        closing = [threading.Thread(target=writer.close, daemon=True) for writer in self._writers.values()]
        for thread in closing:
            thread.start()
        for thread in closing:
            thread.join()
