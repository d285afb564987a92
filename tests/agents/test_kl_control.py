"""PPO's stop on KL, and its adaptive learning rate."""

import numpy as np
import pytest

from tests.agents.probes import Probe, make_agent
from tests.support.experience import HYBRID, irregular_experience, spec_of
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.learning.updaters.base import numbers_of
from unity_bridge.metrics import schema


def divergences(lag=0.0, actions=HYBRID, tag=schema.PPO.APPROX_KL, **changes):
    """At each gradient step of one update."""
    agent = make_agent("bridge_ppo", spec_of(actions=actions), **{"num_epoch": 100, "epsilon": 1.0, **changes})
    data = irregular_experience(agent)
    rollout = agent.prepare(data._replace(log_prob=data.log_prob + np.float32(lag)))
    batches = agent.batches(rollout, np.random.default_rng(0))
    return [numbers_of(agent.update(batch, 0))[tag] for batch in batches]


def test_an_update_ends_once_it_has_moved_the_policy_too_far():
    free, stopped = divergences(max_kl=0, learning_rate=3e-3), divergences(learning_rate=3e-3)
    assert (len(free), max(free) > 0.3) == (100, True)
    assert np.mean(stopped[-16:-8]) <= 0.05 < np.mean(stopped[-8:]) < 0.2


@pytest.mark.parametrize(("dimensions", "widest"), [(1, 1.2), (4, 1.2), (16, 1.2**2), (36, 1.2**3)])
def test_the_clip_range_widens_for_many_actions(dimensions, widest):
    def clipped(ratio):
        settings = {"epsilon": 0.2, "num_epoch": 1}
        return divergences(-np.log(ratio), ActionSpec(dimensions), schema.PPO.CLIP_FRACTION, **settings)[0]

    assert (clipped(0.99 * widest), clipped(1.01 * widest)) == (0, 1)


def test_the_lag_of_the_acting_policy_does_not_count():
    lagging = divergences(lag=0.5, learning_rate=1e-6)
    assert (len(lagging), min(lagging) > 0.05) == (100, True)


@pytest.mark.parametrize(("initial", "direction"), [(1e-5, 1), (1e-2, -1)])
def test_an_adaptive_rate_moves_once_per_update_toward_its_target(initial, direction):
    probe = Probe(lambda sign, age, actions: sign * actions.continuous[:, 0])
    settings = {"learning_rate": initial, "learning_rate_schedule": "adaptive", "num_epoch": 6, "target_kl": 1e-3}
    agent = make_agent("bridge_ppo", probe.spec, **settings)
    probe.teach(agent, rounds=1)
    assert agent.gauges(0)[schema.TRAIN_LR] == pytest.approx(initial * 1.5**direction)
    for _ in range(25):  # each at the start of a run, where the falling ceiling is far off
        probe.teach(agent, rounds=1)
    assert 1e-3 / 3 < agent.kl_control.divergence < 1e-3 * 3
    assert agent.gauges(0.999)[schema.TRAIN_LR] == pytest.approx(1e-5)

    resumed = make_agent("bridge_ppo", probe.spec, **settings)
    resumed.load_state_dict(agent.state_dict())
    assert resumed.gauges(0.5) == agent.gauges(0.5)
