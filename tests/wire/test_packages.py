"""Whatever a package puts on the wire, we read the picture that it gives a model at inference."""

import numpy as np
import pytest

from tests.wire.test_codec import NAME, as_a_later_step, compressed, floats, message_of
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.tables import as_floats
from unity_bridge.mock.packages import Package, stacked_mapping
from unity_bridge.protocol.messages import BrainParameters, DemoHeader, DemoRecord, UnityMessage
from unity_bridge.wire.codec import Connection
from unity_bridge.wire.demo_reading import ALIGNED, HEADER_BYTES, TRUE_IMAGES, expert_for, read_demos
from unity_bridge.wire.varints import varint

PACKAGES = ["1.0.8", "2.0.1", "2.3.0-exp.3", "3.0.0-exp.1", "3.0.0", "4.0.0", "4.0.1", "4.1.0", "10.0.0"]
RANDOM = np.random.default_rng(0)


def described(package, name, shape):
    if package.startswith(("1.", "2.")):
        properties = [2, 2, 1] if package.startswith("2.") else []
        return {"name": name, "shape": [*shape[1:], shape[0]], "dimension_properties": properties}
    return {"name": name, "shape": shape, "dimension_properties": [1, 2, 2]}


def raw(package, picture):
    """Written value by value, as Unity's ObservationWriter does."""
    channels, height, width = picture.shape
    values = np.zeros(picture.size)
    for (c, h, w), value in np.ndenumerate(picture):
        is_right = package in ("4.0.1", "4.1.0", "10.0.0")
        values[(c * height + h) * width + w if is_right else (h * width + w) * channels + c] = value
    return {**described(package, "Camera", picture.shape), "float_data": {"data": values}}


def grid(package, frames):
    stacks, tags, *size = frames.shape
    name = f"StackingSensor_size{stacks}_Grid-OneHot" if stacks > 1 else "Grid-OneHot"
    return {
        **described(package, name, [stacks * tags, *size]),
        "compression_type": 1,
        "compressed_data": Package.named(package).grid_files(frames),
        "compressed_channel_mapping": stacked_mapping(tags, stacks) if stacks > 1 else [],
    }


def cells(stacks, tags, blank=0, size=(4, 4)):
    frames = RANDOM.integers(2, size=(stacks, tags, *size))
    frames[:blank] = 0
    return frames


def scene(package):
    """Observations, and the pictures that a model gets."""
    pictures = [RANDOM.normal(size=(2, 3, 5)), RANDOM.integers(256, size=(3, 3, 3)) / 255]
    grids = [cells(1, 1), cells(3, 1, 1), cells(1, 5, size=(2, 6)), cells(2, 2, 1), cells(2, 4, 1), cells(4, 7, 2)]
    grids += [cells(3, 4), cells(1, 4)]
    sent = [raw(package, each) for each in pictures] + [grid(package, each) for each in grids]
    return sent, [*pictures, *(each.reshape(-1, *each.shape[2:]) for each in grids)]


def talk(package):
    hello = {"communication_version": "1.5.0", "package_version": package}
    return Connection(0, UnityMessage(unity_output={"rl_initialization_output": hello}))


def assert_pictures(sensors, pictures):
    for values, picture in zip(sensors, pictures, strict=True):
        np.testing.assert_allclose(as_floats(values[0]), picture, atol=1e-6)


@pytest.mark.parametrize("package", PACKAGES)
def test_every_image_is_read_as_a_model_gets_it(package):
    sent, pictures = scene(package)
    assert_pictures(
        talk(package).read(message_of({"observations": sent})).teams[0].steps.observations.sensors, pictures
    )

    connection, message = talk(package), message_of({"observations": [*sent[:2], floats([0], [])]})
    connection.read(message)
    (team,) = connection.read_packed(as_a_later_step(message)).teams
    assert_pictures(team.steps.observations.sensors, [*pictures[:2], np.zeros(0)])


def test_a_grey_camera_stays_a_mean_and_a_fixed_package_may_lack_no_png():
    grey = {**grid("4.0.0", cells(1, 1)), "name": "Camera"}
    assert talk("4.0.0").read(message_of({"observations": [grey]})).teams[0].steps.observations.sensors[0].max() == 85
    with pytest.raises(SceneError, match="does not fit its 9 decoded"):
        talk("4.1.0").read(message_of({"observations": [compressed(8, 3, stacked_mapping(4, 2))]}))


def write_demo(path, observations, marks=(), steps=2):
    actions = {"num_continuous_actions": 1, "num_discrete_actions": 2, "discrete_branch_sizes": [2, 3]}
    brain = BrainParameters(brain_name=NAME, action_spec=actions, vector_action_descriptions_deprecated=marks)
    record = DemoRecord(agent_info={"observations": observations})
    parts = [each.SerializeToString() for each in (DemoHeader(number_steps=steps), brain, record, record)]
    header, *rest = (varint(len(part)) + part for part in parts)
    path.write_bytes(b"".join([header.ljust(HEADER_BYTES, b"\0"), *rest]))
    return read_demos(str(path))


def live_spec(package, observations):
    return talk(package).read(message_of({"observations": observations})).teams[0].spec


@pytest.mark.parametrize(
    ("recorded_by", "player"), [*((each, each) for each in PACKAGES), ("2.0.1", "4.0.0"), ("2.0.1", "4.1.0")]
)
def test_a_demonstration_is_corrected_too(tmp_path, recorded_by, player):
    sent, pictures = scene(recorded_by)
    demos = write_demo(tmp_path / "a.demo", [*sent, floats([0], [])])
    expert = expert_for(live_spec(player, [*scene(player)[0], floats([0], [])]), demos)
    assert_pictures(expert.observations.sensors, [*pictures, np.zeros(0)])


def test_our_own_recordings_are_corrected_only_if_they_hold_images_as_sent(tmp_path):
    sent, pictures = scene("4.0.0")
    spec, true = live_spec("4.0.0", sent[:2]), [raw("4.1.0", each) for each in pictures[:2]]
    for observations, marks in ((sent[:2], [ALIGNED]), (true, [ALIGNED, TRUE_IMAGES])):
        expert = expert_for(spec, write_demo(tmp_path / "a.demo", observations, marks))
        assert_pictures(expert.observations.sensors, pictures[:2])


def test_a_demonstration_that_unity_never_closed_is_read_to_its_end(tmp_path):
    assert write_demo(tmp_path / "a.demo", [floats([3])], steps=0)[0].data.size == 1
