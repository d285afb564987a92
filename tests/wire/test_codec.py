"""Our codec, with the host's own decoder as the witness."""

import io
import os
import struct

import numpy as np
import pytest
from google.protobuf.internal.decoder import _DecodeVarint32
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.support.optional import from_mlagents
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.steps import CONTINUES, TRUNCATED, Actions
from unity_bridge.experience.tables import as_floats, map_arrays, take
from unity_bridge.protocol.messages import AgentInfo, BrainParameters, UnityMessage
from unity_bridge.wire.codec import Connection, parse
from unity_bridge.wire.entries import read_spec, read_steps
from unity_bridge.wire.packed_reading import PackedReader
from unity_bridge.wire.side_channels import STATS_CHANNEL
from unity_bridge.wire.varints import field

NAME = "a/b?c?team=1"
FLOATS = st.floats(width=32)
RANDOM = np.random.default_rng(0)


def connection(version="1.5.0", hybrid=True):
    hello = {"communication_version": version, "capabilities": {"hybridActions": hybrid}}
    return Connection(2, UnityMessage(unity_output={"rl_initialization_output": hello}))


def pngs(count, height=6, width=8):
    file = io.BytesIO()
    for _ in range(count):
        Image.fromarray(RANDOM.integers(256, size=(height, width, 3), dtype=np.uint8)).save(file, "PNG")
    return file.getvalue()


def compressed(channels, files, mapping=()):
    return {
        "name": "eye",
        "shape": [channels, 6, 8],
        "compression_type": 1,
        "compressed_data": pngs(files),
        "compressed_channel_mapping": mapping,
    }


def floats(shape, values=None, **fields):
    values = RANDOM.normal(size=shape) if values is None else values
    return {"name": "numbers", "shape": shape, "float_data": {"data": np.ravel(values)}, **fields}


def message_of(*entries):
    message = UnityMessage()
    spec = {"num_continuous_actions": 1, "num_discrete_actions": 2, "discrete_branch_sizes": [2, 3]}
    message.unity_output.rl_initialization_output.brain_parameters.add(brain_name=NAME, action_spec=spec)
    for entry in entries:
        message.unity_output.rl_output.agentInfos[NAME].value.add(**entry)
    return message


def as_a_later_step(message):
    later = UnityMessage(header={"status": 200})
    later.unity_output.rl_output.CopyFrom(message.unity_output.rl_output)
    return later.SerializeToString()


def read_both_ways(message, packed=True):
    """Read the entries as a first message, one by one, and again as bytes, which must give the same."""
    talk = connection()
    first, second = talk.read(parse(message.SerializeToString())), talk.read_packed(as_a_later_step(message))
    assert (second is not None) == packed
    for one, other in zip(first.teams, second.teams if packed else (), strict=packed):
        assert one[:2] == other[:2]
        map_arrays(np.testing.assert_array_equal, one.steps._replace(tick=one.steps.tick + 1), other.steps)
        assert map_arrays(lambda x: x.dtype, one.steps) == map_arrays(lambda x: x.dtype, other.steps)
    assert not packed or first.stats == second.stats
    return first.teams


SENSORS = {
    "vector": (lambda: floats([40]), np.float32),
    "empty": (lambda: floats([0]), np.float32),
    "buffer": (lambda: floats([3, 2], dimension_properties=[4, 1]), np.float32),
    "raw camera": (lambda: floats([3, 6, 8], RANDOM.integers(256, size=144) / 255), np.uint8),
    "raw grid": (lambda: floats([2, 6, 8]), np.float32),
    "png": (lambda: compressed(3, 1), np.uint8),
    "grey png": (lambda: compressed(1, 1), np.uint8),
    "two pngs, cut": (lambda: compressed(4, 2), np.uint8),
    "mapped": (lambda: compressed(3, 2, [0, 0, 0, 2, -1, 1]), np.uint8),
}


