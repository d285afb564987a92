"""A capture does what the code that it stands for does, autograd included."""

import dataclasses

import numpy as np
import pytest
import torch

from tests.agents.probes import DEVICE, make_agent
from tests.agents.test_every_agent import CONTINUOUS_ONLY
from tests.export.test_export import MEMORY, assert_allowed
from tests.support.experience import BUFFER, CAMERA, GOAL, HYBRID, VECTOR, random_observations, spec_of, steps_of
from tests.support.experience import Actor as Answerer
from unity_bridge.agents.ppo import PPO
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.tables import map_arrays
from unity_bridge.learning.updaters.base import numbers_of
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.networks.capture import capturer, parallel, stages, steps
from unity_bridge.networks.capture.acting import CapturedActor
from unity_bridge.networks.capture.operations import tensors_in
from unity_bridge.networks.capture.steps import CapturedStep

pytestmark = pytest.mark.skipif(DEVICE.type != "cpu", reason="only the CPU captures")
EVERYTHING = (CAMERA, BUFFER, VECTOR, GOAL)
ROWS = 16
CASES = [
    *[(name, (VECTOR,), {}) for name in ("ppo", "a2c", "sac", "masac", "adhdp")],
    ("ppo", EVERYTHING, {}),
    ("sac", EVERYTHING, {}),
    ("dsac", (VECTOR,), {"caps_spatial": 0.1, "risk": "wang"}),
    *((name, (VECTOR,), {"smoothness": 1.0}) for name in ("ppo", "sac", "auto")),
    ("dqn", (VECTOR,), {"target_update_interval": 2}),
    ("ddpg", (VECTOR,), {"policy_delay": 2, "twin_critics": True, "target_noise": 0.2}),
    *[("adp", (VECTOR,), {"design": each, "warmup_updates": 2}) for each in ("hdp", "dhp", "gdhp", "addhp", "adgdhp")],
    ("mappo", (VECTOR,), {}),
    ("ppo", (VECTOR,), {"network": {"memory": MEMORY}}),
]


def agent_for(name, sensors, network=None, **changes):
    torch.manual_seed(0)
    spec = spec_of(*sensors, actions=ActionSpec(2) if f"bridge_{name}" in CONTINUOUS_ONLY else HYBRID)
    sizes = {"buffer_size": ROWS} if name in ("ppo", "mappo", "a2c") else {"steps_per_update": ROWS}
    sizes |= {} if name == "a2c" else {"batch_size": ROWS}
    network = {"normalize": True, "num_layers": 2, **(network or {})}
    return make_agent(f"bridge_{name}", spec, network, **{"learning_rate": 1e-3, **sizes, **changes})


def trained(agent, rounds=16):
    """What it measured at each step, as its schedules ran down."""
    random, actor, measured = np.random.default_rng(0), Answerer(agent), []
    updater = updater_for(agent, random)
    for tick in range(rounds):
        observations = random_observations(agent.blueprint.spec, ROWS, random)
        actor.answer(
            steps_of(range(ROWS), [0] * ROWS, random.normal(size=ROWS), observations, np.arange(ROWS) // 2 + 1, 0, tick)
        )
        if (data := actor.assembler.take()) is not None:
            measured += [numbers_of(update) for update in updater.learn(data, tick / rounds, lambda _: None)]
    return measured


def captures_of(agent):
    return sum(len(each.captures) for each in vars(agent).values() if isinstance(each, CapturedStep))


@pytest.mark.parametrize(("name", "sensors", "changes"), [*CASES, ("auto", (VECTOR,), {"buffer_init_steps": 0})])
def test_captured_steps_equal_autograd(name, sensors, changes, monkeypatch):
    monkeypatch.setattr(steps, "PATIENCE", 10**9)
    expected = trained(plain := agent_for(name, sensors, **changes))
    monkeypatch.setattr(steps, "PATIENCE", 2)
    found = trained(agent := agent_for(name, sensors, **changes))
    assert (captures_of(plain), captures_of(agent) > 0, len(found) > 12) == (0, True, True)
    assert found == [pytest.approx(each, rel=1e-3, abs=1e-5) for each in expected]
    # Adam makes whole steps of rounding errors where the true gradient is 0, so the weights are compared on average.
    for own, other in zip(agent.optimizers(), plain.optimizers(), strict=True):
        assert (own.flat - other.flat).abs().mean() < 1e-5
        assert int(own.steps) == int(other.steps) > 1


@pytest.mark.parametrize(("name", "sensors", "changes"), [*CASES, ("auto", EVERYTHING, {"buffer_init_steps": 0})])
def test_two_threads_give_the_bits_that_one_gives(name, sensors, changes, monkeypatch):
    """With the halves of a stage in the other order, a dependency that was missed shows without any race."""
    monkeypatch.setattr(steps, "PATIENCE", 1)
    found, stages_played = [], []

    def backwards(self):
        for main, beside in self._stages:
            stages_played.append(beside and beside())
            main()

    for handover, play in ((np.inf, None), (0, backwards), (0, lambda self: self.play(shares=True))):
        monkeypatch.setattr(stages, "HANDOVER", handover)
        monkeypatch.setattr(parallel.ParallelPlayback, "__call__", play)
        trained(agent := agent_for(name, sensors, **changes), rounds=8)
        found.append(agent.state_dict())
    assert stages_played
    torch.testing.assert_close(found[1:], [found[0]] * 2, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "sensors", "changes"),
    [*CASES, *[(name, EVERYTHING, {"network": {"memory": MEMORY}}) for name in ("ppo", "mappo", "sac", "dqn")]],
)
def test_no_update_reads_a_value_or_leaves_its_device(name, sensors, changes, monkeypatch):
    """Either would stall or fail on a GPU. A twin repeats each update on torch's `meta` device, which refuses both."""
    agent = agent_for(name, sensors, **changes)
    twin, update = type(agent)(dataclasses.replace(agent.blueprint, device=torch.device("meta"))), agent.update

    def fused_adam(*lists, **options):  # which has no kernel there
        (device,) = {tensor.device.type for tensor in tensors_in([lists, *options.values()])}
        return device == "meta" or real_adam(*lists, **options)

    real_adam = torch._fused_adam_
    monkeypatch.setattr(torch, "_fused_adam_", fused_adam)

    def both(batch, progress):
        twin.update(map_arrays(lambda x: x.to("meta") if torch.is_tensor(x) else x, batch), progress)
        return update(batch, progress)

    agent.update = both
    assert trained(agent, rounds=5)


