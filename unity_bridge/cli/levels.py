"""Write easier versions of a run's best model, one for each wanted score. Exits with 1 if a score is missed."""

import argparse
import dataclasses
import json
import sys
from pathlib import Path

from unity_bridge.cli.playing import add_parameter_arguments, add_playing_arguments, scene_keywords, with_interval
from unity_bridge.cli.tables import print_table

MOST_STATISTICS = 4  # The table shows this many of the scene's own. The JSON has all.


def _numbers(text: str) -> list[float]:
    try:
        return [float(each[:-1]) / 100 if each.endswith("%") else float(each) for each in text.strip().split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"it takes numbers with commas between, such as 3,4.5, not '{text}'") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the run, the wanted scores, the folder to write, and the scene."""
    add = parser.add_argument
    add("run", metavar="RUN", help="a run's folder, or a model in it")
    add(
        "--scores",
        type=_numbers,
        required=True,
        metavar="A,B,...",
        help="mean rewards or, under self-play, shares of wins against the best model; below 0, write --scores=-5,-2",
    )
    add("--out", type=Path, required=True, metavar="FOLDER", help="where to write the models")
    add("--force", action="store_true", help="overwrite models in that folder")
    add("--json", action="store_true", help="print the levels as JSON")
    add_parameter_arguments(parser)
    add_playing_arguments(parser, episodes=50, cuts_off=True, may_be_deterministic=False)


def run(arguments: argparse.Namespace) -> None:
    """Make the levels, and print each beside the best model."""
    from unity_bridge.shipping.leveling import levels

    own = {name: getattr(arguments, name) for name in ("scores", "out", "force")}
    made = levels(arguments.run, **own, **scene_keywords(arguments, arguments.run))
    if arguments.json:
        print(json.dumps(list(map(dataclasses.asdict, made)), indent=2))
    else:
        names = [name for name in made[0].scene_stats if not name.lower().startswith("reward/")][:MOST_STATISTICS]
        rows = [
            [
                each.path,
                with_interval(each.score, each.interval),
                each.handicap,
                f"{sum(each.action_changes) / len(each.action_changes):.2f}" if each.action_changes else "",
                *(f"{each.scene_stats[name]:.3g}" if name in each.scene_stats else "" for name in names),
            ]
            for each in made
        ]
        print_table(["model", "score", "handicap", "action change", *names], rows)
    if missed := [f"{each.target:g}" for each in made if not each.is_on_target]:
        sys.stdout.flush()
        sys.exit(f"[ERROR] No handicap gives a score of {' or '.join(missed)}. The nearest model was written.")
