"""Learned rewards and cloning, around on-policy and off-policy agents."""

import numpy as np
import pytest
import torch

from tests.agents.probes import GAMMA, Probe, agent_with_auxiliaries, best_action, make_agent, timing_out, value_of
from tests.export.test_export import MEMORY
from tests.support.experience import BUFFER, CAMERA, VECTOR, Actor, irregular_experience, spec_of
from unity_bridge.agents.auxiliaries import AuxiliarySettings
from unity_bridge.agents.cloning import CloningSettings
from unity_bridge.agents.rewards.curiosity import CuriositySettings
from unity_bridge.agents.rewards.gail import GAILSettings
from unity_bridge.agents.rewards.rnd import RNDSettings
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.step_batch import step_batch_of
from unity_bridge.experience.steps import Actions
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.metrics import schema, tags
from unity_bridge.networks.settings import NetworkSettings

SMALL = {"network_settings": NetworkSettings(hidden_units=16, num_layers=1), "learning_rate": 1e-2}
SIGNS = [-1, 1]
HYBRID_PROBE = Probe(lambda sign, age, actions: -sign * actions.continuous[:, 0], actions=ActionSpec(1, (2,)))


def played(probe, agent=None):
    actor = Actor(agent or make_agent("bridge_ppo", probe.spec))
    list(probe.play(actor, np.random.default_rng(1)))
    return actor.assembler.take()


def expert_of(probe):
    """It follows the sign, which is the opposite of what the scene pays for."""
    data = played(probe)
    sign = data.observations.sensors[0][data.obs_index, :1]
    return data._replace(action=Actions(sign / 2, (sign > 0).astype(np.int64)[:, : len(probe.actions.branches)]))


def assert_acts_as_the_expert(agent, probe):
    best = best_action(agent, probe.observations(SIGNS))
    assert best.continuous[:, 0] == pytest.approx([-0.5, 0.5], abs=0.2)
    assert best.discrete.ravel().tolist() == [0, 1][: 2 * len(probe.actions.branches)]


@pytest.mark.parametrize(
    ("name", "changes", "rounds"),
    [
        ("bridge_gail", {}, 200),
        ("bridge_a2c", {"use_vail": True}, 200),
        ("bridge_sac", {"reward_form": "positive"}, 200),
        ("bridge_sac", {}, 600),  # With the default reward, it overshoots the expert's action at first.
    ],
)
def test_gail_follows_the_expert_and_not_the_scene(name, changes, rounds):
    settings = GAILSettings(demo_path="", use_actions=True, gamma=GAMMA, **SMALL, **changes)
    plan = AuxiliarySettings({"gail": settings}, demos={"": expert_of(HYBRID_PROBE)})
    changes = {"reward_signal_steps_per_update": 32, "init_entcoef": 0.1} if name == "bridge_sac" else {}
    agent, auxiliaries = agent_with_auxiliaries(name, HYBRID_PROBE.spec, plan, scene=False, **changes)
    assert_acts_as_the_expert(HYBRID_PROBE.teach(agent, rounds, auxiliaries), HYBRID_PROBE)


def test_gails_reward_forms_have_the_signs_that_they_name():
    data, rewards = played(HYBRID_PROBE), {}
    for form in ("positive", "neutral", "negative"):
        torch.manual_seed(0)
        plan = AuxiliarySettings(
            {"gail": GAILSettings(demo_path="", reward_form=form, use_actions=True)}, demos={"": data}
        )
        gail = agent_with_auxiliaries("bridge_gail", HYBRID_PROBE.spec, plan)[1].rewards["gail"]
        rewards[form] = gail.reward(gail.to_tensors(step_batch_of(data, np.arange(data.size))))
    assert rewards["positive"].min() > 0 > rewards["negative"].max()
    torch.testing.assert_close(rewards["neutral"], rewards["positive"] + rewards["negative"])


@pytest.mark.parametrize("name", ["bridge_ppo", "bridge_dqn", "bridge_ddpg", "bridge_sac"])
def test_cloning_copies_actions_in_unitys_range(name):
    probe = Probe(lambda sign, age, actions: 0, actions=ActionSpec(1, () if name == "bridge_ddpg" else (2,)))
    plan = AuxiliarySettings(cloning=CloningSettings("", num_epoch=50), demos={"": expert_of(probe)})
    agent, auxiliaries = agent_with_auxiliaries(name, probe.spec, plan)
    assert_acts_as_the_expert(probe.teach(agent, 34, auxiliaries), probe)
    assert auxiliaries.cloning.optimizer.flat.data_ptr() == agent.optimizers()[0].flat.data_ptr()


