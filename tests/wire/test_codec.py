"""Our codec, with the host's own decoder as the witness."""

import io
import os
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from mlagents_envs.rpc_utils import behavior_spec_from_proto, steps_from_proto
from PIL import Image

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.steps import CONTINUES, TRUNCATED, Actions
from unity_bridge.experience.tables import as_floats, take
from unity_bridge.wire.codec import Conversation, parse
from unity_bridge.wire.side_channels import STATS_CHANNEL

NAME = "a/b?c?team=1"
FLOATS = st.floats(width=32)
RANDOM = np.random.default_rng(0)


def conversation(version="1.5.0", hybrid=True):
    hello = {"communication_version": version, "capabilities": {"hybridActions": hybrid}}
    return Conversation(2, UnityMessageProto(unity_output={"rl_initialization_output": hello}))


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
    message = UnityMessageProto()
    spec = {"num_continuous_actions": 1, "num_discrete_actions": 2, "discrete_branch_sizes": [2, 3]}
    message.unity_output.rl_initialization_output.brain_parameters.add(brain_name=NAME, action_spec=spec)
    for entry in entries:
        message.unity_output.rl_output.agentInfos[NAME].value.add(**entry)
    return message


SENSORS = {
    "vector": (lambda: floats([40]), np.float32),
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
        {"id": 2**31 - 1, "action_mask": [True]},
    ]
    message = message_of(*({**entry, "observations": [make(), floats([2], observation_type=1)]} for entry in entries))
    ((_, spec, steps),) = conversation().read(message).teams
    infos = message.unity_output.rl_output.agentInfos[NAME].value
    host_spec = behavior_spec_from_proto(message.unity_output.rl_initialization_output.brain_parameters[0], infos[0])
    deciding, ended = steps_from_proto(infos, host_spec)

    assert (spec.name, spec.sensors[1].goal, steps.views.sensors[0].dtype) == ("a/b?c", True, dtype)
    for theirs, ending in ((deciding, CONTINUES), (ended, TRUNCATED)):
        ours = take(steps, steps.ending == ending)
        assert (ours.agent - (2 << 32)).tolist() == theirs.agent_id.tolist()
        np.testing.assert_array_equal([ours.reward, ours.group_reward], [theirs.reward, theirs.group_reward])
        for mine, hosts in zip(ours.views.sensors, theirs.obs, strict=True):
            # A mean of channels is rounded to a byte.
            np.testing.assert_allclose(as_floats(mine), hosts, atol=0.5 / 255 if kind in ("grey png", "mapped") else 0)
    np.testing.assert_array_equal(steps.views.mask[1:], ~np.concatenate(deciding.action_mask, axis=1))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([floats([4])], [floats([5])], r"'a/b\?c': sensor 'numbers' \[4\].*shape \[5\]"),
        ([floats([4])], [floats([4], [1, 2, 3])], r"'numbers' \[4\].*3 values"),
        ([floats([4])], [floats([4]), floats([2])], r"'numbers' \[4\], but .* 'numbers' \[4\], 'numbers' \[2\]"),
        ([compressed(3, 1)], [{**compressed(3, 1), "compressed_data": pngs(1, 5, 5)}], r"'eye' \[3, 6, 8\].*\[5, 5\]"),
        ([compressed(3, 1)], [{**compressed(3, 1), "compressed_data": pngs(1)[:60]}], "damaged"),
        ([compressed(3, 1, [0, 1, 5])], [], "channel mapping"),
        ([{**compressed(3, 1), "shape": [6, 8, 3]}], [], r"'eye' sends images as \[6, 8, 3\].*\[3, 6, 8\]"),
        ([floats([6, 8, 3], dimension_properties=[2, 2, 1])], [], r"\[6, 8, 3\].*\[3, 6, 8\].*3\.0 or later"),
        ([], [], "no observations"),
    ],
)
def test_an_unreadable_sensor_is_named_with_both_shapes(first, second, expected):
    with pytest.raises(SceneError, match=expected):
        conversation().read(message_of({"observations": first}, {"observations": second or first}))


@pytest.mark.parametrize("hybrid", [True, False])
def test_actions_go_out_in_order(hybrid):
    content = conversation(hybrid=hybrid).step(
        {NAME: Actions(np.array([[0.5], [-1]]), np.array([[1, 300], [0, 0]]))}, b"x"
    )
    command = UnityMessageProto.FromString(content).unity_input.rl_input
    sent = [
        [*a.continuous_actions, *a.discrete_actions] if hybrid else a.vector_actions_deprecated
        for a in command.agent_actions[NAME].value
    ]
    assert (sent, command.side_channel) == ([[0.5, 1, 300], [-1, 0, 0]], b"x")


def test_another_protocol_is_refused():
    with pytest.raises(SceneError, match=r"protocol 0\.15\.0"):
        conversation("0.15.0")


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
    ((_, _, steps),) = conversation().read(parse(message.SerializeToString())).teams
    ids, done, rewards, seen = zip(*entries, strict=True)
    assert (steps.agent.astype(np.int32).tolist(), (steps.ending != CONTINUES).tolist()) == (list(ids), list(done))
    np.testing.assert_array_equal(steps.reward, np.float32(rewards))
    np.testing.assert_array_equal(steps.views.sensors[0].reshape(-1, 6), np.float32(seen))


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
            for _, spec, steps in conversation().read(parse(bytes(content))).teams:
                assert [x.shape for x in steps.views.sensors] == [(len(steps.agent), *s.shape) for s in spec.sensors]
        except SceneError:
            refused += 1
    assert rounds / 4 < refused < rounds
