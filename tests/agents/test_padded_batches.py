"""Padding gives batches of sequences and of teams a few shapes, and changes nothing that is learned."""

import numpy as np
import pytest
import torch

from tests.agents.probes import DEVICE, agent_with_auxiliaries, make_agent
from tests.agents.test_capture import agent_for, captures_of
from tests.export.test_export import MEMORY
from tests.support.experience import BUFFER, CAMERA, VECTOR, Actor, irregular_experience, spec_of
from unity_bridge.agents import mappo, rollout
from unity_bridge.agents.auxiliaries import AuxiliarySettings
from unity_bridge.agents.rewards.curiosity import CuriositySettings
from unity_bridge.agents.rewards.rnd import RNDSettings
from unity_bridge.experience.replay import ReplayBuffer
from unity_bridge.experience.step_batch import step_batch_of
from unity_bridge.experience.steps import CONTINUES
from unity_bridge.learning.updaters.base import numbers_of
from unity_bridge.networks.capture import steps
from unity_bridge.networks.padding import padded_size

pytestmark = pytest.mark.skipif(DEVICE.type != "cpu", reason="only the CPU captures")


def test_a_padded_size_is_a_little_larger_and_there_are_few():
    padded = {size: padded_size(size, 4) for size in range(1, 257)}
    assert all(size <= found < 1.25 * size for size, found in padded.items())
    assert {padded[size] for size in range(129, 257)} == {160, 192, 224, 256}


def gradient_steps(name, memory):
    """Return the agent, and each step's metrics, gradient and number of rows, on experience of irregular shape."""
    torch.manual_seed(0)
    agent = make_agent(name, spec_of(), {"memory": memory}, batch_size=14, learning_rate=1e-3, beta=0.1, max_kl=0)
    data = irregular_experience(agent, 100)
    agent.optimizer.flat.add_(0.2 * torch.randn_like(agent.optimizer.flat))  # Some ratios are then clipped.
    found = []
    for batch in agent.batches(agent.prepare(data), np.random.default_rng(0)):
        measured = numbers_of(agent.update(batch, 0.0))
        gradient = torch.cat([each.flatten() for each in agent.optimizer.gradients().values()])
        found.append((measured, gradient, len(batch.targets.advantage) + len(getattr(batch, "team_value", ()))))
    return agent, *zip(*found, strict=True)


@pytest.mark.parametrize(
    ("name", "memory", "has_onednn"),
    [
        ("bridge_ppo", MEMORY, True),
        ("bridge_ppo", MEMORY, False),  # On Apple's CPUs, torch takes an LSTM apart into small operations.
        ("bridge_mappo", None, True),
        ("bridge_mappo", MEMORY, True),
    ],
)
def test_padded_and_captured_steps_equal_autograd_without_padding(name, memory, has_onednn, monkeypatch):
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", has_onednn)
    runs = []
    for patience, sizes in ((10**9, 2**20), (1, 1)):
        monkeypatch.setattr(steps, "PATIENCE", patience)
        for module, constant in ((rollout, "SIZES_PER_DOUBLING"), (mappo, "MEMBER_SIZES"), (mappo, "TEAM_SIZES")):
            monkeypatch.setattr(module, constant, sizes)
        runs.append(gradient_steps(name, memory))
    (_, expected, true_gradients, real_rows), (agent, measured, gradients, rows) = runs
    assert sum(rows) > sum(real_rows)
    assert 0 < captures_of(agent) < len(rows) / 2
    assert list(measured) == [pytest.approx(each, rel=1e-3, abs=1e-5) for each in expected]
    torch.testing.assert_close(gradients, true_gradients, rtol=1e-3, atol=1e-4)


def test_other_trainers_get_no_padding():
    agent = make_agent("bridge_ppo", spec_of(), {"memory": MEMORY})
    data = irregular_experience(agent, 100)
    batches = list(agent.prepare(data).minibatches(14, np.random.default_rng(0)))
    assert sum(len(each.targets.advantage) for each in batches) == data.size
    assert all(each.targets.weight is None for each in batches)


def test_replayed_sequences_are_captured_too(monkeypatch):
    found = []
    for patience in (10**9, 1):
        monkeypatch.setattr(steps, "PATIENCE", patience)
        agent = agent_for("sac", (VECTOR,), {"memory": MEMORY})
        replay = ReplayBuffer(agent.blueprint.spec, 500, MEMORY.memory_size)
        replay.add(irregular_experience(agent))
        batch = agent.prepare(replay.sample(4, np.random.default_rng(0), 0.9, sequence_length=4))
        assert batch.now.sequences is not None
        found.append([numbers_of(agent.update(batch, 0.0)) for _ in range(4)])
    assert captures_of(agent) == 1
    assert found[1] == [pytest.approx(each, rel=1e-3, abs=1e-5) for each in found[0]]


def test_the_critics_values_are_those_of_one_decision_after_another():
    torch.manual_seed(0)
    agent = make_agent("bridge_ppo", spec_of(), {"memory": MEMORY})
    agent.critic.rescale(np.float32([[-1], [1]]))
    actor, body, memories = Actor(agent), agent.critic.body, {}
    for seed in (0, 1):  # The second rollout begins in the middle of episodes.
        data = irregular_experience(agent, 40, seed, actor).in_episode_order()
        observed, expected = agent.actor.observe(data.observations, DEVICE), []
        with torch.no_grad():
            values, next_values, _ = agent._values(data, observed, data.followed())
            for episode, now, later in zip(data.episode_id, data.obs_index, data.next_obs_index, strict=True):
                before = memories.get(episode, torch.zeros(1, MEMORY.memory_size))
                features, memories[episode] = body.step([observed.sensors[0][[now]]], before)
                then = body.step([observed.sensors[0][[later]]], memories[episode])[0]
                expected.append(agent.critic.values(torch.cat([features, then]))[:, 0].numpy())
        assert (data.step[data.ending == CONTINUES] > MEMORY.sequence_length).any()
        np.testing.assert_allclose(np.hstack([values, next_values]), expected, atol=1e-6)


@pytest.mark.parametrize("settings", [CuriositySettings(encoding_size=16), RNDSettings(encoding_size=16)])
def test_a_learned_rewards_captured_steps_equal_autograd(settings, monkeypatch):
    found = []
    for patience in (10**9, 2):
        monkeypatch.setattr(steps, "PATIENCE", patience)
        torch.manual_seed(0)
        plan = AuxiliarySettings({"curiosity" if isinstance(settings, CuriositySettings) else "rnd": settings})
        agent, auxiliaries = agent_with_auxiliaries("bridge_ppo", spec_of(CAMERA, BUFFER, VECTOR), plan)
        (reward,), data = auxiliaries.rewards.values(), irregular_experience(agent, 20)
        batches = [reward.to_tensors(step_batch_of(data, np.arange(first, first + 8))) for first in range(6)]
        found.append([numbers_of(reward.update(each, np.random.default_rng(0))) for each in batches])
    assert captures_of(reward) == 1
    assert found[1] == [pytest.approx(each, rel=1e-4) for each in found[0]]
