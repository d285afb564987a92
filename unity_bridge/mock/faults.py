"""The ways in which real players go wrong, on request, for testing a trainer."""

import math
import os
import sys
import threading
from typing import Any, NamedTuple

FAULTS = {
    "crash": "exits with code 70",
    "hang": "stops answering",
    "absent": "never connects",
    "quit": "says goodbye, as the Editor does when Play mode ends",
    "nan": "sends one observation that is not a number",
    "huge": "sends one observation of 1e30",
    "nan-reward": "sends one reward that is not a number",
    "large": "sends one message of 8 MiB",
    "resize": "sends one observation with a value too many",
    "channels-last": "describes one agent's images as height, width, channels",
}


class Fault(NamedTuple):
    kind: str
    at: int  # the step message at which it strikes
    port: int | None  # of the one player that has it


def hang() -> None:
    threading.Event().wait()


def inject(fault: str, message: Any, exchange: Any) -> None:
    """Spoil `message`, or do not return."""
    entries = [entry for infos in message.unity_output.rl_output.agentInfos.values() for entry in infos.value]
    if fault == "crash":
        os._exit(70)
    if fault == "hang":
        hang()
    if fault == "quit":
        exchange(type(message)(header={"status": 400}))
        sys.exit(0)
    if fault == "large":
        message.header.message = " " * 2**23
    if fault == "nan-reward":
        entries[0].reward = math.nan
    for observation in (each for entry in entries[:1] for each in entry.observations):
        if fault == "channels-last" and len(observation.shape) == 3:
            observation.shape[:] = [*observation.shape[1:], observation.shape[0]]
            observation.dimension_properties[:] = [2, 2, 1]
        elif fault in ("nan", "huge") and len(observation.shape) == 1:
            observation.float_data.data[0] = math.nan if fault == "nan" else 1e30
        elif fault == "resize" and len(observation.shape) == 1:
            observation.shape[0] += 1
            observation.float_data.data.append(0.0)
