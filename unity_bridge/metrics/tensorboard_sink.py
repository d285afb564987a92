"""This module writes rows into a TensorBoard event file."""

import contextlib
import logging
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.metrics import tensorboard_extras as extras
from unity_bridge.metrics.event_files import PREFIX, encode_row, encode_start, encode_summary
from unity_bridge.metrics.sink import Media, ModelFile, Row

log = logging.getLogger(__name__)


class TensorBoardSink:
    """This sink writes each row to a new event file at once, so that a killed run keeps its curves."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        now = time.time()
        # TensorBoard reads a folder's files in the order of their names.
        self._path = folder / f"{PREFIX}{now:017.6f}.{uuid.uuid4().hex[:8]}"
        self._file = self._path.open("xb", buffering=0)
        self._complete_bytes, self._warned = 0, False
        self.append(encode_start(now))

    def write(self, row: Row) -> None:
        """Append the row's scalars and histograms to the file."""
        self.append(encode_row(row))

    def show(self, tag: str, media: Media, step: int) -> None:
        """Append text or a clip to the file. A model file is ignored, because TensorBoard cannot show it."""
        if not isinstance(media, ModelFile):
            self.append(encode_summary(extras.summary_of(tag, media), step))

    def describe(self, config: Mapping[str, Any], name: str) -> None:
        """Write the overview's layout, and the settings for the table of hyperparameters."""
        for summary in (extras.overview_summary(), extras.hyperparameters_summary(config, name)):
            self.append(encode_summary(summary, 0))

    def append(self, records: bytes) -> None:
        """Write encoded records. If the disk is full, they are dropped with one warning and training continues."""
        if self._file.closed:
            return
        try:
            written = 0
            while written < len(records):
                written += self._file.write(records[written:])
            self._complete_bytes += written
        except OSError as error:
            with contextlib.suppress(OSError):  # Nothing after a half-written record could be read.
                self._file.truncate(self._file.seek(self._complete_bytes))
            if not self._warned:
                self._warned = True
                log.warning(
                    "Could not write %s (%s). Training goes on without these points. Free some space before the next "
                    "checkpoint.",
                    self._path,
                    error.strerror or error,
                )

    def close(self) -> None:
        """Close the file. Anything that is written afterwards is dropped."""
        self._file.close()
