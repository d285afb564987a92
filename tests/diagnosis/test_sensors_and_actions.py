"""The checks on raw experience stay quiet on the healthy scenes that most resemble mistakes."""

import numpy as np
import pytest

from tests.support.experience import spec_of
from unity_bridge.diagnosis.diagnoser import check_scene
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.experience.transitions import Groups, Transitions

EPISODES, LENGTH = 120, 50
ROWS = EPISODES * LENGTH
RANDOM = np.random.default_rng(0)
PUSH = RANDOM.uniform(-1, 1, (EPISODES, LENGTH, 1)).astype(np.float32)
NOISE = RANDOM.normal(size=(EPISODES, LENGTH + 1, 4)).astype(np.float32)


def summed(changes):
    return np.concatenate([np.zeros_like(changes[:, :1]), changes.cumsum(axis=1)], axis=1) / 10


def signs_of(*sensors, action=PUSH, setup=None):
    """Each sensor is a spec, and what it sends: [episodes, decisions and one, ...]."""
    spec = spec_of(*(each for each, _ in sensors), actions=ActionSpec(1))
    count, (episode_id, step) = EPISODES * (LENGTH + 1), np.divmod(np.arange(ROWS), LENGTH)
    sent = tuple(np.broadcast_to(x, (EPISODES, LENGTH + 1, *s.shape)).reshape(count, *s.shape) for s, x in sensors)
    index, zeros = episode_id * (LENGTH + 1) + step, np.zeros(ROWS, np.int64)
    reward = (step == LENGTH - 1) * episode_id.astype(np.float32)
    data = Transitions(
        *(episode_id, step, Observations(sent, np.ones((count, 0), bool), np.zeros((count, 0))), index, index + 1),
        *(Actions(action.reshape(ROWS, 1), np.zeros((ROWS, 0), int)), zeros, reward, reward),
        *(2 * (step == LENGTH - 1), zeros, zeros, Groups.none(ROWS)),
    )
    evidence = Evidence(spec, lambda actions: actions, ROWS, acts_at_random=True)
    assert evidence.add(data)
    return {(each.code, each.level) for each in check_scene(evidence, setup or Setup(10**6), is_fresh=True)}


POSITION = (SensorSpec("position", (1,)), summed(PUSH))
HEADING = RANDOM.uniform(-np.pi, np.pi, (EPISODES, 1, 1)).astype(np.float32)
AHEAD = np.concatenate([np.cos(HEADING), np.sin(HEADING)], axis=2)


@pytest.mark.parametrize(
    "sensors",
    [
        [(SensorSpec("world", (2,)), summed(PUSH * AHEAD)), (SensorSpec("heading", (2,), goal=True), AHEAD)],
        [(SensorSpec("late", (1,)), summed(np.roll(PUSH, 3, axis=1)))],
        [(SensorSpec("faint", (1,)), summed(PUSH + 4 * NOISE[:, 1:, :1]))],
        [(SensorSpec("wide", (500,)), np.pad(summed(PUSH), ((0, 0), (0, 0), (333, 166))))],
    ],
    ids=["averages out", "is delayed", "is faint", "is in one of many values"],
)
def test_an_effect_is_found_even_if_it(sensors):
    assert signs_of(*sensors) == set()


def test_an_action_that_only_follows_the_observation_has_no_effect():
    wind = (SensorSpec("wind", (4,)), NOISE)
    assert signs_of(wind, action=0.3 * (PUSH + NOISE[:, :-1, :1])) == {("ignored-actions", "warning")}
    assert signs_of(wind, setup=Setup(10**6, has_memory=True)) == {("ignored-actions", "note")}


@pytest.mark.parametrize(
    ("sensor", "values", "expected"),
    [
        (SensorSpec("RayPerceptionSensor", (4,)), 1.0, ("frozen-sensor", "warning")),
        (SensorSpec("flags", (2,)), 0.0, ("frozen-sensor", "note")),
        (SensorSpec("level array", (4,)), NOISE[:, :1], ("frozen-sensor", "note")),
        (SensorSpec("goal", (4,), goal=True), 1.0, None),
        (SensorSpec("bullets", (3, 4), "entities"), 0.0, ("frozen-sensor", "note")),
        (SensorSpec("camera", (3, 4, 4), "image"), np.uint8(205), ("blank-camera", "warning")),
        (SensorSpec("speeds", (4,)), 6 * NOISE, ("large-observations", "note")),
        (SensorSpec("others", (1, 4), "entities"), 99 * NOISE[:, :, None], ("large-observations", "warning")),
        (
            SensorSpec("StackingSensor_size2_RayPerceptionSensor", (4,)),
            np.where(np.arange(LENGTH + 1)[:, None] == 0, [0.0, 0, 1, 1], 1),
            ("frozen-sensor", "warning"),
        ),
    ],
)
def test_a_sensor_beside_one_that_works(sensor, values, expected):
    assert signs_of((sensor, values), POSITION) == ({expected} if expected else set())


def test_an_action_that_is_stuck_at_its_bound():
    assert ("stuck-action", "note") in signs_of((SensorSpec("wind", (4,)), NOISE), action=np.ones_like(PUSH))
