"""A behaviour's saved files, laid out as ML-Agents lays them out."""

import contextlib
import io
import itertools
import logging
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from unity_bridge.checkpoints.migrations import FORMAT, migrated
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.export.unity_rules import check_model

log = logging.getLogger(__name__)

LATEST = "checkpoint.pt"
# This file exists while checkpoint.pt cannot be replaced, and holds the newer checkpoint's step.
OUTDATED = "checkpoint.outdated"
BEST, FORMER_BEST, BEFORE_CHANGE = "-best", "-former-best-", "-before-change-"
_KEPT_ASIDE = f"{FORMER_BEST}|{BEFORE_CHANGE}"
REPLAY_FILE = "replay.npz"
LESSONS = "lessons"  # This is a key of a checkpoint's `around`.


class Saved(NamedTuple):
    """The two files of one checkpoint: the weights, and the exported model."""

    step: int
    checkpoint: Path
    model: Path


class Damaged(BridgeError):
    """A file cannot be read as a checkpoint."""


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read our checkpoint or a stock one. Only tensors and plain types are read, so a file cannot run code."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself does not look at the checksums.
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
            # Before 2.6, torch ignores weights_only for a TorchScript archive, and for a tar file before the zip.
            is_script = any(name.lower().endswith("/constants.pkl") for name in archive.namelist())
        with path.open("rb") as file:
            if is_script or file.read(4) != b"PK\x03\x04":
                raise zipfile.BadZipFile("it is not a file of weights")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise Damaged(f"{path} cannot be read ({str(error).splitlines()[0][:120]}).") from error
    if not isinstance(content, dict) or not ({"format", "Policy"} & set(content)):
        raise Damaged(f"{path} is not a checkpoint of Unity Bridge or ML-Agents.")
    if content.get("format", FORMAT) > FORMAT:
        raise BridgeError(f"{path} has format {content['format']}, from a newer Unity Bridge. Update to read it.")
    return migrated(content) if "format" in content else content


def serialized(content: Mapping[str, Any]) -> bytes:
    """Return the bytes of a checkpoint's file."""
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, **content}, buffer)
    return buffer.getvalue()


def _steps_in(folder: Path) -> list[int]:
    pattern = re.compile(rf"{re.escape(folder.name)}-([0-9]+)\.pt")
    matches = [pattern.fullmatch(path.name) for path in folder.iterdir()] if folder.is_dir() else []
    return sorted(int(match[1]) for match in matches if match)


def saved_steps(run_folder: Path) -> dict[str, int]:
    """Return the step of each behaviour's last numbered checkpoint, by the name of its folder."""
    return {folder.name: steps[-1] for folder in run_folder.glob("*") if (steps := _steps_in(folder))}


def candidates_in(folder: Path) -> list[Path]:
    """Return a behaviour's checkpoints, in the order in which a resume tries them."""
    first = []
    with contextlib.suppress(OSError, ValueError):
        first = [folder / f"{folder.name}-{int((folder / OUTDATED).read_bytes())}.pt"]
    numbered = [folder / f"{folder.name}-{step}.pt" for step in reversed(_steps_in(folder))]
    return list(filter(Path.exists, dict.fromkeys([*first, folder / LATEST, *numbered])))


def newest_of_ours(folder: Path) -> dict[str, Any] | None:
    """Return a behaviour's newest readable checkpoint, if a bridge trainer wrote it."""
    for path in candidates_in(folder):
        with contextlib.suppress(Damaged):
            content = read_checkpoint(path)
            return content if "format" in content else None
    return None


def last_model_name(folder_name: str) -> str:
    """Return the file name of a behaviour's last model. That of `Agent-best` must not be taken for `Agent`'s best."""
    return re.sub(r"-(best)$", r"%2D\1", folder_name, flags=re.IGNORECASE) + ".onnx"


