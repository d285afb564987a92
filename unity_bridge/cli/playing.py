"""This module declares the flags that the commands which play a model share."""

import argparse
import logging
from pathlib import Path
from typing import Any

from unity_bridge.common.errors import BridgeError

log = logging.getLogger(__name__)

_KEYWORDS = "env episodes deterministic behavior seed base_port no_graphics time_scale timeout_wait max_length env_args"


def add_playing_arguments(
    parser: argparse.ArgumentParser, episodes: int, cuts_off: bool = False, may_be_deterministic: bool = True
) -> None:
    """Declare the flags that choose the scene and how it is played. `episodes` is the default of --episodes.

    A command that `cuts_off` scores a long episode as it stands, where the others give up.
    """
    add, longest = parser.add_argument, 10_000 if cuts_off else 100_000
    if_longer = "score an episode as it stands" if cuts_off else "give up on an episode"
    add("--env", metavar="BUILD_OR_MOCK", help="a build, mock:<scene> or gym:<id>; default: the Editor")
    add("--episodes", type=int, default=episodes, metavar="N", help=f"episodes or games to play; default: {episodes}")
    if may_be_deterministic:
        add("--deterministic", action="store_true", help="take the most likely actions")
    add("--behavior", metavar="NAME", help="the behaviour to play; default: the first one that the model fits")
    add("--seed", type=int, default=0, metavar="N", help="the seed of the scene and of sampled actions; default: 0")
    add("--base-port", type=int, metavar="PORT", help="the port to listen on; default: any free one")
    add("--no-graphics", action="store_true", help="start the build without rendering, which blinds its cameras")
    add("--time-scale", type=float, default=20, metavar="X", help="Unity's time scale; default: 20")
    add("--timeout-wait", type=float, default=60, metavar="SECONDS", help="for a player; default: 60; 0 waits for ever")
    add("--max-length", type=int, default=longest, metavar="N", help=f"{if_longer} at N decisions; default: {longest}")
    add("--env-args", nargs=argparse.REMAINDER, default=[], help="all that follows goes to the player")


def add_parameter_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flags that set the scene's environment parameters."""
    parser.add_argument(
        "--parameter", action="append", default=[], metavar="NAME=VALUE", help="set an environment parameter"
    )
    parser.add_argument(
        "--lesson",
        action="append",
        default=[],
        metavar="[PARAMETER=]LESSON",
        help="play this lesson of the model's run, by its name or number; default: the last one reached",
    )


def playing_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the values of the playing flags as keywords for `evaluate`."""
    return {name: getattr(arguments, name) for name in _KEYWORDS.split() if name in arguments}


def folder_of(model: str) -> Path | None:
    """Return the run's folder that an argument names, if it names one."""
    from unity_bridge.evaluation.contestants import RANDOM

    return Path(model) if model != RANDOM and Path(model).is_dir() else None


def scene_keywords(arguments: argparse.Namespace, model: str) -> dict[str, Any]:
    """Return those keywords with the parameters. Without --env, a run plays in its own scene, if that is safe."""
    from unity_bridge.checkpoints.stored_run import StoredRun

    run, keywords = folder_of(model), playing_keywords(arguments)
    if run and arguments.env is None and (scene := StoredRun(run).scene(arguments.env_args)):
        log.info("The scene is the run's own, %s. --env chooses another.", scene[0])
        keywords["env"], keywords["env_args"] = scene
    parameters = {}
    for text in arguments.parameter:
        name, separator, value = text.rpartition("=")
        if not (name and separator):
            raise BridgeError(f"--parameter takes NAME=VALUE, such as gravity=4, and not '{text}'.")
        parameters[name] = value
    return keywords | {"environment_parameters": parameters, "lessons": arguments.lesson}


def with_interval(value: float, interval: tuple[float, float] | None, form: str = ".4g") -> str:
    """Return a mean with its 95% interval as text."""
    return f"{value:{form}}" + (f" (95% interval {interval[0]:{form}} to {interval[1]:{form}})" if interval else "")
