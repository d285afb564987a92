"""Making captures. They need private parts of torch and only save time, so after any failure the plain code runs."""

import logging
import os
from collections.abc import Callable
from typing import TypeVar

import torch

from unity_bridge.networks.capture.dependencies import cost_of, dependencies_of
from unity_bridge.networks.capture.operations import Operation
from unity_bridge.networks.capture.parallel import parallel_playback
from unity_bridge.networks.capture.scratch import Scratch
from unity_bridge.networks.capture.stages import Stage, stages_of

log = logging.getLogger(__name__)

Result = TypeVar("Result")
SWITCH = "UNITY_BRIDGE_CAPTURE"
# These limit the intermediate results that one function's captures keep alive.
MOST_BYTES, MOST_BYTES_IN_PARALLEL = 64 * 2**20, 384 * 2**20
BYTES_PER_OPERATION = 4096  # This is about what an operation's place in a TorchScript graph takes.


class Capturer:
    """Captures calls of one function within a budget of memory, and stops for good after a failure."""

    has_warned = False  # All capturers of a process share this.

    def __init__(self, device: torch.device, may_capture: bool = True, in_parallel: bool = False) -> None:
        self._in_parallel, self._scratch = in_parallel, Scratch()
        is_off = os.environ.get(SWITCH, "").strip().lower() in ("0", "false", "no", "off")
        most = MOST_BYTES_IN_PARALLEL if in_parallel else MOST_BYTES
        self.bytes_left = most if may_capture and device.type == "cpu" and not is_off else 0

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
        held = self._scratch.bytes
        try:
            if tape.failure is not None:
                raise tape.failure
            play = self._playback(tape.operations)
        except Exception as error:
            self.give_up(error)
            return result, None
        added = self._scratch.bytes - held + BYTES_PER_OPERATION * len(tape.operations)
        self.bytes_left = max(self.bytes_left - added, 0)
        return result, play

    def _playback(self, operations: list[Operation]) -> Callable[[], None]:
        stages = [Stage(list(range(len(operations))), [])]
        if self._in_parallel:
            stages = stages_of(dependencies_of(operations), [cost_of(each) for each in operations])
        self._scratch.move_in(operations, stages)
        return parallel_playback(operations, stages)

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
