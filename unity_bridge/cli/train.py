"""Train the agents of a scene. This takes the config and flags of mlagents-learn, and does not need ML-Agents."""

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
    "resume": "continue the run from its newest checkpoint",
    "force": "delete the old run that has this id, and start again",
    "inference": "play without learning; use it with --resume or --initialize-from",
    "deterministic": "always take the likeliest action",
    "no-graphics": "start the players without rendering",
    "no-graphics-monitor": "render only in the first player",
    "debug": "log more, and show tracebacks",
}
_VALUES: dict[str, tuple[Any, str]] = {
    "env": (str, "a build's path, mock:<scene> or gym:<id> (default: the Editor)"),
    "run-id": (str, "the run's name, which is also its folder under --results-dir (default: ppo)"),
    "results-dir": (str, "the folder that holds all runs (default: results)"),
    "initialize-from": (str, "the id of an earlier run whose model to start from"),
    "seed": (int, "the seed of the run's random choices (default: a new one)"),
    "num-envs": (int, "how many copies of the build to run at once (default: 1)"),
    "num-areas": (int, "how many areas the scene's Training Area Replicator makes (default: 1)"),
    "base-port": (int, "the first build's port; change it to train two runs at once (default: 5005)"),
    "timeout-wait": (int, "seconds to wait for a player; 0 waits forever (default: 60)"),
    "max-lifetime-restarts": (int, "how often each player may be restarted; -1 is no limit (default: 10)"),
    "restarts-rate-limit-n": (int, "how often it may be restarted within one period; -1 is no limit (default: 1)"),
    "restarts-rate-limit-period-s": (int, "the length of that period, in seconds (default: 60)"),
    "width": (int, "the width of a build's window (default: 84)"),
    "height": (int, "the height of a build's window (default: 84)"),
    "quality-level": (int, "Unity's QualitySettings level (default: 5)"),
    "time-scale": (float, "Unity's Time.timeScale (default: 20)"),
    "target-frame-rate": (int, "Unity's Application.targetFrameRate (default: -1)"),
    "capture-frame-rate": (int, "Unity's Time.captureFramerate (default: 60)"),
    "torch-device": (str, "such as cpu or cuda:0 (default: a GPU only for cameras and wide networks)"),
}
# `mlagents-learn` still accepts these deprecated flags, so they get a warning and not an error.
_RETIRED = {"train": "", "torch": "", "tensorflow": "", "load": " Use --resume."}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags of `mlagents-learn`. Each defaults to None, so that the config's own value is used."""
    parser.add_argument("config", type=Path, nargs="?", metavar="CONFIG.yaml", help="the trainers and their settings")
    for flag, (kind, text) in _VALUES.items():
        parser.add_argument(f"--{flag}", type=kind, help=text, metavar="TEXT" if kind is str else "N")
    for flag, text in (_SWITCHES | dict.fromkeys(_RETIRED, argparse.SUPPRESS)).items():
        parser.add_argument(f"--{flag}", action="store_true", default=None, help=text)
    parser.add_argument("--env-args", nargs=argparse.REMAINDER, help="pass the rest of the line to the player")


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