@pytest.mark.parametrize("kind", SENSORS)
def test_steps_equal_the_hosts(kind):
    make, dtype = SENSORS[kind]
    entries = [
        {"id": 5, "reward": -1, "done": True, "max_step_reached": True, "group_id": 1, "group_reward": 2},
        {"id": 5, "action_mask": [True, False, False, True, False]},
        {"id": 0, "reward": 0.1},
        {"id": 2**31 - 1, "max_step_reached": True},
    ]
    message = message_of(*({**entry, "observations": [make(), floats([2], observation_type=1)]} for entry in entries))
    ((_, spec, steps),) = read_both_ways(message, packed="png" not in kind and kind != "mapped")
    infos = message.unity_output.rl_output.agentInfos[NAME].value
    host = from_mlagents("mlagents_envs.rpc_utils")
    host_spec = host.behavior_spec_from_proto(
        message.unity_output.rl_initialization_output.brain_parameters[0], infos[0]
    )
    deciding, ended = host.steps_from_proto(infos, host_spec)

    assert (spec.name, spec.sensors[1].goal, steps.observations.sensors[0].dtype) == ("a/b?c", True, dtype)
    for theirs, ending in ((deciding, CONTINUES), (ended, TRUNCATED)):
        ours = take(steps, steps.ending == ending)
        assert (ours.agent - (2 << 32)).tolist() == theirs.agent_id.tolist()
        np.testing.assert_array_equal([ours.reward, ours.group_reward], [theirs.reward, theirs.group_reward])
        for mine, hosts in zip(ours.observations.sensors, theirs.obs, strict=True):
            # A mean of channels is rounded to a byte.
            np.testing.assert_allclose(as_floats(mine), hosts, atol=0.5 / 255 if kind in ("grey png", "mapped") else 0)
    np.testing.assert_array_equal(steps.observations.mask[1:], ~np.concatenate(deciding.action_mask, axis=1))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([floats([4])], [floats([5])], r"'a/b\?c': sensor 'numbers' \[4\].*shape \[5\]"),
        ([floats([4])], [floats([4], [1, 2, 3])], r"'numbers' \[4\].*3 values"),
        ([floats([4])], [floats([4]), floats([2])], r"'numbers' \[4\], but .* 'numbers' \[4\], 'numbers' \[2\]"),
        ([compressed(3, 1)], [{**compressed(3, 1), "compressed_data": pngs(1, 5, 5)}], r"'eye' \[3, 6, 8\].*\[5, 5\]"),
        ([compressed(3, 1)], [{**compressed(3, 1), "compressed_data": pngs(1)[:60]}], "damaged"),
        ([compressed(3, 1, [0, 1, 5])], [], "channel mapping"),
        ([floats([0])], [], "no observations"),
        ([], [], "no observations"),
    ],
)
def test_an_unreadable_sensor_is_named_with_both_shapes(first, second, expected):
    with pytest.raises(SceneError, match=expected):
        connection().read(message_of({"observations": first}, {"observations": second or first}))


@pytest.mark.parametrize(
    "odd",
    [
        {"observations": [floats([5])]},
        {"observations": [floats([4]), floats([4])]},
        {"observations": [{**floats([4]), "name": "another"}]},
        {"observations": [floats([4])], "action_mask": [True]},
        {},
    ],
)
@pytest.mark.parametrize("place", [0, 1, 2])
def test_an_entry_unlike_the_first_is_not_read_as_bytes(odd, place):
    talk, entries = connection(), [{"observations": [floats([4])]}] * 2
    talk.read(message_of(*entries))
    assert talk.read_packed(as_a_later_step(message_of(*entries[:place], odd, *entries[place:]))) is None


def test_bytes_are_read_for_several_behaviours_and_the_scenes_statistics():
    message = message_of({"observations": [floats([4])]})
    output = message.unity_output
    output.rl_initialization_output.brain_parameters.add(brain_name="é" * 80, action_spec={"num_continuous_actions": 1})
    output.rl_output.agentInfos["é" * 80].value.add(id=3, observations=[floats([5000])])
    output.rl_output.agentInfos["idle"].Clear()
    output.rl_output.side_channel = STATS_CHANNEL + struct.pack("<ii1sfi", 13, 1, b"a", 1, 0)
    assert [team.wire_name for team in read_both_ways(message)] == [NAME, "é" * 80]


@pytest.mark.parametrize("name", ["Expert3DBall.demo", "ExpertBasic.demo"])
def test_entries_that_unity_wrote_are_read_as_bytes(shared, name):
    """A demonstration holds its entries as C# serialised them."""
    content = next(shared.rglob(name)).read_bytes()
    size, place = _DecodeVarint32(content, 33)
    brain, place, entries = BrainParameters.FromString(content[place : place + size]), place + size, []
    while place < len(content):
        size, place = _DecodeVarint32(content, place)
        length, start = _DecodeVarint32(content, place + 1)
        entries.append(content[start : start + length])
        place += size
    parsed, packed = [*map(AgentInfo.FromString, entries)], b"".join(field(b"\n", each) for each in entries)
    spec = read_spec("any", brain, parsed[0], "")
    steps = PackedReader(spec, parsed[0], 0).read(packed, (0, len(packed)), 1)
    map_arrays(np.testing.assert_array_equal, read_steps(spec, parsed, 0, 1), steps)


