"""What the commands that play a model in a scene share."""

import argparse
import contextlib
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from unity_bridge.common.errors import BridgeError
from unity_bridge.mock.launcher import resolve_env

if TYPE_CHECKING:
    from unity_bridge.networks.onnx_model import OnnxModel
    from unity_bridge.wire.players import Launch

log = logging.getLogger(__name__)

MAX_EPISODES = 100_000


def add_playing_arguments(parser: argparse.ArgumentParser, episodes: int) -> None:
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--env", metavar="BUILD_OR_MOCK", help="a build, mock:<scene> or gym:<id>; default: the Editor")
    parser.add_argument("--episodes", type=int, default=episodes, metavar="N", help=f"default: {episodes}")
    parser.add_argument("--deterministic", action="store_true", help="take the most likely actions")
    parser.add_argument("--behavior", "--behaviour", metavar="NAME", help="default: the first one that the model fits")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--base-port", type=int, help="default: any free port")
    parser.add_argument("--no-graphics", action="store_true")
    parser.add_argument("--time-scale", type=float, default=20)
    parser.add_argument("--timeout-wait", type=float, default=60, metavar="SECONDS", help="0 waits for ever")
    parser.add_argument("--max-length", type=int, default=100_000, help="give up on an episode of more decisions")
    parser.add_argument("--env-args", nargs=argparse.REMAINDER, default=[], help="all that follows goes to the player")


def load_model(path: Path, seed: int) -> "OnnxModel":
    from unity_bridge.networks.onnx_model import OnnxModel, read_model
    from unity_bridge.networks.unity_rules import check_model

    content = read_model(path)
    verdict = check_model(content)
    if verdict.problems:
        raise BridgeError(f"Unity would not run {path}: {' '.join(verdict.problems)}")
    if verdict.not_run:
        raise BridgeError(f"{path}: {verdict.not_run}")
    for problem in verdict.in_some_packages:
        log.warning("%s: %s", path, problem)
    return OnnxModel(content, seed % 2**31)


@contextlib.contextmanager
def launch_of(arguments: argparse.Namespace) -> Iterator["Launch"]:
    from unity_bridge.wire.players import Launch
    from unity_bridge.wire.ports import any_free_port
    from unity_bridge.wire.process import find_build
    from unity_bridge.wire.side_channels import Engine

    if not 1 <= arguments.episodes <= MAX_EPISODES:
        raise BridgeError(f"--episodes must be from 1 to {MAX_EPISODES:,}.")
    with tempfile.TemporaryDirectory(prefix="unity-bridge-", ignore_cleanup_errors=True) as folder:
        yield Launch(
            build=arguments.env and find_build(resolve_env(arguments.env, arguments.env_args, Path(folder))),
            base_port=arguments.base_port or any_free_port(),
            seed=arguments.seed % 2**31,
            env_args=arguments.env_args,
            no_graphics=arguments.no_graphics,
            engine=Engine(time_scale=arguments.time_scale),
            timeout_wait=arguments.timeout_wait,
            max_lifetime_restarts=0,
            log_folder=Path(folder),
        )
