"""The folder of a run id: who may write in it, and what `--force` clears away."""

import contextlib
import itertools
import logging
import os
import re
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from unity_bridge.checkpoints.files import (
    BEFORE_CHANGE,
    BEST,
    FORMER_BEST,
    LATEST,
    OUTDATED,
    REPLAY_FILE,
    last_model_name,
)
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.config.stored import CONFIGURATION_FILE
from unity_bridge.metrics.event_files import PREFIX, event_files
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER, DIAGNOSIS_FILE, NAMES_FILE, WANDB_FILE

log = logging.getLogger(__name__)

LOGS = "run_logs"
STATUS_FILE, TIMERS_FILE = "training_status.json", "timers.json"


def require_usable(folder: Path, *, resume: bool, force: bool, initialize_from: Path | None) -> None:
    """Raise BridgeError if the run would overwrite an earlier one unasked, or has nothing to go on from."""
    # A start that failed leaves only the players' logs, and must not use up the run id.
    used = folder.is_dir() and any(child.name != LOGS for child in folder.iterdir())
    if used and not resume and not force:
        raise BridgeError(
            f"Previous data from this run ID was found in {folder}. Choose a new --run-id, add --resume to go on "
            "with it, or add --force to overwrite it."
        )
    if resume and not folder.is_dir():
        raise BridgeError(f"There is no run to resume in {folder}. Check --run-id, or leave out --resume to begin one.")
    if initialize_from is not None and not initialize_from.is_dir():
        raise BridgeError(f"There is no run to initialize from in {initialize_from}. Check --initialize-from.")


def claim(folder: Path) -> FileLock:
    """Lock the folder against a second run. The lock ends with the process, however that ends."""
    lock = FileLock(folder / LOGS / ".lock", timeout=0)
    try:
        (folder / LOGS).mkdir(parents=True, exist_ok=True)
        for link in filter(Path.is_symlink, (folder / LOGS).iterdir()):
            link.unlink()  # A downloaded folder must not direct the lock or a player's log to some other file.
        lock.acquire()
    except Timeout:
        raise BridgeError(f"Another training run is writing to {folder}. End it, or choose another --run-id.") from None
    except OSError as error:
        raise BridgeError(f"Cannot write to {folder}: {error.strerror}. Check --results-dir and --run-id.") from error
    return lock


class Leftovers:
    """An earlier run's files, listed at the start and cleared only once the new run is under way.

    Only files that a trainer writes are listed: the folder may hold a user's notes, or runs with longer ids.
    """

    def __init__(self, folder: Path, *, keep_checkpoints: bool, writes: PendingWrites | None = None) -> None:
        self._folder, self._writes = folder, writes or PendingWrites()
        records = [folder / LOGS / STATUS_FILE, folder / LOGS / TIMERS_FILE, folder / CONFIGURATION_FILE]
        checkpoints = []
        for child in filter(Path.is_dir, folder.glob("*")):
            canonical, numbered = (
                child / CANONICAL_FOLDER,
                re.compile(rf"{re.escape(child.name)}(-\d+|{BEST}|({FORMER_BEST}|{BEFORE_CHANGE})\d+)\.(pt|onnx)"),
            )
            records += [*event_files(child), *event_files(canonical)]
            records += [canonical / name for name in (NAMES_FILE, WANDB_FILE, DIAGNOSIS_FILE)]
            checkpoints += [path for path in child.iterdir() if numbered.fullmatch(path.name)]
            checkpoints += [child / name for name in (LATEST, OUTDATED, REPLAY_FILE)]
            checkpoints += [folder / last_model_name(child.name), folder / f"{child.name}{BEST}.onnx"]
        self._kept = set(checkpoints if keep_checkpoints else ())
        self._paths = list(filter(os.path.lexists, (*checkpoints, *records, *folder.glob("wandb/*run-*"))))

    def delete(self) -> None:
        """Delete the earlier run's files."""
        paths, self._paths = [path for path in self._paths if path not in self._kept], []
        for path in paths:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path, ignore_errors=True)
                continue
            if path.name.startswith(PREFIX):
                # On Windows a file that TensorBoard has open cannot be deleted, but it can be emptied.
                with contextlib.suppress(OSError):
                    if path.stat().st_nlink == 1 and not path.is_symlink():
                        os.truncate(path, 0)
            self._writes.delete(path)

    def move_aside(self) -> None:
        """Move the earlier run to a run id of its own. Nothing is deleted until all of it has been copied."""
        if not self._paths:
            return
        names = (self._folder.with_name(f"{self._folder.name}-replaced-{number}") for number in itertools.count(1))
        aside = next(name for name in names if not name.exists())
        try:
            for path in self._paths:
                (copy := aside / path.relative_to(self._folder)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copytree(path, copy, symlinks=True) if path.is_dir() else shutil.copy2(path, copy)
        except OSError as error:
            shutil.rmtree(aside, ignore_errors=True)
            raise BridgeError(
                f"The config has force: true, but the old run cannot be moved to {aside} ({error}). Nothing was "
                "changed. Choose another --run-id, or type --force to delete it."
            ) from error
        log.warning(
            "The config has force: true, but --force was not typed. So the old run was moved to %s, and not deleted.",
            aside,
        )
        self.delete()
