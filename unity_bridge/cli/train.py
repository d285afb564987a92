"""Train with bridge trainers. It takes the config and flags of mlagents-learn, and needs no ML-Agents."""

import argparse
import contextlib
import gc
import logging
import sys
from pathlib import Path
from typing import Any

from unity_bridge.common.console import log_to
from unity_bridge.common.errors import ConfigError

log = logging.getLogger(__name__)

_SWITCHES = {
    "resume": "go on from the run's last checkpoint",
    "force": "replace the run that has this id",
    "inference": "only play, with --resume or --initialize-from",
    "deterministic": "take the most likely actions",
    "no-graphics": "start players without rendering",
    "no-graphics-monitor": "render only in the first player",
    "debug": "log more, and show tracebacks",
}
_VALUES: dict[str, tuple[Any, str]] = {
    "env": (str, "a build, mock:<scene> or gym:<id>; default: the Editor"),
    "run-id": (str, "the run's folder under the results"),
    "results-dir": (str, "default: results"),
    "initialize-from": (str, "the id of a run whose weights to start from"),
    "seed": (int, "default: a new one"),
    "num-envs": (int, "players at a time"),
    "num-areas": (int, "training areas in each player"),
    "base-port": (int, "the first player's port"),
    "timeout-wait": (int, "seconds to wait for a player; 0 waits for ever"),
    "max-lifetime-restarts": (int, "restarts of each player in the whole run; -1 is no limit"),
    "restarts-rate-limit-n": (int, "restarts of a player within the period below; -1 is no limit"),
    "restarts-rate-limit-period-s": (int, "the period of that limit, in seconds"),
    "width": (int, "the width of a player's window"),
    "height": (int, "the height of a player's window"),
    "quality-level": (int, "Unity's QualitySettings level"),
    "time-scale": (float, "Unity's Time.timeScale"),
    "target-frame-rate": (int, "Unity's Application.targetFrameRate"),
    "capture-frame-rate": (int, "Unity's Time.captureFramerate"),
    "torch-device": (str, "such as cpu or cuda:0"),
}
# `mlagents-learn` still accepts these deprecated flags, so they get a warning and not an error.
_RETIRED = {"train": "", "torch": "", "tensorflow": "", "load": " Use --resume."}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags of `mlagents-learn`. Each defaults to None, so that the config's own value is used."""
    parser.add_argument("config", type=Path, nargs="?", metavar="CONFIG.yaml")
    for flag, (kind, text) in _VALUES.items():
        parser.add_argument(f"--{flag}", type=kind, help=text, metavar="TEXT" if kind is str else "N")
    for flag, text in (_SWITCHES | dict.fromkeys(_RETIRED, argparse.SUPPRESS)).items():
        parser.add_argument(f"--{flag}", action="store_true", default=None, help=text)
    parser.add_argument("--env-args", nargs=argparse.REMAINDER, help="all that follows goes to the player")


def keywords_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the values of the flags as keywords for `unity_bridge.train`."""
    names = (flag.replace("-", "_") for flag in (*_VALUES, *_SWITCHES, "env-args"))
    return {name: getattr(arguments, name) for name in names}


def run(arguments: argparse.Namespace) -> None:
    """Train with the config and the flags, until the run ends or the user interrupts it."""
    if arguments.config is None:
        raise ConfigError("Name a config: unity-bridge train CONFIG.yaml. `unity-bridge init` writes one.")
    from unity_bridge.api.training import Interrupted, train

    # Imported objects are never freed, and scanning them would slow each full garbage collection and the exit.
    gc.freeze()
    log_to(sys.stdout)
    for flag in (each for each in _RETIRED if getattr(arguments, each)):
        log.warning("--%s has no effect.%s", flag, _RETIRED[flag])
    with contextlib.suppress(Interrupted):
        train(arguments.config, **keywords_of(arguments))
