"""Copy the charts of an ML-Agents run under this package's tags. The original files are not changed."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the run to translate, and the folder to write to."""
    parser.add_argument("run", type=Path, metavar="RUN_DIR", help="the run's folder")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="where to write (default: canonical/ in each behaviour's folder)"
    )


def run(arguments: argparse.Namespace) -> None:
    """Translate the run, and print what was written for each behaviour."""
    from unity_bridge.metrics import schema
    from unity_bridge.metrics.stored_runs import translate_run

    lacks_updates = False
    for folder, segments in translate_run(arguments.run, arguments.out):
        rows = [row for segment in segments for row in segment.rows]
        tags = {tag for row in rows for tag in (*row.scalars, *row.histograms)}
        lacks_updates |= schema.TRAIN_UPDATES not in tags
        print(
            f"{folder}: {len(tags)} tags, up to step {rows[-1].step:,}" if rows else f"{folder.parent}: no statistics"
        )
    if lacks_updates:
        print(f"{schema.TRAIN_UPDATES} is left out: ML-Agents does not record it.")
