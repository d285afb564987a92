"""Compare how well and how quickly runs have learned. Runs that differ only in their seed share a row."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from unity_bridge.common.errors import BridgeError

_FEW_SEEDS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the runs, the reward to compare them by, and the forms of output."""
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN_DIR", help="a run, or a folder of runs")
    parser.add_argument(
        "--threshold",
        type=float,
        metavar="REWARD",
        help="the reward to time the runs to (default: 95%% of the way to the best)",
    )
    parser.add_argument("--group-reward", action="store_true", help="compare group rewards, and not the agents' own")
    parser.add_argument("--json", action="store_true", help="print the table as JSON")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw the curves to a .png, .svg or .pdf file")


def _cell(estimate: dict[str, Any] | None, show: Callable[[float], str]) -> str:
    if estimate is None:
        return "never"
    interval = "" if estimate["low"] is None else f"\n[{show(estimate['low'])}, {show(estimate['high'])}]"
    return show(estimate["value"]) + interval


def _count(number: float) -> str:
    return f"{number / 1e6:.3g}M" if number >= 999_500 else f"{number / 1e3:.3g}k" if number >= 1e3 else f"{number:.3g}"


def _print_tables(results: list[dict[str, Any]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from unity_bridge.report.comparison import OTHER_MEASURES

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    for behavior in dict.fromkeys(row["behavior"] for row in results):
        rows = [row for row in results if row["behavior"] == behavior]
        goal = f"{rows[0]['threshold']:.4g}"
        main = OTHER_MEASURES.get(rows[0]["tag"], "final_reward")
        others = [key for key in OTHER_MEASURES.values() if key != main and any(key in row for row in rows)]
        finals = [key.replace("_", " ").replace("elo", "Elo") for key in (main, *others)]
        headers = ("runs", *finals, "reached", f"steps to {goal}", f"seconds to {goal}", "steps/s")
        table = Table(*(Column(header, overflow="fold") for header in headers), title=behavior, box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(
                row["name"]
                + (f"\n({row['trainer']})" if row["trainer"] else "")
                + (f"\n{row['note']}" if row["note"] else ""),
                _cell(row["final_reward"], "{:.4g}".format),
                *(_cell(row[key], "{:.4g}".format) if key in row else "" for key in others),
                f"{row['reached']} of {row['seeds']}",
                *(
                    _cell(row[key], _count)
                    for key in ("steps_to_threshold", "seconds_to_threshold", "steps_per_second")
                ),
            )
        console.print(table)
    if any(row["seeds"] > 1 for row in results):
        console.print("A row has the mean of its middle half of seeds, and in brackets a 95% interval for that mean.")
    if any("final_elo" in row for row in results):
        console.print("Elo is against a run's own earlier selves, so it does not say which of two runs plays better.")
    if any(1 < row["seeds"] < _FEW_SEEDS for row in results):
        console.print(
            f"With fewer than {_FEW_SEEDS} seeds the intervals are too narrow. If two do not overlap, the higher "
            "config is probably better. If they do, you cannot tell yet."
        )


def run(arguments: argparse.Namespace) -> None:
    """Print the comparison as tables or JSON, and draw the curves if asked."""
    from unity_bridge.metrics import schema
    from unity_bridge.report.comparison import compare

    if arguments.threshold is not None and not math.isfinite(arguments.threshold):
        raise BridgeError("--threshold must be a finite reward.")
    tag = schema.ROLLOUT_GROUP_REWARD if arguments.group_reward else schema.ROLLOUT_EPISODE_REWARD
    groups = compare(arguments.runs, arguments.threshold, tag)
    results = [group.results() for group in groups]
    if arguments.json:
        print(json.dumps(results, indent=2))
    else:
        _print_tables(results)
    if arguments.plot:
        from unity_bridge.report.plot import plot

        plot(groups, arguments.plot)
