"""ML-Agents' training_status.json: the lessons, and each behaviour's checkpoints."""

import json
import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from unity_bridge.checkpoints.files import LESSONS, Saved, candidates_in, newest_of_ours
from unity_bridge.checkpoints.run_folder import LOGS, STATUS_FILE
from unity_bridge.common import ml_agents
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.renewals import Renewals
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner

log = logging.getLogger(__name__)

FORMAT_VERSION = "0.3.0"
_LESSON, _STOP_REASON = "lesson_num", "stop_reason"


class TrainingStatus(Callback):
    """It is written with each checkpoint. ML-Agents does so only at a clean end, so a killed run loses its lessons.

    `state` is by parameter or behaviour. On the host loop it is the host's own, which stock trainers fill too.
    """

    def __init__(
        self, folder: Path, renewals: Renewals, lesson_counts: Mapping[str, int], state: dict[str, Any] | None = None
    ) -> None:
        self._folder, self._renewals, self._lesson_counts = folder, renewals, lesson_counts
        self._path, self._state = folder / LOGS / STATUS_FILE, {} if state is None else state
        self.behaviors: list[str] = []  # that have started
        for name, number in self.lessons().items():
            self.set_lesson(name, number)

    def lessons(self) -> dict[str, int]:
        return {name: self._state.get(name, {}).get(_LESSON) or 0 for name in self._lesson_counts}

    def set_lesson(self, parameter: str, number: int) -> None:
        if number >= self._lesson_counts[parameter]:
            raise ConfigError(f"The run was in lesson {number} of '{parameter}', which its curriculum no longer has.")
        self._state.setdefault(parameter, {})[_LESSON] = int(number)

    def restore(self) -> None:
        """A lesson is the later of the file's and the checkpoints'. With no checkpoint, the file is another run's."""
        behaviors = [each for each in self._folder.glob("*") if candidates_in(each)]
        if behaviors and self._path.is_file():
            try:
                self._state.update(json.loads(self._path.read_bytes()))
            except (ValueError, TypeError):
                log.warning("%s is damaged. Each lesson is taken from the checkpoint, if that has it.", self._path)
        checkpoints = map(newest_of_ours, behaviors if self._lesson_counts else ())
        known = [self.lessons(), *(content["around"].get(LESSONS, {}) for content in checkpoints if content)]
        for name in self._lesson_counts:
            self.set_lesson(name, max(each.get(name, 0) for each in known))

    def write(self) -> None:
        versions = {"mlagents_version": ml_agents.installed_version() or "", "torch_version": torch.__version__}
        about = {"stats_format_version": FORMAT_VERSION, **versions}
        self._renewals.write(self._path, json.dumps({**self._state, "metadata": about}, indent=4))

    def on_start(self, learner: Learner) -> None:
        self.behaviors.append(learner.name)
        if not learner.finished:
            self._state.get(learner.name, {}).pop(_STOP_REASON, None)

    def on_checkpoint(self, learner: Learner, kept: list[Saved]) -> None:
        own, newest = self._state.setdefault(learner.name, {}), kept[-1]
        by_step = {entry["steps"]: entry for entry in own.get("checkpoints") or []}
        by_step[newest.step] = {
            "steps": newest.step,
            "file_path": str(newest.model),
            "reward": learner.recent_reward,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(newest.checkpoint)],  # spelt as in the host
        }
        own["checkpoints"] = [by_step[each.step] for each in kept if each.step in by_step]
        own["final_checkpoint"] = {**by_step[newest.step], "file_path": str(learner.checkpoints.final_model)}
        own.update({_STOP_REASON: learner.stop_reason} if learner.finished else {})
        self.write()

    def on_end(self, learner: Learner) -> None:
        own = self._state.get(learner.name)
        if own and learner.learns and learner.finished and own.get(_STOP_REASON) != learner.stop_reason:
            own[_STOP_REASON] = learner.stop_reason  # it stopped with nothing new to save
            self.write()
