"""Failures of real players and mistakes in scenes, which the mock imitates on request to test a trainer."""

import math
import os
import sys
import threading
from typing import Any, NamedTuple

FAULTS = {
    "crash": "exits with code 70",
    "hang": "stops answering",
    "absent": "never connects",
    "proxy": "obeys `http_proxy` even for localhost, as Unity's client does",
    "quit": "says goodbye, as the Editor does when Play mode ends",
    "nan": "sends one observation that is not a number",
    "huge": "sends one observation of 1e30",
    "nan-reward": "sends one reward that is not a number",
    "large": "sends one message of 8 MiB",
    "resize": "sends one observation with a value too many",
    "channels-last": "describes one agent's images as height, width, channels",
}
# Only the scene Forage has these mistakes, and they last for the whole run.
MISTAKES = {
    "far-away": "observes world positions near 850",
    "no-reward": "never calls AddReward",
    "no-collider": "never notices the food, so only the cost of time is paid",
    "frozen-rays": "reads its rays only as an episode begins",
    "ignored-actions": "does nothing in OnActionReceived",
    "ignored-turn": "does not read continuous action 1",
    "endless": "has no Max Step, and never calls EndEpisode",
    "time-limit": "calls EndEpisode when its time is up",
    "bad-spawn": "begins half of its episodes where they end at once",
    "padded": "has a Space Size that is three too large",
}


class Fault(NamedTuple):
    """One `--fault` argument: what goes wrong, when, and in which player."""

    kind: str
    at: int  # The fault happens at this step message.
    port: int | None  # Only the player on this port has the fault. None means every player.


def hang() -> None:
    """Block this thread for ever."""
    threading.Event().wait()


def inject(fault: str, message: Any, exchange: Any) -> None:
    """Cause the fault: corrupt `message` in place, or crash, hang or quit."""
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
