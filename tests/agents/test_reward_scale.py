"""No agent's learning depends on the size of the rewards."""

import numpy as np
import pytest
import torch

from tests.agents.probes import DEVICE, Probe, best_action, make_agent, value_of
from tests.agents.test_every_agent import SIGNS, every_agent
from unity_bridge.agents.base import Signal
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import TRUNCATED
from unity_bridge.learning.updaters.base import numbers_of
from unity_bridge.metrics import schema


@every_agent
def test_scaled_rewards_give_the_same_policy_and_scaled_values(name):
    def taught(scale):
        """Powers of two scale without rounding. A temperature is in the rewards' units, so it is scaled with them."""
        torch.manual_seed(0)
        probe = Probe(lambda sign, age, a: scale * (sign - np.abs(a.continuous[:, 0] - sign / 2)), length=2)
        changes = {"init_entcoef": 0.1 * scale} if name.endswith("sac") else {}
        changes |= {"warmup_updates": 10} if name == "bridge_adp" else {}
        agent = probe.teach(make_agent(name, probe.spec, **changes), rounds=24)
        with torch.no_grad():
            return agent.actor.body(agent.actor.observe(probe.observations(SIGNS), DEVICE)), value_of(
                agent, probe.observations(SIGNS)
            ) / scale

    features, values = taught(1)
    assert np.abs(values).min() > 0.01
    for scale in (2**-7, 2**7):
        other_features, other_values = taught(scale)
        torch.testing.assert_close(other_features, features, rtol=0, atol=2e-3)
        assert other_values == pytest.approx(values, rel=0.01)


@pytest.mark.parametrize("name", ["sac", "dsac", "masac", "ddpg", "dqn", "adhdp", "adp"])
def test_a_critic_reaches_large_values_and_reports_them_as_they_are(name):
    probe = Probe(lambda sign, age, actions: 1000.0 * sign)
    agent = make_agent(f"bridge_{name}", probe.spec)
    measured, update = {}, agent.update
    agent.update = lambda *arguments: (step := update(*arguments), measured.update(numbers_of(step)))[0]
    assert value_of(probe.teach(agent), probe.observations(SIGNS)) == pytest.approx([-1000, 1000], rel=0.1)
    assert measured[schema.VALUE_TD_TARGET] == pytest.approx(measured[schema.VALUE_MEAN], abs=100)
    assert 0.1 < measured[schema.VALUE_TD_ERROR_MAX] - measured[schema.VALUE_TD_ERROR_MIN] < 400


@pytest.mark.parametrize("name", ["sac", "ddpg", "dqn", "adhdp", "adp"])
def test_a_new_unit_leaves_the_values_as_they_were(name):
    probe = Probe(lambda sign, age, actions: sign)
    agent = probe.teach(make_agent(f"bridge_{name}", probe.spec), rounds=30)
    before, unit = value_of(agent, probe.observations(SIGNS)), agent.value_scale.unit.item()
    for _ in range(8):
        agent.value_scale.follow(torch.tensor([-500.0, 900], device=DEVICE), torch.zeros(2, device=DEVICE))
    assert agent.value_scale.unit > 50 * unit
    assert value_of(agent, probe.observations(SIGNS)) == pytest.approx(before, rel=1e-4)


@pytest.mark.parametrize("name", ["ppo", "sac", "dqn"])
def test_a_long_time_with_no_reward_does_no_harm(name):
    agent = make_agent(f"bridge_{name}", Probe(None).spec, signals=(Signal("extrinsic", 1.0, 1.0),))
    Probe(lambda sign, age, actions: 0.0, length=2, ending=TRUNCATED).teach(agent, rounds=100)
    probe = Probe(lambda sign, age, actions: 0.01 * sign * actions.continuous[:, 0])
    probe.teach(agent, rounds=200)
    assert (best_action(agent, probe.observations(SIGNS)).continuous[:, 0] * SIGNS > 0.4).all()


def temperatures(pay, rounds, actions=None, **changes):
    probe = Probe(pay, blind=True, actions=actions or ActionSpec(1, (2,)))
    agent = probe.teach(make_agent("bridge_sac", probe.spec, steps_per_update=16, **changes), rounds=rounds)
    return next(agent.temperature.parameters()).exp().tolist()


def test_where_all_actions_are_as_good_the_temperature_stops_at_a_share_of_the_reward():
    settings = {"init_entcoef": 0.5, "learning_rate": 0.03, "learning_rate_schedule": "constant"}
    assert temperatures(lambda *_: 4.0, 80, **settings) == pytest.approx([0.05 * 4 / 2] * 2, rel=0.01)
    assert max(temperatures(lambda *_: 4.0, 80, entcoef_floor=0, **settings)) < 0.01


def test_the_temperature_begins_at_init_entcoef_and_soon_reaches_the_rewards_range():
    settings = {"init_entcoef": 1.0, "learning_rate": 1e-4, "actions": ActionSpec(1)}
    assert temperatures(lambda *_: 3.0, 80, **settings) == pytest.approx([1], abs=0.04)
    assert temperatures(lambda *_: 0.0, 80, **settings) == pytest.approx([1], abs=0.04)
    assert temperatures(lambda *_: 0.01, 2, **settings) == pytest.approx([1], abs=0.1)
    assert temperatures(lambda *_: 0.01, 80, **settings) == pytest.approx([0.02], rel=0.05)
    assert temperatures(lambda *_: 1000.0, 80, **settings) == pytest.approx([50], rel=0.05)