def test_cloning_ends_after_its_steps():
    plan = AuxiliarySettings(cloning=CloningSettings("", steps=1000), demos={"": expert_of(HYBRID_PROBE)})
    agent, auxiliaries = agent_with_auxiliaries("bridge_ppo", HYBRID_PROBE.spec, plan)
    rounds = [list(auxiliaries.cloning.round(agent, step / 500_000, np.random.default_rng(0))) for step in (999, 1000)]
    assert [len(each) for each in rounds] == [1, 0]


@pytest.mark.parametrize(("name", "settings"), [("rnd", RNDSettings), ("curiosity", CuriositySettings)])
def test_what_is_familiar_pays_less_than_what_is_new(name, settings):
    probe = Probe(lambda sign, age, actions: 0)
    agent, auxiliaries = agent_with_auxiliaries("bridge_ppo", probe.spec, AuxiliarySettings({name: settings(**SMALL)}))
    data, reward = played(probe, probe.teach(agent, 100, auxiliaries)), auxiliaries.rewards[name]
    familiar = step_batch_of(data, np.arange(data.size))
    new = familiar._replace(later=(familiar.later[0] - 3,))
    assert reward.reward(reward.to_tensors(new)).min() > 20 * reward.reward(reward.to_tensors(familiar)).mean()


@pytest.mark.parametrize(("name", "changes"), [("bridge_ppo", {}), ("bridge_dqn", {}), ("bridge_sac", {"n_step": 2})])
def test_each_signal_has_its_own_strength_and_gamma(name, changes):
    """The scene pays 1 at gamma 0.5, and a learned reward is held at 1, with gamma 0.75 and strength 0.5."""
    probe, plan = timing_out(), AuxiliarySettings({"rnd": RNDSettings(gamma=0.75, strength=0.5, **SMALL)})
    agent, auxiliaries = agent_with_auxiliaries(name, probe.spec, plan, **changes)
    rnd = auxiliaries.rewards["rnd"]
    rnd.reward = lambda seen: 1 + 0 * rnd.guess.bias.sum() + 0 * seen.terminated
    probe.teach(agent, 300, auxiliaries)
    if name == "bridge_ppo":
        features = agent.critic.body(agent.actor.observe(probe.observations([0]), agent.device))
        assert agent.critic.values(features)[0].tolist() == pytest.approx([2, 4], abs=0.15)
    else:
        assert value_of(agent, probe.observations([0])) == pytest.approx(2 + 0.5 * 4, abs=0.2)


@pytest.mark.parametrize("name", ["bridge_ppo", "bridge_vpg", "bridge_dsac", "bridge_mappo"])
def test_all_auxiliaries_at_once_on_any_sensors_write_their_tags(name):
    spec = spec_of(CAMERA, BUFFER, VECTOR)
    rewards = {
        "gail": GAILSettings(demo_path="", use_vail=True, use_actions=True, gamma=0.9, **SMALL),
        "curiosity": CuriositySettings(**SMALL),
        "rnd": RNDSettings(**SMALL),
    }
    expert = irregular_experience(make_agent("bridge_ppo", spec)).in_episode_order()
    changes = {"steps_per_update": 40, "batch_size": 16} if name == "bridge_dsac" else {}
    plan = AuxiliarySettings(rewards, CloningSettings(""), {"": expert})
    agent, auxiliaries = agent_with_auxiliaries(name, spec, plan, network={"memory": MEMORY}, **changes)
    measured = {}
    list(
        updater_for(agent, np.random.default_rng(0), auxiliaries).learn(
            irregular_experience(agent, 50), 0, measured.update
        )
    )
    families = (schema.ROLLOUT_SIGNAL_REWARD, schema.VALUE_SIGNAL_MEAN)
    assert {tags.member(family, signal) for family in families for signal in rewards} < set(measured)
    assert {schema.LOSS_CLONING, schema.LOSS_RND, schema.LOSS_CURIOSITY_INVERSE, schema.LOSS_VAIL_KL} < set(measured)
    assert all(tags.base_tag(tag) and np.isfinite(float(value)) for tag, value in measured.items())
