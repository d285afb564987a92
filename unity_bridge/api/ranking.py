"""Several models, or all of a run's, in one scene."""

import contextlib
import hashlib
import json
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import yaml

from unity_bridge.api.evaluation import EvaluationReport, playing, report_of
from unity_bridge.checkpoints.run_folder import CONFIGURATION_FILE, LOGS, STATUS_FILE
from unity_bridge.common.errors import BridgeError, did_you_mean

log = logging.getLogger(__name__)

MAX_MODELS = 1000


class Entry(NamedTuple):
    path: Path
    behavior: str | None  # as its run's folder tells it


class StoredRun:
    """What a results folder says of its scene, whichever trainer wrote it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._config, self._status = _read(folder / CONFIGURATION_FILE), _read(folder / LOGS / STATUS_FILE)
        self.env_settings: dict[str, Any] = self._config.get("env_settings") or {}

    @classmethod
    def around(cls, path: Path) -> "StoredRun | None":
        """The run of a folder, or of a model that lies in one."""
        places = [path] if path.is_dir() else path.absolute().parents[:2]
        return next((cls(place) for place in places if (place / CONFIGURATION_FILE).is_file()), None)

    def parameters(self, lessons: Sequence[str]) -> dict[str, Any]:
        """Of the lessons that the run ended in, but for those named. Each is a name or number, after an optional
        `PARAMETER=`.
        """
        curricula = {
            name: each["curriculum"] for name, each in (self._config.get("environment_parameters") or {}).items()
        }
        chosen = {
            name: min(self._status.get(name, {}).get("lesson_num", 0), len(each) - 1)
            for name, each in curricula.items()
        }
        for text in lessons:
            parameter, _, wanted = text.rpartition("=")
            found = {
                name: number
                for name, each in curricula.items()
                for number, lesson in enumerate(each)
                if parameter in ("", name) and wanted in (str(number), lesson["name"])
            }
            if not found:
                known = [f"{name}={lesson['name']}" for name, each in curricula.items() for lesson in each]
                hint = did_you_mean(text, known) or f" It has: {', '.join(known) or 'none'}."
                raise BridgeError(f"The run in {self.folder} has no lesson '{text}'.{hint}")
            chosen |= found
        for name, number in chosen.items():
            log.info("Parameter '%s' is in lesson '%s'.", name, curricula[name][number]["name"])
        return {name: curricula[name][number]["value"] for name, number in chosen.items()}


def _read(path: Path) -> dict[str, Any]:
    with contextlib.suppress(OSError, ValueError, yaml.YAMLError):
        if isinstance(content := (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes()), dict):
            return content
    return {}


def _models_in(run: Path) -> Iterator[Entry]:
    """The files beside the behaviours' folders come first, so that their numbered copies are the ones left out."""
    folders = [each for each in sorted(run.iterdir()) if each.is_dir()]
    for folder in folders:
        tops = [run / f"{folder.name}{end}.onnx" for end in ("-best", "")]
        numbered = sorted(folder.glob("*.onnx"), key=lambda path: (len(path.name), path.name), reverse=True)
        yield from (Entry(path, unquote(folder.name)) for path in (*filter(Path.is_file, tops), *numbered))
    known = {f"{folder.name}{end}" for folder in folders for end in ("", "-best")}
    yield from (Entry(path, None) for path in sorted(run.glob("*.onnx")) if path.stem not in known)


def entries_of(paths: Sequence[Path], behavior: str | None) -> list[Entry]:
    entries: list[Entry] = []
    for path in paths:
        if not path.is_dir():
            entries.append(Entry(path, behavior))
            continue
        found = [each for each in _models_in(path) if behavior is None or each.behavior in (None, behavior)]
        if not found:
            raise BridgeError(f"{path} has no .onnx model{f' of {behavior}' if behavior else ''}. Give a run's folder.")
        first_copies = {hashlib.sha256(each.path.read_bytes()).digest(): each for each in reversed(found)}
        entries += [
            each._replace(behavior=each.behavior or behavior) for each in found if each in first_copies.values()
        ]
    if len(entries) > MAX_MODELS:
        raise BridgeError(f"These are {len(entries):,} models, and the limit is {MAX_MODELS:,}. Name fewer.")
    return entries


def rank(entries: Sequence[Entry], keywords: Mapping[str, Any]) -> list[tuple[Path, EvaluationReport]]:
    """By behaviour, and the best first. One player serves all, so Play is pressed once."""
    reports = []
    with playing([each.path for each in entries], **keywords) as play:
        for number, entry in enumerate(entries):
            if len(entries) > 1:
                log.info("Playing %s (%d of %d).", entry.path, number + 1, len(entries))
            played = play(number, entry.behavior, None)
            reports.append((entry.path, report_of(played, keywords["deterministic"], keywords["opponent"] is not None)))
    return sorted(reports, key=lambda each: (each[1].behavior, -_standing(each[1])))


def _standing(report: EvaluationReport) -> float:
    if report.wins is not None and report.losses is not None:
        return report.wins - report.losses
    return report.mean_reward + (report.mean_group_reward or 0)
