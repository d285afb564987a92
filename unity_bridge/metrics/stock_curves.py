"""This module writes the event file with ML-Agents' own tags.

It replaces torch's writer, which writes from a thread whose failure would end the run.
"""

import logging
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import summary

from unity_bridge.metrics.event_files import encode_summary
from unity_bridge.metrics.tensorboard_sink import TensorBoardSink

log = logging.getLogger(__name__)

# These are torch's default bin edges, which ML-Agents' histograms have.
_POSITIVE_EDGES = [1e-12 * 1.1**power for power in range(774)]
_EDGES = [*(-edge for edge in reversed(_POSITIVE_EDGES)), 0, *_POSITIVE_EDGES]


class StockCurves:
    """This has the methods of torch's SummaryWriter that ML-Agents calls. With no folder it writes nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._sink = None
        try:
            self._sink = folder and TensorBoardSink(folder)
        except OSError as error:
            log.warning("Could not write in %s (%s). Training goes on without these curves.", folder, error.strerror)

    def _add(self, values: Any, step: int) -> None:
        if self._sink:
            self._sink.append(encode_summary(values, step))

    def add_scalar(self, tag: str, value: float, step: int) -> None:
        """Write one point of a curve."""
        self._add(summary.scalar(tag, value), step)

    def add_histogram(self, tag: str, values: Any, step: int) -> None:
        """Write a histogram of the values, in torch's default bins."""
        self._add(summary.histogram(tag, values, _EDGES), step)

    def add_text(self, tag: str, text: str, step: int = 0) -> None:
        """Write an entry for TensorBoard's Text tab."""
        self._add(summary.text(tag, text), step)

    def flush(self) -> None:
        """Do nothing, because each value reaches the file as it is added."""
        pass

    def close(self) -> None:
        """Close the event file, if there is one."""
        if self._sink:
            self._sink.close()
