"""Play exported models in a scene with onnxruntime, and report or rank their mean rewards."""

import argparse
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_bridge.cli.playing import add_playing_arguments, playing_keywords
from unity_bridge.common.errors import BridgeError

if TYPE_CHECKING:
    from unity_bridge.api.evaluation import EvaluationReport

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the models to play, their opponent, and the scene with its parameters and lessons."""
    parser.add_argument("models", type=Path, nargs="+", metavar="MODEL.onnx|RUN", help="several, or a run, are ranked")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--opponent", type=Path, metavar="MODEL.onnx", help="the model that plays the other teams")
    parser.add_argument(
        "--parameter", action="append", default=[], metavar="NAME=VALUE", help="set an environment parameter"
    )
    parser.add_argument(
        "--lesson", action="append", default=[], metavar="[PARAMETER=]LESSON", help="by its name or number in the run"
    )
    add_playing_arguments(parser, episodes=100)


def _scene_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return `evaluate`'s keywords. Without --env, a run is played in its own scene, if that is safe to start."""
    from unity_bridge.checkpoints.stored_run import StoredRun

    first, keywords = arguments.models[0], playing_keywords(arguments)
    if first.is_dir() and arguments.env is None and (scene := StoredRun(first).scene(arguments.env_args)):
        log.info("The scene is the run's own, %s. --env chooses another.", scene[0])
        keywords["env"], keywords["env_args"] = scene
    parameters = {}
    for text in arguments.parameter:
        name, separator, value = text.rpartition("=")
        if not (name and separator):
            raise BridgeError(f"--parameter takes NAME=VALUE, such as gravity=4, and not '{text}'.")
        parameters[name] = value
    return keywords | {
        "environment_parameters": parameters,
        "lessons": arguments.lesson,
        "opponent": arguments.opponent,
    }


def _other_scores(report: "EvaluationReport") -> list[str]:
    values = {name: getattr(report, name) for name in ("mean_group_reward", "wins", "draws", "losses")}
    return [f"{name} {value:.6g}" for name, value in (values | report.scene_stats).items() if value is not None]


def run(arguments: argparse.Namespace) -> None:
    """Play the models and print their scores, the best first."""
    from unity_bridge.api.ranking import entries_of, rank

    ranked = rank(entries_of(arguments.models, arguments.behavior), _scene_keywords(arguments))
    is_one = len(arguments.models) == 1 and not arguments.models[0].is_dir()
    if arguments.json:
        listed = [{"model": str(path), **report.as_dict()} for path, report in ranked]
        print(json.dumps(ranked[0][1].as_dict() if is_one else listed, indent=2))
        return
    for index, (path, report) in enumerate(ranked):
        if not index or report.behavior != ranked[index - 1][1].behavior:
            print(f"{report.behavior}, {report.episodes} episodes" + ("" if is_one else " each, the best first"))
        interval = " (95% interval {:.4g} to {:.4g})".format(*report.interval) if report.interval else ""
        parts = [f"mean_reward {report.mean_reward:.4g}{interval}", f"mean_length {report.mean_length:.1f}"]
        parts += _other_scores(report)
        print("\n".join(parts) if is_one else f"{path}: {', '.join(parts)}")
