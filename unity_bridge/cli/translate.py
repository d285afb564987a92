"""Write a finished run's statistics in the canonical schema. The original files are never changed."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the run to translate, and the folder to write to."""
    parser.add_argument("run", type=Path, metavar="RUN_DIR")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="default: a folder canonical/ beside each behaviour's events"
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
