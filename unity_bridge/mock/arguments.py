"""The mock player's command line: a Unity build's arguments, and a few of its own."""

import argparse
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from unity_bridge.mock.errors import MockError
from unity_bridge.mock.faults import FAULTS, MISTAKES, Fault
from unity_bridge.mock.packages import NEWEST, Package

MAX_AGENTS = 65_536


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise MockError(f"The mock player's arguments: {message}. It takes --agents N and --step-ms X.")


def parse_arguments(arguments: Sequence[str]) -> argparse.Namespace:
    """Return the mock's options. Raise MockError if one is unknown or out of range."""
    parser = _Parser(prog="unity-bridge-mock", allow_abbrev=False)
    parser.add_argument("--scene")
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("-logFile", "-logfile", dest="log_file")
    parser.add_argument("-nographics", action="store_true")
    parser.add_argument("--agents", type=int, help="agents per training area")
    parser.add_argument(
        "--step-ms", type=float, default=0.0, help="extra wait per exchange, to stand for a heavier scene"
    )
    parser.add_argument("--reward-scale", type=float, default=1.0, help="multiplies every reward that is sent")
    parser.add_argument("--tally", type=int, default=0, help="log the time and the counts at every N-th message")
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="KIND[@N][:PORT]",
        help="; ".join(f"{name} {does}" for name, does in FAULTS.items()),
    )
    parser.add_argument("--fault-at", type=int, default=1, help="the step message at which the fault strikes")
    parser.add_argument("--fault-port", type=int, help="only the player on this port has the fault")
    parser.add_argument(
        "--mistake",
        action="append",
        default=[],
        choices=MISTAKES,
        metavar="KIND",
        help="; ".join(f"{name} {does}" for name, does in MISTAKES.items()),
    )
    parser.add_argument("--video", type=Path, help="write a GIF of the first arenas, seen from above")
    parser.add_argument("--behavior-name", help="a new name for the scene's first behaviour")
    parser.add_argument("--package-version", default=NEWEST, help="the com.unity.ml-agents version to imitate")
    options, others = parser.parse_known_args(arguments)
    # Unity's own arguments have one dash, and a build ignores those it does not know.
    if unknown := [argument for argument in others if argument.startswith("--")]:
        parser.error(f"{unknown[0]} is unknown")
    if options.agents is not None and not 1 <= options.agents <= MAX_AGENTS:
        parser.error(f"--agents must be from 1 to {MAX_AGENTS}")
    if not 0 <= options.step_ms < math.inf:
        parser.error("--step-ms must be 0 or more")
    if not 0 < options.reward_scale < math.inf:
        parser.error("--reward-scale must be above 0")
    if options.tally < 0:
        parser.error("--tally must be 0 or more")
    try:
        options.package_version = Package.named(options.package_version)
    except ValueError:
        parser.error("--package-version must be a version such as 2.0.1, 3.0.0-exp.1 or 4.0.0")
    options.faults = []
    for written in options.fault:
        match = re.fullmatch(r"([a-z-]+)(?:@([0-9]{1,9}))?(?::([0-9]{1,5}))?", written)
        if not match or match[1] not in FAULTS:
            parser.error(f"--fault is KIND[@N][:PORT], with a kind out of {', '.join(FAULTS)}")
        options.faults.append(
            Fault(match[1], int(match[2] or options.fault_at), int(match[3] or 0) or options.fault_port)
        )
    return options
