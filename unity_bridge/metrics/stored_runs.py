"""This module reads finished runs, from any trainer or ML-Agents version, into the canonical schema."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically
from unity_bridge.metrics import tags
from unity_bridge.metrics.event_files import PREFIX, encode_row, encode_start, event_files, read_rows
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER
from unity_bridge.metrics.sink import Row
from unity_bridge.metrics.translation import CONTINUOUS_ALPHA, DISCRETE_ALPHA, Translator
from unity_bridge.metrics.user_names import UserNames

_TRANSLATED = ".translated"
_STOCK_HISTOGRAM = "_hist"


class Segment(NamedTuple):
    """A segment holds the rows from one start of the trainer, without the steps that a later start trained again."""

    begun: float
    rows: list[Row]


def behavior_folders(run: Path) -> list[Path]:
    """Return every folder at or below `run` that holds one behaviour's events, or raise BridgeError if none does."""
    if not run.is_dir():
        raise BridgeError(f"{run} is not a folder. Give a run's folder, such as results/first.")
    found = set()
    for parent, folders, files in os.walk(run):
        folders[:] = [name for name in folders if name != "wandb"]
        if any(name.startswith(PREFIX) for name in files):
            folder = Path(parent)
            # A behaviour may itself be named "canonical". Its folder lies in the run's, beside the logs.
            is_behavior = CANONICAL_FOLDER in folders or (folder.parent / "run_logs").is_dir()
            found.add(folder if folder.name != CANONICAL_FOLDER or folder == run or is_behavior else folder.parent)
    if not found:
        raise BridgeError(
            f"There are no TensorBoard event files ({PREFIX}*) in or below {run}. Give a run's folder: "
            "results/<run-id>, or summaries/<run-id>_<behaviour> from before ML-Agents 0.17."
        )
    return sorted(found)


def _segments(files: list[Path]) -> list[Segment]:
    read = [Segment(begun, rows) for begun, rows in map(read_rows, files) if begun is not None]
    read.sort(key=lambda segment: segment.begun)
    # Going backwards, a point is kept only if nothing that was written later went back to its step.
    limit = math.inf
    for segment in reversed(read):
        kept: list[Row] = []
        for row in reversed(segment.rows):
            if row.step < limit or (kept and row.step == limit):
                kept.append(row)
                limit = row.step
        segment.rows[:] = reversed(kept)
    return [segment for segment in read if segment.rows]


def _translator_for(rows: list[Row], names: UserNames | None) -> Translator:
    keys = {key for row in rows for key in row.scalars}
    translator = Translator(sac=not keys.isdisjoint({"Losses/Q1 Loss", "Policy/Extrinsic Value"}), names=names)
    # With only branches, some versions report the unused temperature as a constant instead of as NaN.
    continuous, discrete = (
        {row.scalars[key] for row in rows if math.isfinite(row.scalars.get(key, math.nan))}
        for key in (CONTINUOUS_ALPHA, DISCRETE_ALPHA)
    )
    if len(discrete) > 1 and (not continuous or max(continuous) - min(continuous) <= 1e-5 * max(continuous)):
        translator.without_continuous_actions()
    return translator


def _translated(segments: list[Segment], names: UserNames | None) -> list[Segment]:
    rows = [row for segment in segments for row in segment.rows]
    if all(tags.base_tag(key) for row in rows for key in row.scalars):
        return segments
    translator = _translator_for(rows, names)

    def translate(row: Row) -> Row:
        scalars = translator.scalars(row.scalars, row.step)
        histograms = {
            translator.tag(key.removesuffix(_STOCK_HISTOGRAM)) + tags.HISTOGRAM_SUFFIX: histogram
            for key, histogram in row.histograms.items()
        }
        finite = {tag: value for tag, value in scalars.items() if math.isfinite(value)}
        return Row(row.step, row.wall_time, finite, histograms)

    return [Segment(segment.begun, [translate(row) for row in segment.rows]) for segment in segments]


def _written_live(folder: Path) -> list[Path]:
    return [path for path in event_files(folder / CANONICAL_FOLDER) if not path.name.endswith(_TRANSLATED)]


def _read_parts(folder: Path, names: UserNames | None = None) -> tuple[list[Segment], list[Segment]]:
    """Return the translated segments that only ML-Agents recorded, and those that this plugin recorded itself."""
    live = _segments(_written_live(folder))
    first_live = live[0].rows[0].step if live else math.inf
    stock = _segments(event_files(folder) or ([] if live else event_files(folder / CANONICAL_FOLDER)))
    earlier = [Segment(each.begun, [row for row in each.rows if row.step < first_live]) for each in stock]
    return _translated([each for each in earlier if each.rows], names), live


def read_behavior(folder: Path, names: UserNames | None = None) -> list[Segment]:
    """Return a behaviour's curves under canonical tags, as segments in the order in which they were trained.

    `names` learns the tags that the scene's own statistics get.
    """
    translated, live = _read_parts(folder, names)
    return translated + live


def rows_with_seconds(segments: list[Segment]) -> Iterator[tuple[Row, float]]:
    """Yield each row with the seconds of training up to it. The pauses between resumes do not count."""
    before = 0.0
    for begun, rows in segments:
        for row in rows:
            yield row, before + row.wall_time - begun
        before += rows[-1].wall_time - begun


def translate_run(run: Path, out: Path | None = None) -> list[tuple[Path, list[Segment]]]:
    """Write each behaviour's canonical events beside the originals or under `out`, and return folders and segments."""
    results = []
    for folder in behavior_folders(run):
        target = (folder if out is None else out / folder.relative_to(run)) / CANONICAL_FOLDER
        translated, live = _read_parts(folder)
        in_place = target.resolve() == (folder / CANONICAL_FOLDER).resolve()
        files = {
            target / f"{PREFIX}{begun:017.6f}{_TRANSLATED}": encode_start(begun) + b"".join(map(encode_row, rows))
            for begun, rows in (translated if in_place else translated + live)
        }
        for path, content in files.items():
            if not path.is_file() or path.read_bytes() != content:
                write_atomically(path, content)
        for path in event_files(target):
            if path.name.endswith(_TRANSLATED) and path not in files:
                path.unlink()
        results.append((target, translated + live))
    if not any(segments for _, segments in results):
        raise BridgeError(f"The event files in {run} hold no statistics: the run ended before its first summary.")
    # `compare` groups the seeds of one config by this file.
    config = run / "configuration.yaml"
    if out is not None and config.is_file() and not (out / config.name).exists():
        write_atomically(out / config.name, config.read_bytes())
    return results
