"""The folder of a run id: who may write in it, and what `--force` clears away."""

import re
import shutil
from pathlib import Path

from filelock import FileLock, Timeout

from unity_bridge.common.errors import BridgeError
from unity_bridge.metrics.event_files import event_files
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER, NAMES_FILE, WANDB_FILE
from unity_bridge.training.checkpoints import BEST, LATEST
from unity_bridge.training.feeds.replay import REPLAY_FILE

LOGS = "run_logs"


def require_usable(folder: Path, *, resume: bool, force: bool, initialize_from: Path | None) -> None:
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
    """The lock goes with the process, however that ends."""
    lock = FileLock(folder / LOGS / ".lock", timeout=0)
    try:
        (folder / LOGS).mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise BridgeError(
            f"Another mlagents-learn is writing to {folder}. End it, or choose another --run-id."
        ) from None
    except OSError as error:
        raise BridgeError(f"Cannot write to {folder}: {error.strerror}. Check --results-dir and --run-id.") from error
    return lock


class Leftovers:
    """An earlier run's files, listed at the start and deleted only once the new run is under way.

    Only files that a trainer writes are listed: the folder may hold a user's notes, or runs with longer ids.
    """

    def __init__(self, folder: Path, *, keep_checkpoints: bool) -> None:
        self._paths: list[Path] = list(folder.glob("wandb/*run-*"))
        for child in folder.iterdir() if folder.is_dir() else ():
            if not child.is_dir():
                continue
            canonical = child / CANONICAL_FOLDER
            self._paths += [
                *event_files(child),
                *event_files(canonical),
                canonical / NAMES_FILE,
                canonical / WANDB_FILE,
            ]
            if not keep_checkpoints:
                numbered = re.compile(rf"{re.escape(child.name)}(-\d+|{BEST})\.(pt|onnx)")
                self._paths += [path for path in child.iterdir() if numbered.fullmatch(path.name)]
                self._paths += [
                    child / LATEST,
                    child / REPLAY_FILE,
                    *(folder / f"{child.name}{end}.onnx" for end in ("", BEST)),
                ]

    def delete(self) -> None:
        paths, self._paths = self._paths, []
        for path in paths:
            try:
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
            except OSError as error:
                raise BridgeError(
                    f"--force could not delete {path}: {error.strerror}. Close what is using it."
                ) from error
