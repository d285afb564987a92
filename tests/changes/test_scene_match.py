"""Which of today's values and actions stand in for an old model's."""

import numpy as np
import pytest

from tests.support.experience import spec_of
from tests.support.running import read_config
from unity_bridge.checkpoints.scene_match import GONE, SceneMatch
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.changes import Changes
from unity_bridge.experience.specs import ActionSpec, SensorSpec


def vector(size, stacks=1, name=None):
    name = name or f"VectorSensor_size{size}"
    return SensorSpec(f"StackingSensor_size{stacks}_{name}" if stacks > 1 else name, (size * stacks,))


def rays(count, tags, name="RayPerceptionSensor"):
    return vector(count * (tags + 2), name=name)


def changes_of(text):
    return read_config(f"behaviors:\n  Test:\n    trainer_type: bridge_ppo\n    changes: {text}").ours["Test"].changes


def matched(old, new, text=None, flags=None):
    old, new = (spec_of(each) if isinstance(each, SensorSpec) else each for each in (old, new))
    return SceneMatch(old, new, changes_of(text) if text else Changes(), flags or {})


@pytest.mark.parametrize(
    ("old", "new", "places"),
    [
        (vector(2), vector(3), [0, 1]),
        (vector(3), vector(2), [0, 1, GONE]),
        (vector(2, 2), vector(3, 2), [0, 1, 3, 4]),
        (vector(2), vector(2, 3), [4, 5]),  # The newest frame is the last.
        (vector(2, 3), vector(2, 2), [0, 1, 0, 1, 2, 3]),
        (vector(3, 2), vector(2, 3), [2, 3, GONE, 4, 5, GONE]),  # Both have six values.
        (SensorSpec("sensor 0", (4,)), vector(3, 2), [0, 1, 3, 4]),
        (rays(3, 1), rays(3, 2), [0, 2, 3, 4, 6, 7, 8, 10, 11]),
        (rays(3, 2), rays(5, 2), [*range(4), *range(12, 20)]),  # The outer rays keep their angles.
    ],
)
def test_values_keep_their_meaning(old, new, places):
    assert matched(old, new).sensors[0].places.tolist() == places


def test_a_ray_between_two_new_ones_is_their_blend():
    """With two rays a side and then three, the inner ones lie half way between the new first and second."""
    _, places, others, share = matched(rays(5, 2), rays(7, 2)).sensors[0]
    pairs = np.sort([places[::4] // 4, others[::4] // 4], axis=0).T.tolist()
    assert (pairs, share[::4].tolist()) == ([[0, 0], [1, 3], [2, 4], [5, 5], [6, 6]], [0, 0.5, 0.5, 0, 0])


def test_sensors_are_matched_by_name_and_the_message_says_so():
    match = matched(
        spec_of(rays(7, 3), vector(4), vector(2, name="Z")), spec_of(rays(3, 3, "A"), rays(7, 3), vector(6))
    )
    assert {old: each.sensor for old, each in match.sensors.items()} == {0: 1, 1: 2}
    assert match.added == ["2 of the 6 values of 'VectorSensor_size6' [6]", "sensor 'A' [15]"]
    assert match.dropped == ["sensor 'Z' [2]"]
    assert match.guesses == ["the values of 'VectorSensor_size6' [6] grew at the end"]


def test_a_renamed_sensor_is_a_guess_that_the_config_can_undo():
    old, new = spec_of(vector(2, name="A"), vector(3)), spec_of(vector(2, name="B"), vector(3))
    assert matched(old, new).guesses == ["'B' [2] was 'A' [2]"]
    assert not matched(old, new, "{sensors: {B: {was: A}}}").guesses
    assert list(matched(old, new, "{sensors: {B: {new: true}}}").sensors) == [1]


def test_old_observations_tell_more_rays_from_more_tags():
    """35 values have become 49. Those are two more tags on 7 rays, or two more rays with 5 tags."""
    for width, expected in ((5, "7 rays with 3 tags and has 7 rays with 5"), (7, "5 rays with 5 tags and has 7 rays")):
        flags = {0: np.arange(35) % width != width - 1}
        assert expected in matched(vector(35, name="Eyes"), vector(49, name="Eyes"), flags=flags).guesses[0]


@pytest.mark.parametrize(
    ("keys", "centres"),
    [("tags: 0", [0, 3, 4]), ("tags: 0, ray_spacing: true", [0, 1, 2]), ("tags: 0, alternating: false", [0, 2, 4])],
)
def test_the_config_says_where_the_rays_went(keys, centres):
    match = matched(rays(3, 0, "Eyes"), rays(5, 0, "Eyes"), f"{{sensors: {{Eyes: {{{keys}}}}}}}")
    assert (match.sensors[0].places[::2] // 2).tolist() == centres
    assert not match.guesses


def test_the_config_places_values_and_actions():
    old, new = spec_of(vector(3), actions=ActionSpec(2, (2, 3))), spec_of(vector(3), actions=ActionSpec(3, (4, 2, 4)))
    text = (
        "{sensors: {VectorSensor_size3: {added: 0, removed: [1]}}, continuous: {added: [1]}, branches: {added: [0]}, "
        "choices: {2: {added: [1]}}}"
    )
    match = matched(old, new, text)
    assert match.sensors[0].places.tolist() == [1, GONE, 2]
    assert (match.continuous.tolist(), match.choices.tolist()) == ([0, 2], [4, 5, 6, 8, 9])
    assert not match.guesses


def test_a_branchs_size_shows_that_it_was_put_first():
    match = matched(spec_of(actions=ActionSpec(0, (3, 4))), spec_of(actions=ActionSpec(0, (2, 3, 4))))
    assert match.branches.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{sensors: {VectorSensor_size3: {added: [0, 1]}}}", "there were 2 values .* and there are 3"),
        ("{sensors: {VectorSensor_size3: {added: [3]}}}", "Places count from 0"),
        ("{sensors: {VectorSensor_size3: {added: [-1]}}}", "Places count from 0"),
        ("{sensors: {VectorSensor_size2: {added: [0]}}}", "the scene has no sensor .* 'VectorSensor_size3'"),
        ("{sensors: {VectorSensor_size3: {was: Eyes}}}", "the old model has no sensor 'Eyes'"),
        ("{sensors: {VectorSensor_size3: {tags: 4}}}", "no odd number of rays"),
        ("{choices: {jump: {added: [0]}}}", "not the number of a branch"),
    ],
)
def test_a_config_that_contradicts_the_sizes_is_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        matched(vector(2), vector(3), text)
