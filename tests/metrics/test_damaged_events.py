"""A size in an event file is checked before any memory is spent on it."""

import struct

import pytest
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import masked_crc32c

from unity_bridge.common.errors import BridgeError
from unity_bridge.metrics.event_files import encode_row, encode_start, encode_summary, read_rows, require_readable
from unity_bridge.metrics.sink import Row
from unity_bridge.report import board

SOUND = encode_start(1.0) + encode_row(Row(10, 2.0, {"a": 1.0}, {}))


def header(length, checksum=None):
    packed = struct.pack("<Q", length)
    return packed + struct.pack("<I", masked_crc32c(packed) if checksum is None else checksum)


@pytest.mark.parametrize("damage", [header(2**45), header(2**64 - 1), header(50, checksum=7), bytes(12)], ids=range(4))
def test_reading_stops_at_a_wrong_length_and_says_so(tmp_path, caplog, damage):
    (path := tmp_path / "events").write_bytes(SOUND + damage + bytes(99))
    assert [row.scalars for row in read_rows(path)[1]] == [{"a": 1.0}]
    assert "a record's length is wrong" in caplog.text


def test_tensorboard_is_kept_from_a_huge_length_but_not_from_a_file_that_is_being_written(tmp_path):
    (path := tmp_path / "events").write_bytes(SOUND + header(50) + bytes(9))
    require_readable(path)
    path.write_bytes(SOUND + header(2**45) + bytes(9))
    with pytest.raises(BridgeError, match="events is damaged"):
        require_readable(path)


def test_the_board_shows_the_other_runs(tmp_path, caplog):
    for name, content in (("damaged", SOUND + header(2**45) + bytes(9)), ("sound", SOUND)):
        (folder := tmp_path / name / "canonical").mkdir(parents=True)
        (folder / "events.out.tfevents.1").write_bytes(content)
    (runs := board._Runs(tmp_path, tmp_path)).refresh()
    assert list(runs.Runs()) == ["sound"]
    assert "damaged is not shown" in caplog.text


def test_a_scalar_that_declares_a_huge_shape_is_left_out(tmp_path):
    summary = Summary()
    for tag, shape in (("huge", [2**45]), ("sound", [])):
        tensor = {"dtype": "DT_FLOAT", "float_val": [3.0], "tensor_shape": {"dim": [{"size": each} for each in shape]}}
        summary.value.add(tag=tag, tensor=tensor, metadata={"plugin_data": {"plugin_name": "scalars"}})
    (path := tmp_path / "events").write_bytes(SOUND + encode_summary(summary, 20))
    assert read_rows(path)[1][-1].scalars == {"sound": 3.0}
