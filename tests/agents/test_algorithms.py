"""What sets each algorithm apart."""

import dataclasses

import numpy as np
import pytest
import torch

from tests.agents.probes import AGENTS, DEVICE, GAMMA, Probe, best_action, make_agent, value_of
from tests.export.test_export import MEMORY
from tests.support.experience import Actor, irregular_experience, random_observations, spec_of, steps_of
from unity_bridge.agents.dqn import DQNSettings
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.replay import ReplayBuffer
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import TERMINATED
from unity_bridge.experience.tables import take
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.metrics import schema


def targets_of(agent, rollout):
    return (rollout.targets.value * agent.critic.scale.deviation + agent.critic.scale.mean)[:, 0].cpu().numpy()


@pytest.mark.parametrize(("name", "lambd"), [("bridge_ppo", 0.95), ("bridge_a2c", 1), ("bridge_vpg", 1)])
def test_returns_equal_a_loop_over_each_agent(name, lambd):
    agent, horizon = make_agent(name, spec_of(), time_horizon=4), 10**9 if name == "bridge_vpg" else 4
    data = irregular_experience(agent, 80)
    agent.critic.rescale(np.float32([[-3], [5]]))  # until it has a scale, its values are 0
    values, expected = value_of(agent, data.observations), []
    for episode_id in np.unique(data.episode_id):
        advantage, targets = 0.0, []
        for row in np.flatnonzero(data.episode_id == episode_id)[::-1]:
            later = 0 if data.ending[row] == TERMINATED else values[data.next_obs_index[row]]
            carried = advantage if (data.step[row] + 1) % horizon else 0
            advantage = data.reward[row] + GAMMA * later - values[data.obs_index[row]] + GAMMA * lambd * carried
            targets.insert(0, advantage + values[data.obs_index[row]])
        expected += targets
    np.testing.assert_allclose(targets_of(agent, agent.prepare(data)), expected, atol=1e-5)


def test_vpg_uses_the_reward_to_go_past_any_time_horizon():
    probe = Probe(lambda sign, age, actions: 1.0, length=3)
    agent = make_agent("bridge_vpg", probe.spec, time_horizon=1, buffer_size=3 * AGENTS)
    updater, actor, steps, measured = updater_for(agent, np.random.default_rng(0)), Actor(agent), [], {}
    for _ in probe.play(actor, np.random.default_rng(0)):
        steps.append(len(list(updater.learn(actor.assembler.take(), 0, measured.update))))
    assert steps == [0, 0, 1]
    assert measured[schema.VALUE_TD_TARGET] == pytest.approx(np.mean([1.75, 1.5, 1]))


def test_vpg_learns_from_long_episodes_as_often_as_from_short_ones():
    probe, random, first_signs = Probe(None), np.random.default_rng(0), []
    agent = make_agent("bridge_vpg", probe.spec, buffer_size=400)
    updater, actor, prepare = updater_for(agent, random), Actor(agent), agent.prepare
    agent.prepare = lambda data: (
        first_signs.extend(data.observations.sensors[0][data.obs_index[data.step == 0], 0]),
        prepare(data),
    )[1]
    sign, age = random.choice([-1, 1], AGENTS), np.zeros(AGENTS)
    for _ in range(300):
        ends = age == np.where(sign > 0, 50, 5)
        actor.answer(steps_of(range(AGENTS), ends * TERMINATED, np.ones(AGENTS), probe.observations(sign)))
        sign, age = np.where(ends, random.choice([-1, 1], AGENTS), sign), np.where(ends, 0, age + 1)
        if (data := actor.assembler.take()) is not None:
            list(updater.learn(data, 0, lambda measured: None))
    assert np.mean(np.array(first_signs) > 0) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("shared_critic", [False, True])
