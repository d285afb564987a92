"""A network goes on with the picture that it learned on, and the user is told which that is."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.checkpoints.files import read_checkpoint
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.image_faults import SILENT, ImageFault, in_words
from unity_bridge.experience.specs import BehaviorSpec

log = logging.getLogger(__name__)

# In a checkpoint's `around`: whether its images needed correcting. Without it, it learned on them as they were sent.
CORRECTED = "corrected_images"


def _learned_as_sent(behavior_folder: Path) -> bool:
    for path in sorted(behavior_folder.glob("*.pt"), key=lambda path: path.stat().st_mtime, reverse=True):
        with contextlib.suppress(BridgeError):  # its Learner will say what is wrong with it
            return CORRECTED not in read_checkpoint(path).get("around", {})
    return False


def folders_learned_as_sent(run_folder: Path) -> frozenset[str]:
    return frozenset(folder.name for folder in run_folder.glob("*") if _learned_as_sent(folder))


def announce_corrections(spec: BehaviorSpec) -> None:
    if applied := spec.faults_in_words(~ImageFault.NONE if spec.corrects_images else ~SILENT):
        log.info(
            "%s: from package %s, %s. That is corrected to what Unity's model gets.", spec.name, spec.package, applied
        )


def settle_layout(spec: BehaviorSpec, around: dict[str, Any]) -> None:
    """Notes in `around`, which a resumed checkpoint has filled, what this run learns on."""
    announce_corrections(spec)
    faults = spec.faults_in_words(SILENT)
    around.pop(CORRECTED, None)
    if spec.corrects_images or not faults:
        around[CORRECTED] = bool(faults)
    else:
        log.warning(
            "%s: from package %s, %s. This run has learned on that, so it keeps that layout, and its model will get "
            "another picture in Unity. For one that plays as it trained, begin again under a new --run-id.",
            spec.name,
            spec.package,
            faults,
        )


def warn_of_changed_layout(spec: BehaviorSpec, path: Path, content: Mapping[str, Any]) -> None:
    """For weights that start another run."""
    for sensor in spec.sensors if CORRECTED not in content.get("around", {}) else ():
        if faults := spec.corrections(sensor) & SILENT:
            log.warning(
                "%s: sensor %s %s. This run corrects that and %s did not, so its weights must learn to see anew.",
                spec.name,
                sensor,
                in_words(faults),
                path,
            )
