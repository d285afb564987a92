"""Write an HTML page that says whether a run has learned, and what may be wrong with it."""

import argparse
import json
from pathlib import Path

from unity_bridge.common.files import write_atomically

DEFAULT_FILE = Path("unity-bridge-report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the runs to review, and the forms of output."""
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="a run's folder, or a folder of runs")
    parser.add_argument("--out", type=Path, metavar="FILE", help=f"the page to write (default: {DEFAULT_FILE})")
    parser.add_argument("--json", action="store_true", help="print JSON, and write no page unless --out is given")


def run(arguments: argparse.Namespace) -> None:
    """Review the runs, write the page, and print the verdicts or the JSON."""
    from unity_bridge.report.review import review_runs

    reviews = review_runs(arguments.runs)
    if arguments.out or not arguments.json:
        from unity_bridge.report.page import render

        write_atomically(out := arguments.out or DEFAULT_FILE, render(reviews).encode("utf-8", "replace"))
    if arguments.json:
        runs = [each.as_dict() for each in reviews]
        print(json.dumps({"findings": [x for each in runs for x in each["findings"]], "runs": runs}, indent=2))
        return
    for each in reviews:
        print(f"{each.run}/{each.behavior}: {each.verdict}")
    print(f"The report is {out}")