def test_what_cannot_be_captured_runs_plainly(monkeypatch):
    monkeypatch.setattr(steps, "PATIENCE", 1)
    branching = CapturedStep(lambda batch: batch[0] * (2 if batch[0].sum() > 0 else 3), DEVICE)
    assert [branching((torch.tensor([x], device=DEVICE),)).item() for x in (1.0, -1.0, 2.0)] == [2, -3, 4]
    with_array = CapturedStep(lambda batch: batch[0] * len(batch[1]), DEVICE)
    assert [with_array((torch.ones(1, device=DEVICE), np.zeros(n))).item() for n in (1, 2, 3)] == [1, 2, 3]
    monkeypatch.setattr(capturer, "MOST_BYTES_IN_PARALLEL", 100)
    large = CapturedStep(lambda batch: batch[0] + 1, DEVICE)
    assert [large((torch.ones(n, device=DEVICE),)).sum().item() for n in (20, 10, 20, 10)] == [40, 20, 40, 20]
    assert (len(branching.captures), len(with_array.captures), len(large.captures)) == (0, 0, 1)


def test_another_packages_subclass_keeps_its_python():
    class Counting(PPO):
        calls = 0

        def evaluate(self, batch):
            self.calls += 1
            return super().evaluate(batch)

    agent = Counting(agent_for("ppo", (VECTOR,)).blueprint)
    assert len(trained(agent)) == agent.calls > steps.PATIENCE


def test_a_captured_step_skips_a_broken_gradient():
    agent = agent_for("a2c", (VECTOR,))
    trained(agent)
    (capture,) = agent._plain_step.captures.values()
    before = {key: value.clone() for key, value in agent.state_dict().items() if "extra_state" not in key}
    capture.inputs[0].fill_(np.nan)
    capture.play()
    assert agent.optimizer.skipped == 1
    assert all(torch.equal(agent.state_dict()[key], value) for key, value in before.items())


@pytest.mark.parametrize("name", ["ppo", "sac", "dqn", "ddpg"])
def test_a_captured_actor_equals_its_actor_for_any_number_of_agents(name):
    agent = agent_for(name, EVERYTHING, {"memory": MEMORY})
    actor, spec, random = agent.actor, agent.blueprint.spec, np.random.default_rng(0)
    best, exploring = CapturedActor(actor, DEVICE, "best"), CapturedActor(actor, DEVICE, "explore")
    for rows in (1, 18, 17, 1, 18):
        agent.optimizers()[0].flat.add_(0.05 * torch.randn_like(agent.optimizers()[0].flat))
        observations = random_observations(spec, rows, random, actor.state_size)
        torch.testing.assert_close(
            best.act(observations), actor.act(observations, DEVICE, "best"), rtol=1e-3, atol=1e-4
        )
        first, second = exploring.act(observations), exploring.act(observations)
        assert_allowed(spec, observations, first.for_unity.discrete)
    assert not np.array_equal(first.action.continuous, second.action.continuous)
    assert len(best.captures) == 2


def broken(*_):
    raise AttributeError("a private part has gone")


@pytest.mark.parametrize(
    ("part", "replacement"),
    [
        ("tape.Tape", broken),
        ("tape.Tape._note", broken),
        ("capturer.Scratch._share_out", broken),
        ("capturer.parallel_playback", broken),
        ("capturer.parallel_playback", lambda *_: broken),
    ],
)
def test_any_failure_to_capture_gives_the_plain_results_and_one_warning(monkeypatch, caplog, part, replacement):
    monkeypatch.setattr(f"unity_bridge.networks.capture.{part}", replacement)
    monkeypatch.setattr(capturer.Capturer, "has_warned", False)
    monkeypatch.setattr(steps, "PATIENCE", 1)
    total = torch.zeros(1)
    step = CapturedStep(lambda batch: total.add_(batch[0]) * 2, DEVICE)
    assert [step((torch.ones(1),)).item() for _ in range(3)] == [2, 4, 6]
    actor = agent_for("ppo", (VECTOR,)).actor
    captured, observations = (
        CapturedActor(actor, DEVICE, "best"),
        random_observations(actor.spec, 3, np.random.default_rng(0)),
    )
    for _ in range(3):
        np.testing.assert_array_equal(
            captured.act(observations).action[0], actor.act(observations, DEVICE, "best").action[0]
        )
    assert caplog.text.count("could not be captured") == 1


def test_capturing_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("UNITY_BRIDGE_CAPTURE", "0")
    step, actor = CapturedStep(lambda batch: batch[0] * 2, DEVICE), agent_for("ppo", (VECTOR,)).actor
    assert [step((torch.ones(1),)).item() for _ in range(20)] == [2] * 20
    (captured := CapturedActor(actor, DEVICE, "best")).act(random_observations(actor.spec, 3, np.random.default_rng(0)))
    assert not step.captures | captured.captures