@pytest.mark.parametrize(("memory", "skip"), [(None, False), (MEMORY, False), (MEMORY, True)])
def test_ppos_first_ratio_is_1_and_its_critic_sees_what_it_saw(memory, skip, shared_critic):
    network = {"memory": memory, "normalize": True, "memory_skip": skip, "layer_norm": skip}
    agent = make_agent("bridge_ppo", spec_of(), network, shared_critic=shared_critic, learning_rate=1e-30)
    agent.optimizer.flat.add_(0.3 * torch.randn_like(agent.optimizer.flat))
    agent.critic.rescale(np.float32([[-1], [1]]))
    actor = Actor(agent)
    for seed in (0, 1):  # the second rollout begins in the middle of episodes
        rollout = agent.prepare(irregular_experience(agent, 60, seed, actor))
        for batch in rollout.minibatches(32, np.random.default_rng(0)):
            policy, _ = agent.evaluate(batch)
            torch.testing.assert_close(policy.log_prob(batch.targets.action), batch.targets.log_prob, atol=1e-3, rtol=0)
        errors = rollout.measurements
        with torch.no_grad():
            whole = rollout.whole()
            features = (agent.critic.body or agent.actor.body)(whole.observed._replace(memory=whole.critic_memory))
        assert agent.critic.values(features).mean().item() == pytest.approx(errors[schema.VALUE_MEAN], abs=1e-4)


def test_ppo_starts_at_stocks_entropy_and_follows_its_schedules():
    agent = make_agent("bridge_ppo", spec_of(actions=ActionSpec(3)), epsilon=0.3, beta=0.01, beta_schedule="constant")
    measured = agent.update(agent.prepare(irregular_experience(agent)).whole(), 0.5).measure()
    assert measured[schema.POLICY_ENTROPY].item() == pytest.approx(1.419, abs=0.011)
    assert (measured[schema.TRAIN_CLIP_RANGE], agent.gauges(0.5)[schema.A2C.ENTROPY_BETA]) == pytest.approx((0.2, 0.01))


def test_dqn_chooses_the_next_action_itself_and_lets_the_target_value_it():
    agent = make_agent("bridge_dqn", spec_of(actions=ActionSpec(0, (3,))), dueling=False)
    for network, scores in ((agent.actor, [1.0, 2.0, 9.0]), (agent.target.network, [70.0, 30.0, 50.0])):
        network.head.scores.weight.data.zero_()
        network.head.scores.bias.data.copy_(torch.tensor(scores))
    replay = ReplayBuffer(agent.blueprint.spec, 500)
    replay.add(irregular_experience(agent))
    sample = replay.sample(64, np.random.default_rng(0), GAMMA)
    allowed = sample.observations.mask[sample.later]
    q_value = np.where(allowed[:, 2], 50, np.where(allowed[:, 1], 30, 70))
    agent.value_scale.has_values.fill_(True)  # so that those scores keep their worth when the unit is set
    measured = agent.update(agent.prepare(sample), 0).measure()
    assert measured[schema.DQN.Q_TARGET_SA_MEAN].item() == pytest.approx(
        (sample.reward + sample.discount * q_value).mean(), rel=1e-5
    )


def test_dqn_explores_less_and_less_on_its_grid_and_exports_no_chance():
    probe = Probe(lambda sign, age, actions: actions.continuous[:, 0])
    agent, observations = (
        make_agent("bridge_dqn", probe.spec, action_bins=3, exploration_final_eps=0.3),
        probe.observations([1] * 3000),
    )
    assert set(agent.actor.act(observations, DEVICE).for_unity.continuous.ravel()) == {-1, 0, 1}
    probe.teach(agent, rounds=40)
    assert (agent.actor.act(observations, DEVICE).for_unity.continuous != 1).mean() == pytest.approx(0.2, abs=0.03)
    assert (OnnxModel(export_onnx(agent.actor)).act(probe.spec, observations)[0].continuous == 1).all()


def test_on_its_defaults_dqn_settles_by_the_end():
    """At a constant rate its greedy choices flip to the last step, and the exported model is a matter of luck."""
    defaults, moved = dataclasses.asdict(DQNSettings()), []
    agent, replay = make_agent("bridge_dqn", spec_of(), **defaults), ReplayBuffer(spec_of(), 500, 0)
    replay.add(irregular_experience(agent))
    for progress in (0, 0.99):
        before = agent.optimizer.flat.clone()
        agent.update(agent.prepare(replay.sample(64, np.random.default_rng(0), GAMMA)), progress)
        moved.append((agent.optimizer.flat - before).abs().max())
    assert 0 < moved[1] < 0.02 * moved[0]


