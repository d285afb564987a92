"""One suite for every registered agent. It needs no ML-Agents; TEST_DEVICE=cuda runs it on a GPU."""

import functools
import io

import numpy as np
import pytest
import torch

from tests.agents.probes import (
    DEVICE,
    GAMMA,
    Probe,
    agent_with_auxiliaries,
    best_action,
    make_agent,
    value_of,
)
from tests.export.test_export import EMPTY, MEMORY, assert_allowed, assert_export_equals
from tests.support.experience import (
    BUFFER,
    CAMERA,
    GOAL,
    HYBRID,
    VECTOR,
    Actor,
    irregular_experience,
    random_observations,
    spec_of,
)
from unity_bridge.agents import OnPolicyAgent
from unity_bridge.agents.auxiliaries import AuxiliarySettings
from unity_bridge.agents.registry import agent_types
from unity_bridge.agents.rewards.gail import GAILSettings
from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import TERMINATED, TRUNCATED
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.metrics import schema, tags
from unity_bridge.networks.settings import MemorySettings

CONTINUOUS_ONLY = {"bridge_ddpg", "bridge_adhdp", "bridge_adp"}
VECTORS_ONLY = {"bridge_adp"}  # and no memory
every_agent = pytest.mark.parametrize("name", agent_types())
SIGNS = [-1, 1]


def exercised(name, *sensors, network=None, seed=0, **changes):
    """An agent after a few updates on random experience, and what it measured in them."""
    torch.manual_seed(seed)
    spec = spec_of(*sensors, actions=ActionSpec(2) if name in CONTINUOUS_ONLY else HYBRID)
    if hasattr(agent_types()[name].Settings, "steps_per_update"):
        changes = {"steps_per_update": 20, "batch_size": 16, **changes}
    if name == "bridge_adp":
        changes |= {"warmup_updates": 2}
    plan = AuxiliarySettings()
    if name == "bridge_gail":
        expert = irregular_experience(make_agent("bridge_ppo", spec))
        plan = AuxiliarySettings({"gail": GAILSettings(demo_path="")}, demos={"": expert})
    agent, auxiliaries = agent_with_auxiliaries(
        name, spec, plan, network={"normalize": True, **(network or {})}, **changes
    )
    updater, actor, measured = updater_for(agent, np.random.default_rng(seed), auxiliaries), Actor(agent), {}
    for chunk in range(3):
        for update in updater.learn(irregular_experience(agent, 30, chunk, actor), 0.1, measured.update):
            with torch.no_grad():
                measured.update(update.measure())
    return agent, {**measured, **agent.gauges(0.1), **updater.gauges(0.1)}


exercised_once = functools.cache(exercised)  # for the tests that change nothing


@every_agent
def test_empty_sensors_are_learned_beside_and_stay_among_the_models_inputs(name):
    agent, _ = exercised(name, EMPTY[0], VECTOR, *EMPTY[1:])
    assert all(int(optimizer.steps) and not optimizer.skipped for optimizer in agent.optimizers())
    assert_export_equals(agent.actor, DEVICE)


@every_agent
def test_a_constant_reward_is_its_value(name):
    probe = Probe(lambda sign, age, actions: 1.0, blind=True)
    assert value_of(probe.teach(make_agent(name, probe.spec)), probe.observations([0])) == pytest.approx(1, abs=0.05)


@every_agent
def test_a_reward_by_observation(name):
    probe = Probe(lambda sign, age, actions: sign)
    assert value_of(probe.teach(make_agent(name, probe.spec)), probe.observations(SIGNS)) == pytest.approx(
        SIGNS, abs=0.1
    )


@every_agent
def test_a_delayed_reward_is_discounted(name):
    probe = Probe(lambda sign, age, actions: float(age == 1), length=2)
    agent = probe.teach(make_agent(name, probe.spec), rounds=200)
    assert [value_of(agent, probe.observations([1], age)).item() for age in (0, 1)] == pytest.approx(
        [GAMMA, 1], abs=0.07
    )


@every_agent
def test_the_best_action_by_observation(name):
    """With a branch too, where the agent takes one, whose best choice of all is forbidden."""

    def pay(sign, age, actions):
        choice = actions.discrete[:, 0] if actions.discrete.size else (sign > 0)
        return 1 - np.abs(actions.continuous[:, 0] - sign / 2) - 0.5 * (choice != (sign > 0)) + 9 * (choice == 2)

    probe = Probe(pay) if name in CONTINUOUS_ONLY else Probe(pay, actions=ActionSpec(1, (3,)), forbidden=2)
    agent = probe.teach(make_agent(name, probe.spec), rounds=300)
    best = best_action(agent, probe.observations(SIGNS))
    assert best.continuous[:, 0] == pytest.approx([-0.5, 0.5], abs=0.12)
    assert best.discrete.ravel().tolist() == ([] if name in CONTINUOUS_ONLY else [0, 1])
    assert all(0.8 < value < 1.05 for value in value_of(agent, probe.observations(SIGNS)))


