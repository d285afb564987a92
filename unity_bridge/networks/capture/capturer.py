"""Making captures. They need private parts of torch and only save time, so after any failure the plain code runs."""

import logging
import os
from collections.abc import Callable
from typing import TypeVar

import torch

from unity_bridge.networks.capture.playback import playback

log = logging.getLogger(__name__)

Result = TypeVar("Result")
SWITCH = "UNITY_BRIDGE_CAPTURE"


class Capturer:
    """Captures calls of one function until their intermediate results fill `most_bytes`, or until one fails."""

    has_warned = False  # All capturers of a process share this.

    def __init__(self, device: torch.device, most_bytes: int, may_capture: bool = True) -> None:
        is_off = os.environ.get(SWITCH, "").strip().lower() in ("0", "false", "no", "off")
        self.bytes_left = most_bytes if may_capture and device.type == "cpu" and not is_off else 0

    def capture(self, function: Callable[[], Result]) -> tuple[Result, Callable[[], None] | None]:
        """Call the function. Return its result, and a function that plays it again, or None if there can be none."""
        try:
            from unity_bridge.networks.capture.tape import Tape  # Even importing it needs a private part of torch.

            with Tape(self.bytes_left) as tape:
                result = function()
        except Exception as error:
            result = function()  # If the error was the function's own, it is raised again here.
            self.give_up(error)
            return result, None
        if tape.refusal is not None:
            log.debug("A step will no longer be captured, because %s.", tape.refusal)
            self.bytes_left = 0
            return result, None
        try:
            if tape.failure is not None:
                raise tape.failure
            play = playback(tape.operations)
        except Exception as error:
            self.give_up(error)
            return result, None
        self.bytes_left -= tape.bytes
        return result, play

    def give_up(self, error: Exception) -> None:
        """Stop capturing because of this error, and warn once per process."""
        self.bytes_left = 0
        if not Capturer.has_warned:
            Capturer.has_warned = True
            log.warning(
                "A step could not be captured (%s: %s), so it runs more slowly, with the same results. "
                "%s=0 turns capturing off.",
                type(error).__name__,
                str(error).strip().partition("\n")[0][:200],
                SWITCH,
            )