class Checkpoints:
    """One behaviour's checkpoints and models in a run's folder. `keep` numbered checkpoints stay, or all if it is 0."""

    def __init__(self, run_folder: Path, behavior: str, keep: int, writes: PendingWrites | None = None) -> None:
        self._name, self._keep, self._writes = safe_name(behavior), keep, writes or PendingWrites()
        self.folder = run_folder / self._name
        self.final_model = run_folder / last_model_name(self._name)
        self.best = Saved(0, self.folder / f"{self._name}{BEST}.pt", run_folder / f"{self._name}{BEST}.onnx")
        self._interim: Saved | None = None

    def _saved(self, step: int) -> Saved:
        return Saved(step, self.folder / f"{self._name}-{step}.pt", self.folder / f"{self._name}-{step}.onnx")

    def newest(self) -> tuple[Path, dict[str, Any]] | None:
        """Return the newest checkpoint that can be read, or None if there never was one."""
        failures = []
        for path in candidates_in(self.folder):
            try:
                content = read_checkpoint(path)
            except Damaged as damage:
                failures.append(str(damage))
                continue
            if failures:
                log.warning("%s Going back to %s.", " ".join(failures), path)
            return path, content
        if failures:
            raise BridgeError(f"{' '.join(failures)} Nothing was changed. Restore a copy, or begin again with --force.")
        return None

    def models_without_checkpoint(self) -> list[Path]:
        """Return the models that show that this behaviour was trained, although it has no checkpoint to resume."""
        if candidates_in(self.folder):
            return []
        # Evaluation may have written a best model before the first checkpoint. That one has its own weights.
        best = [] if self.best.checkpoint.exists() else [self.best.model]
        numbered = [path for path in self.folder.glob("*.onnx") if not re.search(_KEPT_ASIDE, path.name)]
        return list(filter(Path.is_file, (self.final_model, *best, *numbered)))

    def best_model(self) -> bytes | None:
        """Return the best model's ONNX file as it is, or as it will be once no other program holds it."""
        return self._content_of(self.best.model)

    def _content_of(self, path: Path) -> bytes | None:
        if path in self._writes.failed:
            return content if isinstance(content := self._writes.failed[path], bytes) else None
        try:
            return path.read_bytes() if path.is_file() else None
        except OSError as error:
            raise BridgeError(f"Cannot read {path}: {error.strerror}. Close the program that holds it.") from error

    def best_files(self) -> tuple[bytes, bytes | None] | None:
        """Return the content of the best model and of its checkpoint, or None if there is no best model."""
        return None if (model := self.best_model()) is None else (model, self._content_of(self.best.checkpoint))

    def keep_aside(self, kind: str, model: bytes, checkpoint: bytes | None) -> Path:
        """Write a model under the next free number of this kind, and return its path. Raises BridgeError."""
        stems = (f"{self._name}{kind}{number}" for number in itertools.count(1))
        stem = next(each for each in stems if not (self.folder / f"{each}.onnx").exists())
        if checkpoint is not None:
            write_atomically(self.folder / f"{stem}.pt", checkpoint)
        write_atomically(path := self.folder / f"{stem}.onnx", model)
        return path

    def keep_copy_of_best(self) -> None:
        """Copy the best model and its checkpoint to the next free number. Raises BridgeError if that fails."""
        if files := self.best_files():
            self.keep_aside(FORMER_BEST, *files)

    def save_best(self, content: Mapping[str, Any], model: bytes | None) -> None:
        """Write the best model's checkpoint, and then its ONNX file if one is given."""
        self._writes.write(self.best.checkpoint, serialized(content))
        if model is not None:
            self._writes.write(self.best.model, model)

    def save(self, step: int, content: Mapping[str, Any], model: bytes, is_interim: bool = False) -> list[Saved]:
        """Write a checkpoint, and return the numbered ones that are kept. Old ones go only after the new one is whole.

        One of the checkpoint's two copies must be written. All else can be made up for later. An interim checkpoint
        lasts only until the next save, so that it pushes out none of those that the user asked for.
        """
        saved, checkpoint, latest = self._saved(step), serialized(content), self.folder / LATEST
        try:
            write_atomically(saved.checkpoint, checkpoint)
            self._writes.failed.pop(saved.checkpoint, None)
        except BridgeError:
            write_atomically(latest, checkpoint)
            self._writes.write(saved.checkpoint, checkpoint)
        if self._writes.write(latest, checkpoint):
            self._writes.delete(self.folder / OUTDATED)
        else:
            self._writes.write(self.folder / OUTDATED, str(step))
        for path in (saved.model, self.final_model):
            self._writes.write(path, model)
        older = [self._saved(each) for each in _steps_in(self.folder) if each < step]
        kept = [each for each in (*older, saved) if each != self._interim or each == saved]
        kept = kept[-(self._keep + is_interim) :] if self._keep > 0 else kept
        for path in (path for each in older if each not in kept for path in each[1:]):
            self._writes.delete(path)
        self._interim = saved if is_interim else None
        return kept

    def catch_up(self) -> None:
        """Try again all the writes and deletions that other programs have held up in this run."""
        if self._writes.failed:
            was_outdated = self.folder / LATEST in self._writes.failed
            self._writes.retry()
            if was_outdated and self.folder / LATEST not in self._writes.failed:
                self._writes.delete(self.folder / OUTDATED)

    def restore_model(self, step: int, model: bytes, is_last: bool) -> None:
        """Write the last model again on a resume, if it is damaged, or a kill or another program held it up."""
        final, numbered = self.final_model, self._saved(step).model
        found = self._content_of(final)
        fault = "missing" if found is None else None
        if found is not None and check_model(found, needs_trial=False).objections:
            fault = "damaged, or wrong in some Unity packages"
        if fault or (is_last and self._content_of(numbered) != found):
            if is_last:
                self._writes.write(numbered, model)
            if self._writes.write(final, model):
                log.info("%s was %s, and is written again.", final, fault or "out of date")

    def newest_model(self, step: int) -> Path:
        """Return the last model's file, or its numbered copy while another program holds that file."""
        return self._saved(step).model if self.final_model in self._writes.failed else self.final_model
