"""ADHDP and the ADP designs on a plant whose answer is known."""

import numpy as np
import pytest
import torch

from tests.agents.probes import DEVICE, Probe, best_action, make_agent
from tests.support.experience import BUFFER, CAMERA, Actor, irregular_experience, spec_of, steps_of
from unity_bridge.agents.utility import UtilitySettings
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, TRUNCATED, Observations
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.metrics import schema
from unity_bridge.networks.settings import MemorySettings

# x' = x + u with the cost x^2 + u^2, at the probes' gamma of 0.5. Riccati's equation gives P = sqrt(2), K = P - 1.
P, K = 2**0.5, 2**0.5 - 1
SPEC = spec_of(SensorSpec("x", (1,)), actions=ActionSpec(1))
DESIGNS = ["hdp", "dhp", "gdhp", "addhp", "adgdhp"]
STATES = np.array([-0.8, -0.4, 0.4, 0.8], np.float32)


def observations_of(x):
    return Observations(
        (x.astype(np.float32)[:, None],), np.zeros((len(x), 0), bool), np.zeros((len(x), 0), np.float32)
    )


def regulated(name, pays=True, rounds=120, **changes):
    agent, random = make_agent(name, SPEC, {"num_layers": 2}, steps_per_update=12, **changes), np.random.default_rng(0)
    actor, updater, agents = Actor(agent), updater_for(agent, random), np.arange(64)
    for done in range(rounds):
        x = random.uniform(-1, 1, len(agents))
        u = actor.answer(steps_of(agents, 0 * agents + CONTINUES, 0 * x, observations_of(x))).continuous[:, 0]
        actor.answer(steps_of(agents, 0 * agents + TRUNCATED, -(x**2 + u**2) * pays, observations_of(x + u)))
        list(updater.learn(actor.assembler.take(), done / rounds, lambda measured: None))
    return agent


def gain_of(agent):
    return -np.polyfit(STATES, best_action(agent, observations_of(STATES)).continuous[:, 0], 1)[0]


@pytest.mark.parametrize("design", DESIGNS)
def test_each_design_finds_riccatis_gain_and_costate(design):
    agent = regulated("bridge_adp", design=design, derivative_weight=1)
    assert gain_of(agent) == pytest.approx(K, rel=0.1)
    x = torch.tensor(STATES[:, None], device=DEVICE)
    with torch.no_grad():
        scaled = agent.critic(torch.cat([x, agent.policy(x)], 1) if design.startswith("ad") else x)
    value, slope = (each * agent.value_scale.unit for each in scaled)
    assert slope[:, 0].cpu().numpy() == pytest.approx(2 * P * STATES, abs=0.25)
    assert value.cpu().numpy() == pytest.approx(0 if design in ("dhp", "addhp") else P * STATES**2, abs=0.1)


def test_adhdp_finds_riccatis_gain():
    assert gain_of(regulated("bridge_adhdp")) == pytest.approx(K, rel=0.1)


@pytest.mark.parametrize("name", ["bridge_adp", "bridge_adhdp"])
def test_a_utility_is_all_the_cost_that_is_needed(name):
    agent = regulated(name, pays=False, utility=UtilitySettings([1], [1], setpoint=[0.2]))
    wanted = -K * (STATES - 0.2)
    assert best_action(agent, observations_of(STATES)).continuous[:, 0] == pytest.approx(wanted, abs=0.06)


def test_the_chance_of_an_ending_reaches_the_actor():
    """Every step pays 1, and a positive action makes an ending likelier."""

    def lean(design):
        agent, random = make_agent("bridge_adp", SPEC, design=design, steps_per_update=16), np.random.default_rng(0)
        actor, updater, agents = Actor(agent), updater_for(agent, random), np.arange(64)
        for done in range(120):
            u = actor.answer(steps_of(agents, 0 * agents, 0 * agents, observations_of(np.ones(64)))).continuous[:, 0]
            ending = np.where(random.random(64) < 0.5 + u / 2, 1, TRUNCATED)
            actor.answer(steps_of(agents, ending, 1 + 0 * agents, observations_of(np.ones(64))))
            list(updater.learn(actor.assembler.take(), done / 120, lambda measured: None))
        return best_action(agent, observations_of(np.ones(1))).continuous.item()

    assert lean("hdp") < -0.7
    assert lean("adgdhp") < -0.7


def test_one_network_stands_still_in_each_phase():
    agent = make_agent(
        "bridge_adhdp", spec_of(actions=ActionSpec(1)), batch_size=8, steps_per_update=1, warmup_updates=5
    )
    phases, episodes, data = "", [], irregular_experience(agent)
    before = [optimizer.flat.clone() for optimizer in agent.optimizers()]
    for update in updater_for(agent, np.random.default_rng(0)).learn(data, 0, lambda measured: None):
        now, measured = [optimizer.flat.clone() for optimizer in agent.optimizers()], update.measure()
        moved = [not torch.equal(*pair) for pair in zip(before, now, strict=True)]
        assert moved == [measured[schema.ADHDP.DO_ACTOR], measured[schema.ADHDP.DO_CRITIC]]
        phases, before = phases + "CA"[moved[0]], now
        episodes.append(agent.gauges(0)[schema.ADP.DHP_PHASE_EPISODE])
    assert phases.startswith("CCCCCACCCACCCA")
    assert episodes[3:5] == [np.count_nonzero(data.ending), 0]


@pytest.mark.parametrize(
    ("spec", "changes", "reason"),
    [
        (spec_of(CAMERA, actions=ActionSpec(1)), {}, "needs vector sensors, and 'camera'"),
        (spec_of(BUFFER, actions=ActionSpec(1)), {}, "needs vector sensors, and 'buffer'"),
        (spec_of(), {}, "a discrete choice does not have"),
        (SPEC, {"network": {"memory": MemorySettings()}}, "no use for memory"),
        (Probe(None).spec, {"utility": UtilitySettings([1])}, "1 state_weights, but behaviour 'Test' needs 2"),
    ],
)
def test_what_adp_cannot_do_is_refused_with_the_reason(spec, changes, reason):
    with pytest.raises(BridgeError, match=reason):
        make_agent("bridge_adp", spec, **changes)
