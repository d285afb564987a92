"""A size in a `.demo` file is checked against the data before any memory is spent on it."""

import contextlib
import io
import tracemalloc

import pytest
from PIL import Image

from tests.wire.test_demos import SAMPLE
from unity_bridge.common.errors import ConfigError
from unity_bridge.protocol.messages import PNG, BrainParameters, DemoHeader, DemoRecord
from unity_bridge.wire.demo_reading import HEADER_BYTES, read_demos
from unity_bridge.wire.varints import varint

MIB = 2**20
VECTOR = {"shape": [1], "float_data": {"data": [0.5]}}


@contextlib.contextmanager
def using_at_most(limit):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < limit
    finally:
        tracemalloc.stop()


def unclosed_demo(observation=VECTOR, count=3, branch=2, continuous=0, action=(1,)):
    def delimited(message):
        return varint(message.ByteSize()) + message.SerializeToString()

    actions = {"num_continuous_actions": continuous, "num_discrete_actions": 1, "discrete_branch_sizes": [branch]}
    record = DemoRecord(agent_info={"observations": [observation]}, action_info={"discrete_actions": action})
    header = delimited(DemoHeader(api_version=1)).ljust(HEADER_BYTES, b"\0")
    return header + delimited(BrainParameters(brain_name="B?team=0", action_spec=actions)) + delimited(record) * count


def camera(shape):
    Image.new("RGB", (4, 4)).save(file := io.BytesIO(), "PNG")
    about = {"compressed_channel_mapping": [0, 1, 2], "dimension_properties": [1, 2, 2]}
    return {"shape": shape, "compression_type": PNG, "compressed_data": file.getvalue(), **about}


DAMAGED = {
    "zeros": lambda: bytes(16 * MIB),
    "zeros after the header": lambda: SAMPLE.read_bytes()[:HEADER_BYTES] + bytes(16 * MIB),
    "zeros after some steps": lambda: SAMPLE.read_bytes()[:2000] + bytes(MIB),
    "records with nothing in them": lambda: unclosed_demo(count=0) + b"\x02\x0a\x00" * (MIB // 3),
    "a huge length": lambda: unclosed_demo(count=0) + varint(2**31) + bytes(99),
    "channels": lambda: unclosed_demo(camera([2**21, 4, 4])),
    "height and width": lambda: unclosed_demo(camera([3, 4096, 4096])),
    "a vector's size": lambda: unclosed_demo(VECTOR | {"shape": [2**25]}),
    "the number of actions": lambda: unclosed_demo(count=300, continuous=60_000, action=()),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_size_is_refused_with_little_memory(tmp_path, name):
    (path := tmp_path / "x.demo").write_bytes(DAMAGED[name]())
    with using_at_most(4 * MIB), pytest.raises(ConfigError, match=r"x\.demo cannot be used: it(s actions| is| holds)"):
        read_demos(str(path))


def test_a_huge_branch_costs_no_memory_before_it_is_compared_with_the_scene(tmp_path):
    (path := tmp_path / "x.demo").write_bytes(unclosed_demo(count=500, branch=60_000))
    with using_at_most(4 * MIB):
        assert read_demos(str(path))[0].data.size == 499


def test_the_steps_before_the_zeros_that_a_crash_left_are_read(tmp_path):
    (path := tmp_path / "x.demo").write_bytes(unclosed_demo(camera([3, 4, 4]), count=5) + bytes(MIB))
    with using_at_most(4 * MIB):
        assert read_demos(str(path))[0].data.size == 4