@every_agent
def test_a_time_out_is_not_an_ending(name):
    probe = Probe(
        lambda *_: 1.0, length=2, ending=lambda sign: np.where(sign > 0, TRUNCATED, TERMINATED), hides_age=True
    )
    ended, timed_out = value_of(probe.teach(make_agent(name, probe.spec), rounds=400), probe.observations(SIGNS))
    assert timed_out == pytest.approx(1 / (1 - GAMMA), abs=0.1)
    assert ended < 1.6


@pytest.mark.parametrize("name", [name for name in agent_types() if name not in VECTORS_ONLY])
def test_memory_carries_a_cue(name):
    probe = Probe(
        lambda sign, age, actions: (age == 1) * sign * actions.continuous[:, 0], length=2, sign_shows_once=True
    )
    rate = 5e-3 if issubclass(agent_types()[name], OnPolicyAgent) else 1e-2
    agent = probe.teach(make_agent(name, probe.spec, {"memory": MemorySettings(2, 16)}, learning_rate=rate), rounds=300)
    first = agent.actor.act(probe.observations(SIGNS, 0, agent.actor.state_size), DEVICE, "best")
    answers = best_action(agent, probe.observations(SIGNS, 1)._replace(memory=first.memory)).continuous[:, 0]
    assert (answers * SIGNS > 0.45).all()


@every_agent
def test_after_save_and_load_the_next_update_is_identical(name):
    agent, twin = exercised(name)[0], exercised(name, seed=1)[0]
    file = io.BytesIO()
    torch.save(agent.state_dict(), file)
    twin.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    data, before = irregular_experience(agent, 60), agent.optimizers()[0].flat.clone()
    data = data._replace(signal_rewards=np.tile(data.rewards, len(agent.gammas)))
    for each in (agent, twin):
        torch.manual_seed(5)
        list(updater_for(each, np.random.default_rng(5)).learn(data, 0.5, lambda measured: None))
    assert not torch.equal(agent.optimizers()[0].flat, before)
    torch.testing.assert_close(twin.state_dict(), agent.state_dict(), rtol=0, atol=0)


@every_agent
def test_the_same_seed_gives_the_same_weights_and_another_does_not(name):
    runs = (exercised_once(name), exercised(name), exercised(name, seed=2))
    first, again, other = (agent.optimizers()[0].flat for agent, _ in runs)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@every_agent
@pytest.mark.parametrize("sensors", [(VECTOR,), (CAMERA, BUFFER, VECTOR, GOAL)], ids=["plain", "everything"])
def test_it_trains_on_any_sensors_and_its_export_equals_its_actor(name, sensors):
    network = {"memory": MEMORY} if len(sensors) > 1 else None
    if name in VECTORS_ONLY:
        sensors, network = [sensor for sensor in sensors if sensor.kind == "vector"], None
    agent, _ = exercised(name, *sensors, network=network, learning_rate=1e-3)
    assert all(int(optimizer.steps) > 0 and not optimizer.skipped for optimizer in agent.optimizers())
    model, spec = assert_export_equals(agent.actor, DEVICE), agent.blueprint.spec
    observations = random_observations(spec, 100, np.random.default_rng(0), agent.actor.state_size)
    for actions in (model.act(spec, observations)[0], TorchPolicy(agent.actor, 0, DEVICE).act(observations).for_unity):
        assert_allowed(spec, observations, actions.discrete)
        assert np.abs(actions.continuous).max() <= 1


@every_agent
def test_acting_changes_nothing(name):
    agent, _ = exercised_once(name)
    before = {key: tensor.clone() for key, tensor in agent.state_dict().items()}
    irregular_experience(agent)
    torch.testing.assert_close(agent.state_dict(), before, rtol=0, atol=0)


@every_agent
def test_it_measures_all_of_its_tags(name):
    measured = dict(exercised_once(name)[1])
    for design in ("hdp", "dhp", "addhp") if name == "bridge_adp" else ():
        measured |= exercised(name, design=design)[1]
    own = getattr(schema, name.removeprefix("bridge_").removeprefix("ma").upper(), object)
    expected = {getattr(own, constant) for constant in dir(own) if constant.isupper()}
    expected -= {schema.PPO.LOSS_AUXILIARY, *schema.REWARD_PERCENTILES.values()}  # the Learner writes the percentiles
    assert expected | {
        schema.TRAIN_LR,
        schema.VALUE_MEAN,
        schema.VALUE_TD_ERROR_MEAN,
        schema.POLICY_ACTION_ABS_MEAN,
    } <= set(measured)
    assert {schema.LOSS_ACTOR, schema.LOSS_POLICY, schema.DQN.LOSS_Q} & set(measured)
    assert all(tags.base_tag(tag) and torch.as_tensor(value).isfinite() for tag, value in measured.items())