def test_ddpg_refuses_branches():
    with pytest.raises(SceneError, match=r"'Test' has .* branches \[3, 4\].*continuous actions only"):
        make_agent("bridge_ddpg", spec_of())


@pytest.mark.parametrize(("noise", "correlation"), [("gaussian", 0), ("ou", 0.85)])
def test_ddpgs_noise(noise, correlation):
    agent = make_agent("bridge_ddpg", spec_of(actions=ActionSpec(1)), noise_type=noise, noise_std=0.2)
    observations = take(
        random_observations(agent.blueprint.spec, 1, np.random.default_rng(0), agent.actor.state_size), [0] * 4000
    )
    taken = []
    for _ in range(40):
        decisions = agent.actor.act(observations, DEVICE)
        observations = observations._replace(memory=decisions.memory)
        taken.append(decisions.for_unity.continuous[:, 0])
    assert (taken[-1].std(), np.corrcoef(taken[-2:])[0, 1]) == pytest.approx((0.2, correlation), abs=0.04)


@pytest.mark.parametrize("name", ["bridge_ddpg", "bridge_adhdp", "bridge_adp"])
def test_a_deterministic_actor_comes_back_from_its_bound(name):
    probe = Probe(lambda sign, age, actions: -actions.continuous[:, 0], blind=True)
    agent = make_agent(name, probe.spec, learning_rate=0.03)
    agent.actor.head.mean.bias.data.fill_(10)
    assert best_action(probe.teach(agent, rounds=300), probe.observations([0])).continuous.item() < -0.8


def test_td3_delays_its_actor():
    probe = Probe(lambda sign, age, actions: sign)
    agent = probe.teach(make_agent("bridge_ddpg", probe.spec, twin_critics=True, target_noise=0.2, policy_delay=3))
    assert int(agent.actor_optimizer.steps) == int(agent.critic_optimizer.steps) // 3
    assert value_of(agent, probe.observations([-1, 1])) == pytest.approx([-1, 1], abs=0.1)


def test_sacs_temperatures_bring_each_entropy_to_its_target():
    probe = Probe(
        lambda sign, age, a: a.discrete[:, 0] / 3 - np.abs(a.continuous[:, 0]), actions=ActionSpec(1, (4,)), blind=True
    )
    agent = probe.teach(make_agent("bridge_sac", probe.spec, init_entcoef=0.3, learning_rate=0.03), rounds=400)
    with torch.no_grad():
        entropies = agent.draw(agent.actor.observe(probe.observations([0] * 4000), DEVICE)).entropies.mean(dim=0)
    assert entropies.tolist() == pytest.approx([-1, 0.2 * np.log(4)], abs=0.15)


@pytest.mark.parametrize(("risk", "arm"), [("neutral", 1), ("cvar", 0), ("wang", 0)])
def test_dsacs_attitude_to_risk_picks_the_arm(risk, arm):
    random = np.random.default_rng(0)

    def pay(sign, age, actions):
        return np.where(actions.discrete[:, 0], random.choice([2, 2, 2, -2], len(sign)), 0.5)

    probe = Probe(pay, actions=ActionSpec(0, (2,)), blind=True)
    agent = probe.teach(make_agent("bridge_dsac", probe.spec, risk=risk, init_entcoef=0.5), rounds=400)
    assert best_action(agent, probe.observations([0])).discrete.item() == arm


@pytest.mark.parametrize("weight", ["caps_spatial", "caps_temporal"])
def test_caps_flattens_the_policy(weight):
    probe = Probe(lambda sign, age, actions: 0.1 * (2 * age - 1) * actions.continuous[:, 0], length=2)

    def jump(**changes):
        agent = probe.teach(make_agent("bridge_dsac", probe.spec, caps_noise=0.5, **changes))
        return np.ptp([best_action(agent, probe.observations([1], age)).continuous.item() for age in (0, 1)])

    assert jump(**{weight: 1.0}) < 0.25 * jump()