def test_large_pictures_are_decoded_in_order_whatever_their_kind():
    pictures, entries = RANDOM.integers(256, size=(9, 64, 64, 3), dtype=np.uint8), []
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).convert("RGBA" if index % 2 else "RGB").save(file := io.BytesIO(), "PNG")
        seen = {"shape": [3, 64, 64], "compression_type": 1, "compressed_data": file.getvalue()}
        entries.append({"observations": [{**seen, "compressed_channel_mapping": [0, 1, 2]}]})
    ((_, _, steps),) = connection().read(message_of(*entries)).teams
    np.testing.assert_array_equal(steps.observations.sensors[0], pictures.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("hybrid", [True, False])
@pytest.mark.parametrize(("continuous", "branches"), [(1, 2), (40, 0), (0, 1)])
@pytest.mark.parametrize("side_channels", [b"", b"x" * 200])
def test_actions_go_out_as_protobuf_would_write_them(hybrid, continuous, branches, side_channels):
    actions = Actions(RANDOM.normal(size=(3, continuous)), np.array([[1, 300], [0, 0], [128, 2]])[:, :branches])
    expected = UnityMessage(header={"status": 200}, unity_input={"rl_input": {"side_channel": side_channels}})
    assert connection().step({}, side_channels) == expected.SerializeToString()
    for own, choices in zip(*(each.tolist() for each in actions), strict=True):
        fields = {"continuous_actions": own, "discrete_actions": choices}
        sent = expected.unity_input.rl_input.agent_actions[NAME].value
        sent.add(**(fields if hybrid else {"vector_actions_deprecated": own + choices}))
    assert connection(hybrid=hybrid).step({NAME: actions}, side_channels) == expected.SerializeToString()


def test_another_protocol_is_refused():
    with pytest.raises(SceneError, match=r"protocol 0\.15\.0"):
        connection("0.15.0")


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.integers(-(2**31), 2**31 - 1), st.booleans(), FLOATS, st.lists(FLOATS, min_size=6, max_size=6)),
        min_size=1,
    )
)
def test_any_entries_come_out_as_they_went_in(entries):
    message = message_of(
        *(
            {"id": id_, "done": done, "reward": reward, "observations": [floats([2, 3], seen)]}
            for id_, done, reward, seen in entries
        )
    )
    ((_, _, steps),) = read_both_ways(message)
    ids, done, rewards, seen = zip(*entries, strict=True)
    assert (steps.agent.astype(np.int32).tolist(), (steps.ending != CONTINUES).tolist()) == (list(ids), list(done))
    np.testing.assert_array_equal(steps.reward, np.float32(rewards))
    np.testing.assert_array_equal(steps.observations.sensors[0].reshape(-1, 6), np.float32(seen))


@pytest.mark.filterwarnings("ignore:Unexpected end-group tag")
def test_any_damage_gives_steps_of_the_right_shapes_or_a_clear_error():
    """FUZZ_ROUNDS makes this a fuzz run."""
    random, rounds, refused = np.random.default_rng(0), 10 * int(os.environ.get("FUZZ_ROUNDS", 300)), 0
    observations = [floats([2]), floats([2, 2], dimension_properties=[4, 1]), compressed(2, 1, [0, 1, -1])]
    message = message_of(*[{"id": id_, "action_mask": [False] * 5, "observations": observations} for id_ in (1, 2)])
    message.unity_output.rl_output.side_channel = STATS_CHANNEL + struct.pack("<ii1sfi", 13, 1, b"a", 1, 0)
    for _ in range(rounds):
        content = bytearray(message.SerializeToString())
        for place in random.integers(len(content) - 3, size=random.integers(1, 3)):
            content[place : place + random.choice([1, 1, 1, 0])] = random.bytes(1)
        try:
            for _, spec, steps in connection().read(parse(bytes(content))).teams:
                assert [x.shape for x in steps.observations.sensors] == [
                    (len(steps.agent), *s.shape) for s in spec.sensors
                ]
        except SceneError:
            refused += 1
    assert rounds / 4 < refused < rounds


@pytest.mark.filterwarnings("ignore:Unexpected end-group tag")
def test_any_damage_that_is_read_as_bytes_means_to_protobuf_what_it_means_to_us():
    """The exception is an entry's own length, which the reader does not need."""
    random, rounds, read = np.random.default_rng(0), 10 * int(os.environ.get("FUZZ_ROUNDS", 300)), 0
    entry = {"reward": 1, "group_id": 300, "action_mask": [False] * 5, "observations": [floats([2]), floats([2, 2])]}
    talk, message = connection(), message_of({"id": 1, **entry}, {"id": 2, "done": True, **entry})
    talk.read(message)
    whole, entries = as_a_later_step(message), message.unity_output.rl_output.agentInfos[NAME].value
    lengths = [whole.index(each.SerializeToString()) - 1 for each in entries]
    for place in random.choice(np.delete(np.arange(len(whole)), lengths + [each - 1 for each in lengths]), rounds):
        content = bytearray(whole)
        content[place : place + 1] = random.bytes(1)
        if (report := talk.read_packed(bytes(content))) is not None:
            read += 1
            ours, theirs = report.teams[0].steps, talk.read(parse(bytes(content))).teams[0].steps
            map_arrays(np.testing.assert_array_equal, ours._replace(tick=None), theirs._replace(tick=None))
    assert rounds / 10 < read < rounds
