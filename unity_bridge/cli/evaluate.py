"""Play exported models in a scene with onnxruntime, and report or rank their rewards or their games."""

import argparse
import json
import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_bridge.cli.playing import add_playing_arguments, playing_keywords
from unity_bridge.cli.video import recording
from unity_bridge.common.errors import BridgeError

if TYPE_CHECKING:
    from unity_bridge.api.evaluation import EvaluationReport
    from unity_bridge.api.ranking import Ranked

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the models to play, their opponent, and the scene with its parameters and lessons."""
    parser.add_argument("models", nargs="+", metavar="MODEL.onnx|RUN|random", help="several, or a run, are ranked")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--opponent", metavar="MODEL.onnx|RUN|random", help="who plays the other teams")
    parser.add_argument(
        "--parameter", action="append", default=[], metavar="NAME=VALUE", help="set an environment parameter"
    )
    parser.add_argument(
        "--lesson", action="append", default=[], metavar="[PARAMETER=]LESSON", help="by its name or number in the run"
    )
    parser.add_argument("--video", type=Path, metavar="FILE.gif", help="draw a mock game from above")
    add_playing_arguments(parser, episodes=100)


def _folder(model: str) -> Path | None:
    """Return the run's folder that an argument names, if it names one."""
    from unity_bridge.evaluation.contestants import RANDOM

    return Path(model) if model != RANDOM and Path(model).is_dir() else None


def _scene_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return `evaluate`'s keywords. Without --env, a run is played in its own scene, if that is safe to start."""
    from unity_bridge.checkpoints.stored_run import StoredRun

    first, keywords = _folder(arguments.models[0]), playing_keywords(arguments)
    if first and arguments.env is None and (scene := StoredRun(first).scene(arguments.env_args)):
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


def _with_interval(name: str, value: float, interval: tuple[float, float] | None, form: str = ".4g") -> str:
    return f"{name} {value:{form}}" + (
        f" (95% interval {interval[0]:{form}} to {interval[1]:{form}})" if interval else ""
    )


def _scores(report: "EvaluationReport") -> list[str]:
    parts = [] if report.score is None else [_with_interval("score", report.score, report.score_interval, ".3f")]
    parts += [f"{name} {count}" for name in ("wins", "draws", "losses") if (count := getattr(report, name)) is not None]
    if report.rating is not None:
        return [_with_interval("rating", report.rating, report.rating_interval, ".0f"), *parts[1:]]
    parts += [
        _with_interval("mean_reward", report.mean_reward, report.interval),
        f"mean_length {report.mean_length:.1f}",
    ]
    values = {"mean_group_reward": report.mean_group_reward} | report.scene_stats
    return parts + [f"{name} {value:.6g}" for name, value in values.items() if value is not None]


def _heading(report: "EvaluationReport", is_one: bool) -> str:
    if report.rating is not None:
        return f"{report.behavior}, rated on Elo's scale, where random play is 0, the best first"
    unit = "episodes" if report.score is None else "games"
    return f"{report.behavior}, {report.episodes} {unit}" + ("" if is_one else " each, the best first")


def _print_wins(ranked: "list[Ranked]") -> None:
    """Print what each row's model did against each column's. The models are numbered as they were listed."""
    labels = {str(each.path): str(number + 1) for number, each in enumerate(ranked)}
    labels |= {other: other for each in ranked for other in each.against if other not in labels}
    rows = [["", *labels.values()]]
    rows += [[labels[str(x.path)], *("-".join(map(str, x.against.get(y, ()))) for y in labels)] for x in ranked]
    print("Wins, draws and losses of each row against each column")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.rjust, row, widths)))


def run(arguments: argparse.Namespace) -> None:
    """Play the models and print their scores, the best first."""
    from unity_bridge.api.ranking import entries_of, rank
    from unity_bridge.evaluation.round_robin import MOST_IN_FULL

    entries, keywords = entries_of(arguments.models, arguments.behavior), _scene_keywords(arguments)
    with recording(arguments.video, keywords["env"], len(entries)) as video_arguments:
        ranked = rank(entries, keywords | {"env_args": [*keywords["env_args"], *video_arguments]})
    is_one = len(arguments.models) == 1 and _folder(arguments.models[0]) is None
    if arguments.json:
        listed = [
            {"model": str(path), **report.as_dict(), **({"against": against} if against else {})}
            for path, report, against in ranked
        ]
        print(json.dumps(ranked[0].report.as_dict() if is_one else listed, indent=2))
        return
    for index, (path, report, against) in enumerate(ranked):
        if not index or report.behavior != ranked[index - 1].report.behavior:
            print(_heading(report, is_one))
        place = f"{index + 1}. " if against else ""
        print("\n".join(_scores(report)) if is_one else f"{place}{path}: {', '.join(_scores(report))}")
    if ranked[0].against and len(ranked) <= MOST_IN_FULL:
        _print_wins(ranked)
