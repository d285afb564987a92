"""Tells the user when a run's images are corrected, and when stored weights learned on uncorrected ones."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.experience.image_faults import SILENT, ImageFault
from unity_bridge.experience.specs import BehaviorSpec

log = logging.getLogger(__name__)


def announce_corrections(spec: BehaviorSpec) -> None:
    """Say which faults of the player's package are corrected."""
    if faults := spec.faults_in_words(~ImageFault.NONE):
        log.info(
            "%s: from package %s, %s. That is corrected to what Unity's model gets.", spec.name, spec.package, faults
        )


def warn_of_changed_images(spec: BehaviorSpec, path: Path, content: Mapping[str, Any]) -> None:
    """Warn if the checkpoint is a stock trainer's, or from a release that did not correct this scene's images."""
    had_true_images = content.get("written_as", 0) >= 4 or "corrected_images" in content.get("around", {})
    if not had_true_images and (faults := spec.faults_in_words(SILENT)):
        log.warning(
            "%s: %s. This run corrects that and %s did not, so its weights must learn to see anew.",
            spec.name,
            faults,
            path,
        )
