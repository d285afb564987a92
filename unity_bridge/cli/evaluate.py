"""Play an exported model in a scene with onnxruntime, and report its mean reward."""

import argparse
import json
from pathlib import Path

from unity_bridge.cli.playing import add_playing_arguments, playing_keywords


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--opponent", type=Path, metavar="MODEL.onnx", help="it plays the other teams")
    add_playing_arguments(parser, episodes=100)


def run(arguments: argparse.Namespace) -> None:
    from unity_bridge.api.evaluation import evaluate

    report = evaluate(opponent=arguments.opponent, **playing_keywords(arguments))
    if arguments.json:
        print(json.dumps(report.as_dict(), indent=2))
        return
    interval = " (95% interval {:.4g} to {:.4g})".format(*report.interval) if report.interval else ""
    print(f"{report.behavior}, {report.episodes} episodes")
    print(f"mean_reward {report.mean_reward:.4g}{interval}\nmean_length {report.mean_length:.1f}")
    for name in ("mean_group_reward", "wins", "draws", "losses"):
        if (value := getattr(report, name)) is not None:
            print(f"{name} {value:.6g}")
