"""Teach a small network to act like a trained model, for phones and crowds, and compare the two."""

import argparse
import dataclasses
import json
from pathlib import Path

from unity_bridge.cli.playing import add_parameter_arguments, add_playing_arguments, scene_keywords, with_interval
from unity_bridge.cli.tables import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the teacher, the copy's size and file, and the scene."""
    add = parser.add_argument
    add("model", metavar="MODEL.onnx|RUN", help="the teacher: any ML-Agents model, or a run's best model")
    add("--out", type=Path, required=True, metavar="FILE.onnx", help="where to write the copy")
    add("--hidden-units", type=int, default=32, metavar="N", help="the width of the copy's layers; default: 32")
    add("--num-layers", type=int, default=2, metavar="N", help="the number of its hidden layers; default: 2")
    add("--steps", type=int, default=60_000, metavar="N", help="decisions that it learns from; default: 60000")
    add("--force", action="store_true", help="overwrite the file")
    add("--json", action="store_true", help="print the comparison as JSON")
    add_parameter_arguments(parser)
    add_playing_arguments(parser, episodes=100, cuts_off=True)


def run(arguments: argparse.Namespace) -> None:
    """Make the copy, and print both models' scores, sizes and arithmetic."""
    from unity_bridge.shipping.distilling import distill

    own = {name: getattr(arguments, name) for name in ("out", "hidden_units", "num_layers", "steps", "force")}
    report = distill(arguments.model, **own, **scene_keywords(arguments, arguments.model))
    if arguments.json:
        print(json.dumps(dataclasses.asdict(report), indent=2))
        return
    print(f"{report.behavior}, {report.episodes} {'games against the teacher' if report.is_game else 'episodes'} each")
    rows = [
        [each.path, with_interval(each.score, each.interval), f"{each.bytes:,}", f"{each.multiply_adds:,}"]
        for each in (report.teacher, report.student)
    ]
    print_table(["model", "score", "bytes", "multiply-adds per decision"], rows)
