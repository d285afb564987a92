"""This module reads, writes and trims TensorBoard's event files."""

import contextlib
import functools
import io
import logging
import struct
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.summary.writer.record_writer import RecordWriter, masked_crc32c
from tensorboard.util.tensor_util import make_ndarray

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically
from unity_bridge.metrics.sink import Histogram, Row

log = logging.getLogger(__name__)

PREFIX = "events.out.tfevents."
MAX_RECORD_BYTES = 2**28  # This is far larger than any summary or clip.
_HEADER_BYTES, _FOOTER_BYTES = 12, 4  # The header is a length and its checksum; the footer is the data's checksum.


def event_files(folder: Path) -> list[Path]:
    """Return the event files that lie directly in the folder, sorted by name. A missing folder has none."""
    if not folder.is_dir():
        return []
    return sorted(path for path in folder.iterdir() if path.name.startswith(PREFIX) and path.is_file())


@functools.lru_cache(maxsize=4096)
def _body_size(header: bytes) -> int | None:
    """Return the number of bytes that follow this header, or None if the header is damaged."""
    length, checksum = struct.unpack("<QI", header)
    is_sound = 0 < length <= MAX_RECORD_BYTES and checksum == masked_crc32c(header[:8])
    return length + _FOOTER_BYTES if is_sound else None


def require_readable(path: Path) -> None:
    """Refuse a file with a record so long that TensorBoard's reader, which trusts it, would run out of memory."""
    with path.open("rb") as file:
        while len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES and (size := _body_size(header)):
            file.seek(size, io.SEEK_CUR)
    if len(header) == _HEADER_BYTES and struct.unpack_from("<Q", header)[0] > MAX_RECORD_BYTES:
        raise BridgeError(f"{path} is damaged: a record's length is wrong. Copy it again, or move it out of the run.")


def _records(path: Path) -> Iterator[tuple[Event, bytes]]:
    """Yield each event with its bytes as stored, and stop with a warning at the first damaged record.

    TensorBoard's own reader computes every checksum in Python, which takes minutes on a long run.
    """
    left, fault = path.stat().st_size, "ends in a cut-off record"
    with path.open("rb") as file:
        while left > _HEADER_BYTES and len(header := file.read(_HEADER_BYTES)) == _HEADER_BYTES:
            if (size := _body_size(header)) is None:
                fault = "is damaged: a record's length is wrong"
                break
            if _HEADER_BYTES + size > left:
                break
            body = file.read(size)
            try:
                event = Event.FromString(body[:-_FOOTER_BYTES])
            except DecodeError:
                fault = "has a damaged record"
                break
            left -= _HEADER_BYTES + size
            yield event, header + body
    if left:
        log.warning("%s %s; everything before it was read.", path, fault)


def _scalar_in(tensor: TensorProto) -> float | None:
    """Return the tensor's one number, or None. The shape is checked first, as `make_ndarray` allocates any shape."""
    with contextlib.suppress(ValueError, TypeError, KeyError):
        if all(axis.size == 1 for axis in tensor.tensor_shape.dim):
            return float(make_ndarray(tensor).item())
    return None


def read_rows(path: Path) -> tuple[float | None, list[Row]]:
    """Return the time of the file's first event, and one row for each series of events at the same step."""
    begun = None
    rows: list[Row] = []
    for event, _ in _records(path):
        begun = event.wall_time if begun is None else begun
        for value in event.summary.value:
            kind = value.WhichOneof("value")
            is_tensor_scalar = kind == "tensor" and value.metadata.plugin_data.plugin_name == "scalars"
            if kind not in ("simple_value", "histo") and not is_tensor_scalar:
                continue
            if not rows or rows[-1].step != event.step or value.tag in rows[-1].scalars:
                rows.append(Row(event.step, event.wall_time, {}, {}))
            if kind == "histo":
                histo = value.histo
                limits = [min(max(limit, histo.min), histo.max) for limit in histo.bucket_limit]
                histogram = Histogram([histo.min, *limits], list(histo.bucket), histo.sum, histo.sum_squares)
                rows[-1].histograms[value.tag] = histogram
            elif (number := _scalar_in(value.tensor) if is_tensor_scalar else value.simple_value) is not None:
                rows[-1].scalars[value.tag] = number
    return begun, rows


def _framed(event: Event) -> bytes:
    stream = io.BytesIO()
    RecordWriter(stream).write(event.SerializeToString())
    return stream.getvalue()


def encode_start(wall_time: float) -> bytes:
    """Return the record that begins an event file."""
    return _framed(Event(wall_time=wall_time, file_version="brain.Event:2"))


def encode_summary(summary: Summary, step: int) -> bytes:
    """Return the record of a summary at this step, stamped with the current time."""
    return _framed(Event(wall_time=time.time(), step=step, summary=summary))


def encode_row(row: Row) -> bytes:
    """Return one record that holds all scalars and histograms of the row."""
    event = Event(wall_time=row.wall_time, step=row.step)
    for tag, number in row.scalars.items():
        event.summary.value.add(tag=tag, simple_value=number)
    for tag, histogram in row.histograms.items():
        histo = event.summary.value.add(tag=tag).histo
        histo.min, histo.max, histo.num = histogram.edges[0], histogram.edges[-1], sum(histogram.counts)
        histo.sum, histo.sum_squares = histogram.total, histogram.total_of_squares
        histo.bucket_limit.extend(histogram.edges[1:])
        histo.bucket.extend(histogram.counts)
    return _framed(event)


def drop_from_step(paths: Iterable[Path], step: int) -> None:
    """Remove the points at and after `step`: training that a resumed run is about to repeat."""
    for path in paths:
        records = [(event.step < step, framed) for event, framed in _records(path)]
        if not all(keep for keep, _ in records):
            write_atomically(path, b"".join(framed for keep, framed in records if keep))
