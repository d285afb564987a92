"""This module declares the flags that `eval` and `record` share."""

import argparse
from typing import Any


def add_playing_arguments(parser: argparse.ArgumentParser, episodes: int) -> None:
    """Declare the flags that choose the scene and how it is played. `episodes` is the default of --episodes."""
    parser.add_argument("--env", metavar="BUILD_OR_MOCK", help="a build, mock:<scene> or gym:<id>; default: the Editor")
    parser.add_argument("--episodes", type=int, default=episodes, metavar="N", help=f"default: {episodes}")
    parser.add_argument("--deterministic", action="store_true", help="take the most likely actions")
    parser.add_argument("--behavior", metavar="NAME", help="default: the first one that the model fits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--base-port", type=int, help="default: any free port")
    parser.add_argument("--no-graphics", action="store_true")
    parser.add_argument("--time-scale", type=float, default=20)
    parser.add_argument("--timeout-wait", type=float, default=60, metavar="SECONDS", help="0 waits for ever")
    parser.add_argument("--max-length", type=int, default=100_000, help="give up on an episode of more decisions")
    parser.add_argument("--env-args", nargs=argparse.REMAINDER, default=[], help="all that follows goes to the player")


def playing_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the values of those flags as keywords for `evaluate`."""
    names = "env episodes deterministic behavior seed base_port no_graphics time_scale timeout_wait max_length"
    return {name: getattr(arguments, name) for name in (*names.split(), "env_args")}
