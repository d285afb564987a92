"""ML-Agents' status file, and the lessons that it keeps in a global."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mlagents.trainers.training_status import GlobalTrainingStatus, StatusMetaData, StatusType

from unity_bridge.common.errors import ConfigError
from unity_bridge.common.renewals import Renewals
from unity_bridge.host.stock_checkpoints import newest_of_ours
from unity_bridge.training.checkpoints import candidates_in
from unity_bridge.training.run_folder import LOGS, STATUS_FILE
from unity_bridge.training.saved_learner import LESSONS

log = logging.getLogger(__name__)


def write_status(folder: Path, renewals: Renewals) -> None:
    """The host writes it only at a clean end, so a killed run would fall back to lesson 0."""
    state = {**GlobalTrainingStatus.saved_state, StatusType.STATS_METADATA.value: StatusMetaData().to_dict()}
    renewals.write(folder / LOGS / STATUS_FILE, json.dumps(state, indent=4))


def lessons_of(parameters: Mapping[str, Any] | None) -> dict[str, int]:
    return {
        name: GlobalTrainingStatus.get_parameter_state(name, StatusType.LESSON_NUM) or 0 for name in parameters or ()
    }


def set_lessons(parameters: Mapping[str, Any], lessons: Mapping[str, float]) -> None:
    for parameter in parameters.keys() & lessons.keys():
        if lessons[parameter] >= len(parameters[parameter].curriculum):
            raise ConfigError(
                f"The run was in lesson {lessons[parameter]} of '{parameter}', which its curriculum no longer has."
            )
        GlobalTrainingStatus.set_parameter_state(parameter, StatusType.LESSON_NUM, int(lessons[parameter]))


def restore_status(folder: Path, parameters: Mapping[str, Any] | None) -> None:
    """Each lesson is the later of the file's and the checkpoints'. With no checkpoint, the file is not this run's."""
    behaviors, path = [each for each in folder.glob("*") if candidates_in(each)], folder / LOGS / STATUS_FILE
    if behaviors and path.is_file():
        try:
            GlobalTrainingStatus.saved_state.update(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            log.warning("%s is damaged. Each lesson is taken from the checkpoint, if that has it.", path)
    if parameters:
        known = [lessons_of(parameters)]
        known += [content["around"].get(LESSONS, {}) for content in map(newest_of_ours, behaviors) if content]
        set_lessons(parameters, {name: max(each.get(name, 0) for each in known) for name in parameters})
