"""Play exported models in a scene with onnxruntime, and report or rank their scores, or gate a build by one."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unity_bridge.cli.playing import (
    add_parameter_arguments,
    add_playing_arguments,
    folder_of,
    scene_keywords,
    with_interval,
)
from unity_bridge.cli.tables import print_table
from unity_bridge.cli.video import recording
from unity_bridge.common.errors import BridgeError

if TYPE_CHECKING:
    from unity_bridge.api.evaluation import EvaluationReport
    from unity_bridge.api.ranking import Ranked


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the models to play, their opponent, the gate, and the scene with its parameters and lessons."""
    add = parser.add_argument
    add("models", nargs="+", metavar="MODEL.onnx|RUN|random", help="the model to play; several, or a run, are ranked")
    add("--json", action="store_true", help="print the results as JSON")
    add("--opponent", metavar="MODEL.onnx|RUN|random", help="who plays the other teams")
    add(
        "--at-least",
        type=float,
        metavar="SCORE",
        help="exit with 1 if the mean reward, or against an opponent the share of wins, is below this",
    )
    add(
        "--as-trained",
        action="store_true",
        help="exit with 1 if the score is clearly below the one in the model, or observations have left their range",
    )
    add_parameter_arguments(parser)
    add("--video", type=Path, metavar="FILE.gif", help="draw a mock game from above")
    add_playing_arguments(parser, episodes=100)


def _scores(report: "EvaluationReport", is_one: bool) -> list[str]:
    parts = [] if report.score is None else [f"score {with_interval(report.score, report.score_interval, '.3f')}"]
    parts += [f"{name} {count}" for name in ("wins", "draws", "losses") if (count := getattr(report, name)) is not None]
    if report.rating is not None:
        return [f"rating {with_interval(report.rating, report.rating_interval, '.0f')}", *parts[1:]]
    parts += [
        f"mean_reward {with_interval(report.mean_reward, report.interval)}",
        f"mean_length {report.mean_length:.1f}",
    ]
    if is_one and report.action_changes:
        parts.append(f"action_changes {' '.join(f'{each:.3f}' for each in report.action_changes)}")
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
    rows = [[labels[str(x.path)], *("-".join(map(str, x.against.get(y, ()))) for y in labels)] for x in ranked]
    print("Wins, draws and losses of each row against each column")
    print_table(["", *labels.values()], rows, str.rjust)


def _gate(arguments: argparse.Namespace, keywords: dict[str, Any]) -> None:
    from unity_bridge.shipping.gating import gate

    if len(arguments.models) > 1:
        raise BridgeError("--at-least and --as-trained test one model. Name one file, or one run for its best model.")
    with recording(arguments.video, keywords["env"], 1) as video_arguments:
        keywords["env_args"] = [*keywords["env_args"], *video_arguments]
        result = gate(arguments.models[0], at_least=arguments.at_least, as_trained=arguments.as_trained, **keywords)
    if arguments.json:
        verdict = {key: value for key, value in vars(result).items() if key != "evaluation"}
        print(json.dumps(result.evaluation.as_dict() | {"gate": verdict}, indent=2))
    else:
        print(_heading(result.evaluation, is_one=True), *_scores(result.evaluation, is_one=True), sep="\n")
        stored = "" if result.trained_score is None else f" It scored {result.trained_score:.4g} when it was made."
        print(f"Passed: {result.score:.4g}, with the bar at {result.bar:.4g}.{stored}" if result.passed else "Failed.")
        for line in (*result.problems, *(f"Note: {each}" for each in result.notes)):
            print(f"- {line}")
    if not result.passed:
        sys.exit(1)


def run(arguments: argparse.Namespace) -> None:
    """Play the models and print their scores, the best first."""
    from unity_bridge.api.ranking import entries_of, rank
    from unity_bridge.evaluation.round_robin import MOST_IN_FULL

    keywords = scene_keywords(arguments, arguments.models[0]) | {"opponent": arguments.opponent}
    if arguments.as_trained or arguments.at_least is not None:
        return _gate(arguments, keywords)
    entries = entries_of(arguments.models, arguments.behavior)
    with recording(arguments.video, keywords["env"], len(entries)) as video_arguments:
        ranked = rank(entries, keywords | {"env_args": [*keywords["env_args"], *video_arguments]})
    is_one = len(arguments.models) == 1 and folder_of(arguments.models[0]) is None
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
        scores = _scores(report, is_one)
        print("\n".join(scores) if is_one else f"{place}{path}: {', '.join(scores)}")
    if ranked[0].against and len(ranked) <= MOST_IN_FULL:
        _print_wins(ranked)
