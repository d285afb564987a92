"""A behaviour's saved files, laid out as ML-Agents lays them out."""

import io
import logging
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.training.migrations import FORMAT, migrated
from unity_bridge.training.run import Saved

log = logging.getLogger(__name__)

LATEST = "checkpoint.pt"
BEST = "-best"


class Damaged(BridgeError):
    pass


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Ours or a stock one. Only tensors and plain types are read, so a stranger's file cannot run code."""
    try:
        with zipfile.ZipFile(path) as archive:  # torch itself does not look at the checksums
            if archive.testzip() is not None:
                raise zipfile.BadZipFile("a checksum is wrong")
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, pickle.UnpicklingError) as error:
        raise Damaged(f"{path} cannot be read ({str(error).splitlines()[0][:120]}).") from error
    if not isinstance(content, dict) or not ({"format", "Policy"} & set(content)):
        raise Damaged(f"{path} is not a checkpoint of Unity Bridge or ML-Agents.")
    if content.get("format", FORMAT) > FORMAT:
        raise BridgeError(f"{path} has format {content['format']}, from a newer Unity Bridge. Update to read it.")
    return migrated(content) if "format" in content else content


def _serialized(content: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    torch.save({"format": FORMAT, **content}, buffer)
    return buffer.getvalue()


class Checkpoints:
    def __init__(self, run_folder: Path, behavior: str, keep: int) -> None:
        self._name, self._keep = safe_name(behavior), keep
        self.folder = run_folder / self._name
        self.final_model = run_folder / f"{self._name}.onnx"
        self.best = Saved(0, self.folder / f"{self._name}{BEST}.pt", run_folder / f"{self._name}{BEST}.onnx")

    def _saved(self, step: int) -> Saved:
        return Saved(step, self.folder / f"{self._name}-{step}.pt", self.folder / f"{self._name}-{step}.onnx")

    def _numbered(self) -> list[Saved]:
        pattern = re.compile(rf"{re.escape(self._name)}-([0-9]+)\.pt")
        matches = [pattern.fullmatch(path.name) for path in self.folder.iterdir()] if self.folder.is_dir() else []
        return [self._saved(step) for step in sorted(int(match[1]) for match in matches if match)]

    def newest(self) -> tuple[Path, dict[str, Any]] | None:
        """The newest checkpoint that can be read, or None if there never was one."""
        paths = [self.folder / LATEST, *(saved.checkpoint for saved in reversed(self._numbered()))]
        failures = []
        for path in filter(Path.exists, paths):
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

    def save_best(self, content: Mapping[str, Any], model: bytes) -> None:
        write_atomically(self.best.model, model)
        write_atomically(self.best.checkpoint, _serialized(content))

    def save(self, step: int, content: Mapping[str, Any], model: bytes) -> list[Saved]:
        """Returns the numbered checkpoints that are kept. Old ones go only after the new ones are whole."""
        saved, checkpoint = self._saved(step), _serialized(content)
        for path in (saved.checkpoint, self.folder / LATEST):
            write_atomically(path, checkpoint)
        for path in (saved.model, self.final_model):
            write_atomically(path, model)
        kept = [each for each in self._numbered() if each.step <= step]
        while 0 < self._keep < len(kept):
            for path in kept.pop(0)[1:]:
                path.unlink(missing_ok=True)
        return kept
