"""After a reset by the trainer, an episode begins as every other does: with blank frames behind its first."""

import numpy as np

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import ZeroPolicy
from unity_bridge.envs.source import open_pool
from unity_bridge.experience import transitions
from unity_bridge.wire.ports import any_free_port

FRAMES = 9


def assert_blank_frames_fit_the_steps(collector):
    batches = []
    while sum(each.size for each in batches) < 300:
        batches += collector.collect({}).transitions.values()
    data = transitions.join(batches)
    assert (data.step == 0).sum() >= 12 and data.step.max() >= FRAMES
    for sensor in data.observations.sensors:
        is_blank = ~sensor[data.obs_index].reshape(data.size, FRAMES, -1).any(axis=2)
        np.testing.assert_array_equal(is_blank, np.arange(FRAMES) < FRAMES - 1 - data.step[:, None])


def test_frames_from_before_a_reset_are_cleared_and_no_others():
    with open_pool("mock:3DBallHard", seed=0, base_port=any_free_port()) as pool:
        for _ in range(2):  # the second takes over players that the first has reset
            collector = Collector(pool, lambda spec, team: ZeroPolicy(spec))
            assert_blank_frames_fit_the_steps(collector)
            collector.set_parameters(b"", reset=True)
            assert_blank_frames_fit_the_steps(collector)
            collector.hand_back()
