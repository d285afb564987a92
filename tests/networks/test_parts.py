import copy
import math

import numpy as np
import pytest
import torch

from tests.support.experience import VECTOR
from unity_bridge.experience.specs import SensorSpec
from unity_bridge.networks.critics import ValueCritic
from unity_bridge.networks.layers import Memory, Sequences
from unity_bridge.networks.normalizer import Normalizer, RunningScale
from unity_bridge.networks.optimizer import Adam, SharedAdam


def test_flat_adam_equals_torchs_with_clipping():
    ours = torch.nn.Sequential(torch.nn.Linear(3, 5), torch.nn.Tanh(), torch.nn.Linear(5, 1))
    theirs = copy.deepcopy(ours)
    flat, reference = Adam(ours.parameters(), max_grad_norm=0.7), torch.optim.Adam(theirs.parameters(), 0.01)
    for _ in range(30):
        x = torch.randn(8, 3) * 3
        flat.step((ours(x) - 1).square().mean(), 0.01)
        reference.zero_grad()
        (theirs(x) - 1).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.7)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_a_non_finite_step_is_skipped_and_counted():
    layer = torch.nn.Linear(2, 1)
    optimizer, before = Adam(layer.parameters(), 1.0), layer.weight.clone()
    optimizer.step(layer(torch.ones(2)).sum() * math.nan, 0.1)
    assert torch.equal(layer.weight, before)
    assert (optimizer.skipped, int(optimizer.steps)) == (1, 0)


def test_optimisers_share_all_of_their_parameters_or_none():
    shared, own = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
    both = [*shared.parameters(), *own.parameters()]
    first = Adam([*both, *shared.parameters()], 1.0)  # Two networks with one encoder repeat it so.
    for others in (shared.parameters(), reversed(both), [*both, *torch.nn.Linear(1, 1).parameters()]):
        with pytest.raises(ValueError, match="share some of their parameters"):
            Adam(others, 1.0)
    for optimizer in (first, Adam(both, 1.0)):
        before = shared.weight.clone()
        optimizer.step(own(shared(torch.ones(2))).sum(), 0.1)
        assert (shared.weight - before).abs().flatten().tolist() == pytest.approx([0.1] * 4, rel=1e-3)


def fed(normalizer, mean, deviation, chunks):
    for rows in np.random.default_rng(0).normal(mean, deviation, (chunks, 200, 3)).astype(np.float32):
        normalizer.update([rows], np.arange(200))
    return normalizer


def test_the_normaliser_stands_still_when_the_states_gather():
    normalizer, start = fed(Normalizer([VECTOR], True), 2, 3, 5), torch.tensor([[8.0, 0, -5]])
    (before,) = normalizer([start])
    assert torch.equal(fed(normalizer, 0.5, 0.01, 500)([start])[0], before)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 100), (50, 1), (-1e4, 30)])
def test_the_normaliser_follows_states_that_spread_or_move_on(mean, deviation):
    normalizer = fed(fed(Normalizer([VECTOR], True), 0, 1, 50), 0, 0.01, 50)
    (scaled,) = fed(normalizer, mean, deviation, 100)([mean + deviation * torch.randn(1000, 3)])
    assert 0.5 < scaled.square().mean() < 2.5


def test_a_ray_that_seldom_hits_keeps_its_distances_apart():
    normalizer, seen = Normalizer([SensorSpec("RayPerceptionSensor", (1,))], True), np.ones((1000, 1), np.float32)
    seen[:2, 0] = 0.2, 0.6
    normalizer.update([seen], np.arange(1000))
    np.testing.assert_allclose(normalizer([torch.from_numpy(seen[:3])])[0][:, 0], [-4, -2, 0], atol=0.01)


def test_a_new_lstm_with_long_spans_still_knows_a_cue_after_fifty_decisions():
    torch.manual_seed(0)
    memory, state, differences = Memory(8, 64, has_long_spans=True), torch.zeros(2, 64), []
    for seen in (torch.stack([torch.ones(8), -torch.ones(8)]), *[torch.zeros(2, 8)] * 50):
        output, state = memory.step(seen, state)
        differences.append((output[0] - output[1]).norm().item())
    assert differences[-1] > 0.01 * differences[0]


def test_running_statistics_equal_those_of_all_rows():
    rows = np.random.default_rng(0).normal(1e4, 3, (500, 2)).astype(np.float32)
    scale = RunningScale((2,))
    for part in np.split(rows, [1, 40, 41]):
        scale.update(part)
    np.testing.assert_allclose(scale.mean, rows.mean(axis=0, dtype=float), rtol=1e-6)
    np.testing.assert_allclose(scale.deviation, rows.std(axis=0, dtype=float), rtol=1e-5)


def test_new_value_units_leave_the_estimates_as_they_were():
    critic, features = ValueCritic(None, 4, 2), torch.randn(9, 4)
    critic.rescale(np.random.default_rng(0).normal(3, 2, (50, 2)))
    before = critic.values(features)
    critic.rescale(np.random.default_rng(1).normal(-40, 9, (50, 2)))
    assert critic.scale.mean.max() < -10
    torch.testing.assert_close(critic.values(features), before)


def test_the_written_out_lstm_step_equals_the_sequence():
    memory, x, state = Memory(3, 8), torch.randn(2, 5, 3), torch.randn(2, 8)
    rows = torch.arange(10)
    whole = memory(x.flatten(0, 1), Sequences(rows.view(2, 5), rows), state).view(2, 5, -1)
    for time in range(5):
        output, state = memory.step(x[:, time], state)
        torch.testing.assert_close(output, whole[:, time])


def test_a_shared_adam_with_one_worker_steps_as_adam_does():
    def network():
        torch.manual_seed(0)
        return torch.nn.Linear(3, 2)

    plain, worker, inputs = network(), network(), torch.randn(30, 8, 3)
    shared = Adam(network().parameters(), 0.5)
    optimizers = Adam(plain.parameters(), 0.5), SharedAdam(worker.parameters(), 0.5, shared)
    for batch in inputs:
        for module, optimizer in zip((plain, worker), optimizers, strict=True):
            optimizer.step((module(batch) - 1).square().mean(), 0.01)
    assert not torch.allclose(plain.weight, network().weight, atol=0.1)
    for each in (shared, optimizers[1]):
        torch.testing.assert_close(each.flat, optimizers[0].flat)
    assert int(shared.steps) == 30
