"""ML-Agents' training_status.json: the lessons, and each behaviour's checkpoints."""

import functools
import json
import logging
import math
import time
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import torch

from unity_bridge.checkpoints.files import LESSONS, Saved, candidates_in, last_model_name, newest_of_ours
from unity_bridge.checkpoints.run_folder import LOGS, STATUS_FILE
from unity_bridge.common import ml_agents
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.files import safe_name
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner

log = logging.getLogger(__name__)

FORMAT_VERSION = "0.3.0"
_LESSON, _STOP_REASON = "lesson_num", "stop_reason"
_OTHER_FILES = "auxillary_file_paths"  # It is spelt as in ML-Agents.


def _last_step(own: dict[str, Any]) -> Any:
    """Return the step of the last checkpoint in a behaviour's part of the file, or None."""
    entries = own.get("checkpoints")
    steps = [each.get("steps") for each in entries if isinstance(each, dict)] if isinstance(entries, list) else []
    return max((step for step in steps if isinstance(step, int)), default=None)


class TrainingStatus(Callback):
    """Writes the file with each checkpoint. ML-Agents does so only at a clean end, so a kill loses its lessons.

    `state` is by parameter or behaviour. A caller that shares the file with stock trainers passes in theirs.
    """

    def __init__(
        self, folder: Path, writes: PendingWrites, lesson_counts: Mapping[str, int], state: dict[str, Any] | None = None
    ) -> None:
        self._folder, self._writes, self._lesson_counts = folder, writes, lesson_counts
        self._path, self._state = folder / LOGS / STATUS_FILE, {} if state is None else state
        self.behaviors: list[str] = []  # These behaviours have started.
        for name, number in self.lessons().items():
            self.set_lesson(name, number)

    def lessons(self) -> dict[str, int]:
        """Return the number of each environment parameter's current lesson."""
        return {name: self._state.get(name, {}).get(_LESSON) or 0 for name in self._lesson_counts}

    def set_lesson(self, parameter: str, number: int) -> None:
        """Make this the parameter's current lesson."""
        if number >= self._lesson_counts[parameter]:
            raise ConfigError(f"The run was in lesson {number} of '{parameter}', which its curriculum no longer has.")
        self._state.setdefault(parameter, {})[_LESSON] = int(number)

    def restore(self) -> None:
        """Take up a resumed run's lessons. The file decides, because editing it is how users go back a lesson.

        The checkpoints decide where the file has no lesson, or where a kill kept it from following the last of them.
        With no checkpoint, the file is another run's.
        """
        behaviors = [each for each in self._folder.glob("*") if candidates_in(each)]
        stored = self._stored if behaviors else {}
        saved = {x.name: content for x in behaviors if self._lesson_counts and (content := newest_of_ours(x))}
        known = {safe_name(name): step for name, own in stored.items() if (step := _last_step(own)) is not None}
        is_behind = any(known.get(name, math.inf) < content["step"] for name, content in saved.items())
        self._state.update({name: self._within_folder(name, own) for name, own in stored.items()})
        for name in self._lesson_counts:
            written = stored.get(name, {}).get(_LESSON)
            if written is not None and (type(written) is not int or written < 0):
                raise ConfigError(
                    f"{self._path}: lesson_num of '{name}' is {json.dumps(written)[:40]}. Write a whole number without "
                    "quotes; the first lesson is 0."
                )
            reached = max((content["around"].get(LESSONS, {}).get(name, 0) for content in saved.values()), default=0)
            self.set_lesson(name, max(written or 0, reached) if written is None or is_behind else written)

    def lists_checkpoints_of(self, behavior_folder: str) -> bool:
        """Tell whether the file says that the behaviour in this folder has been saved."""
        return any(safe_name(name) == behavior_folder and _last_step(own) for name, own in self._stored.items())

    @functools.cached_property
    def _stored(self) -> dict[str, dict[str, Any]]:
        try:
            stored = json.loads(self._path.read_bytes()) if self._path.is_file() else {}
            return {name: own for name, own in stored.items() if isinstance(own, dict)}
        except (ValueError, AttributeError, RecursionError) as error:
            log.warning("%s is damaged (%s). Each lesson is taken from the checkpoint.", self._path, error)
            return {}

    def _within_folder(self, name: str, own: dict[str, Any]) -> dict[str, Any]:
        """A stock trainer deletes the old checkpoints that are listed. In a copied or downloaded run, the list must
        not lead it to any other folder.
        """

        def here(path: Any) -> str:
            return str(self._folder / safe_name(name) / PureWindowsPath(str(path)).name)

        entries = [
            each
            | {"file_path": here(each.get("file_path")), _OTHER_FILES: list(map(here, each.get(_OTHER_FILES) or []))}
            for each in own.get("checkpoints") or []
            if isinstance(each, dict) and "steps" in each
        ]
        return own | {"checkpoints": entries} if "checkpoints" in own else own

    def write(self) -> None:
        """Write the file."""
        versions = {"mlagents_version": ml_agents.installed_version() or "", "torch_version": torch.__version__}
        about = {"stats_format_version": FORMAT_VERSION, **versions}
        self._writes.write(self._path, json.dumps({**self._state, "metadata": about}, indent=4))

    def on_start(self, learner: Learner) -> None:
        """Note the behaviour, and forget why it stopped before if it now trains on."""
        self.behaviors.append(learner.name)
        if not learner.finished:
            self._state.get(learner.name, {}).pop(_STOP_REASON, None)

    def on_checkpoint(self, learner: Learner, kept: list[Saved]) -> None:
        """List the kept checkpoints, and write the file."""
        own, newest = self._state.setdefault(learner.name, {}), kept[-1]
        by_step = {entry["steps"]: entry for entry in own.get("checkpoints") or []}
        by_step[newest.step] = {
            "steps": newest.step,
            "file_path": str(newest.model),
            "reward": learner.recent_reward,
            "creation_time": time.time(),
            _OTHER_FILES: [str(newest.checkpoint)],
        }
        own["checkpoints"] = [by_step[each.step] for each in kept if each.step in by_step]
        last_model = self._folder / last_model_name(safe_name(learner.name))
        own["final_checkpoint"] = {**by_step[newest.step], "file_path": str(last_model)}
        own.update({_STOP_REASON: learner.stop_reason} if learner.finished else {})
        self.write()

    def on_end(self, learner: Learner) -> None:
        """Record why the behaviour stopped, if no checkpoint has done so."""
        own = self._state.get(learner.name)
        if own and learner.learns and learner.finished and own.get(_STOP_REASON) != learner.stop_reason:
            own[_STOP_REASON] = learner.stop_reason  # It stopped with nothing new to save.
            self.write()
