"""What is particular to bridge_auto. test_every_agent.py holds it to all that the others do."""

import functools

import numpy as np
import pytest
import torch

from tests.agents.probes import GAMMA, Probe, best_action, make_agent, timing_out, value_of
from tests.support.experience import CAMERA, HYBRID, VECTOR, Actor, irregular_experience, spec_of
from tests.support.running import read_config
from unity_bridge.agents.auxiliaries import Auxiliaries, AuxiliarySettings
from unity_bridge.agents.return_range import PEAK_IN_UNITS, ReturnRange
from unity_bridge.config.auto import with_method
from unity_bridge.experience.augmentation import shifted
from unity_bridge.experience.replay import ReplayBuffer, join_samples
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import TERMINATED, TRUNCATED
from unity_bridge.learning.updaters import update_ratio
from unity_bridge.metrics import pace
from unity_bridge.networks.categorical_critic import POINTS, CategoricalCritic
from unity_bridge.networks.settings import NetworkSettings
from unity_bridge.running.auto_rules import RandomPlay, steps_per_update, values_for

CPU = torch.device("cpu")


def settings_of(spec, **keys):
    written = read_config({"behaviors": {"Test": {"trainer_type": "bridge_auto", **keys}}}).ours["Test"]
    return with_method(written, "sac", values_for("sac", spec, written, RandomPlay()), "the test")


def played(probe, episodes=1):
    actor, random = Actor(make_agent("bridge_auto", probe.spec)), np.random.default_rng(0)
    for _ in range(episodes):
        list(probe.play(actor, random))
    return actor.assembler.take()


def test_it_sizes_itself_from_the_scene():
    grid = SensorSpec("GridSensor", (4, 10, 10), "image")
    small, large, camera, gridded = (
        settings_of(spec_of(sensor)) for sensor in (VECTOR, SensorSpec("rays", (600,)), CAMERA, grid)
    )
    assert small.network_settings.normalize
    assert small.hyperparameters.critic_units < large.hyperparameters.critic_units
    assert camera.hyperparameters.buffer_size * CAMERA.size == pytest.approx(2**30, rel=0.06)
    assert [each.network_settings.vis_encode_type for each in (camera, gridded)] == ["simple", "match3"]


@pytest.mark.parametrize(("max_steps", "tau"), [(0, 0.06), (20_000, 0.06), (50_000, 0.04), (10**7, 0.02)])
def test_a_short_runs_targets_follow_the_critics_sooner(max_steps, tau):
    assert settings_of(spec_of(), max_steps=max_steps).hyperparameters.tau == tau
    given = settings_of(spec_of(), max_steps=max_steps, overrides={"hyperparameters": {"tau": 0.005}})
    assert given.hyperparameters.tau == 0.005


@pytest.mark.parametrize(
    ("signals", "length", "gamma"),
    [({}, 3, 0.95), ({}, 100, 0.98), ({}, 200, 0.99), ({"extrinsic": {"gamma": 0.8}}, 100, 0.8)],
)
def test_gamma_follows_the_episodes_length_unless_it_is_given(signals, length, gamma):
    probe = Probe(lambda sign, age, actions: 1.0 * (age == length - 1), length)
    settings = settings_of(probe.spec, reward_signals=signals)
    agent = type(make_agent("bridge_auto", probe.spec))(settings.blueprint(probe.spec, CPU))
    agent.notice(played(probe))
    assert agent.gammas[0] == pytest.approx(gamma)


@pytest.mark.parametrize(
    ("pay", "length", "ending", "gamma"),
    [(1.0, 500, TRUNCATED, 0.99), (0.0, 500, TERMINATED, 0.995), (1.0, 5, TERMINATED, 0.99)],
    ids=["a time limit", "a true ending", "an agent that falls early"],
)
def test_the_horizon_is_longer_where_an_episode_can_truly_end_and_stays_so_on_resuming(pay, length, ending, gamma):
    probe = Probe(lambda sign, age, actions: pay, length, ending=ending)
    first, resumed = (
        type(make_agent("bridge_auto", probe.spec))(settings_of(probe.spec).blueprint(probe.spec, CPU)) for _ in "ab"
    )
    first.notice(played(probe))
    resumed.load_state_dict(first.state_dict())
    resumed.notice(played(timing_out(TRUNCATED)))
    assert [first.gammas[0], resumed.gammas[0]] == pytest.approx([gamma, gamma])


def test_a_batch_that_holds_only_a_goals_reward_is_not_taken_for_pay_for_staying_alive():
    returns, data = ReturnRange(), played(Probe(lambda sign, age, actions: 1.0 * (age == 4), 5))
    for row in range(data.size):
        returns.notice_lengths(data.rows(slice(row, row + 1)))
    assert returns.fitting_gamma == pytest.approx(0.95)


def test_where_staying_alive_pays_the_horizon_grows_with_the_steps_and_not_with_the_episodes():
    returns, data, gammas = ReturnRange(), played(Probe(lambda sign, age, actions: 1.0, 400)), []
    for _ in range(3):
        returns.notice_lengths(data)
        returns.update(data, data.reward, GAMMA)
        gammas.append(returns.fitting_gamma)
    assert gammas == pytest.approx([0.99, 1 - 2 / (200 + data.size / 250), 0.995], abs=1e-4)


@pytest.mark.parametrize(("ending", "peak"), [(TRUNCATED, 1 / (1 - GAMMA)), (TERMINATED, 1 + GAMMA)])
def test_the_range_of_returns_goes_on_past_a_time_limit(ending, peak):
    returns, data = ReturnRange(), played(timing_out(ending), episodes=8)
    returns.update(data, data.reward, GAMMA)
    assert returns.unit.item() == pytest.approx(peak / PEAK_IN_UNITS, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_rewards_size_changes_nothing(scale):
    def learned(scale):
        torch.manual_seed(0)
        probe = Probe(lambda sign, age, actions: scale * sign * actions.continuous[:, 0])
        agent = probe.teach(make_agent("bridge_auto", probe.spec), rounds=12)
        seen = probe.observations([-1, 1])
        return [*best_action(agent, seen).continuous[:, 0], *value_of(agent, seen) / scale]

    assert learned(scale) == pytest.approx(learned(1), abs=0.01)


def test_a_projection_keeps_the_mean_and_stops_at_the_edge():
    critic, chances = CategoricalCritic(spec_of(), NetworkSettings(), 8, "layer"), torch.rand(4, POINTS).softmax(dim=1)
    reward, discount = torch.tensor([0.33, -1.07, 5.0, -99.0]), torch.tensor([0.9, 0.0, 0.0, 1.0])
    targets, _ = critic.projected(chances, reward, discount)
    torch.testing.assert_close(targets.sum(dim=1), torch.ones(4))
    torch.testing.assert_close(targets @ critic.points, (reward + discount * (chances @ critic.points)).clamp(-5, 5))


def test_each_alternative_replaces_only_its_own_branchs_choice():
    agent, outputs = make_agent("bridge_auto", spec_of()), torch.randn(2, 1, 1 + HYBRID.mask_size, POINTS)
    found = agent.critic.alternatives(outputs, agent.one_hot(torch.tensor([[1, 2]])))
    for place, choices in enumerate([(0, 2), (1, 2), (2, 2), (1, 0), (1, 1), (1, 2), (1, 3)]):
        expected = agent.critic.logits(outputs, agent.one_hot(torch.tensor([choices])))
        torch.testing.assert_close(found[:, :, place], expected)


def test_a_shift_moves_each_image_by_its_own_amount_and_repeats_the_edge():
    image = np.arange(6, dtype=np.uint8).reshape(1, 1, 2, 3)
    moved = shifted(image.repeat(3, axis=0), np.array([[0, 0], [1, 0], [0, -2]]))
    assert moved[:, 0].tolist() == [[[0, 1, 2], [3, 4, 5]], [[0, 1, 2], [0, 1, 2]], [[2, 2, 2], [5, 5, 5]]]


def test_cameras_are_shifted_and_grids_are_not():
    agent = make_agent("bridge_auto", spec_of(CAMERA, SensorSpec("GridSensor", CAMERA.shape, "image")))
    plain = irregular_experience(agent).observations
    pairs = zip(plain.sensors, agent.augmented(plain).sensors, strict=True)
    assert [np.array_equal(*pair) for pair in pairs] == [False, True]


@pytest.mark.parametrize("length", [None, 4])
def test_a_joined_sample_keeps_each_rows_observations(length):
    agent, samples = make_agent("bridge_auto", spec_of()), []
    for seed, ticks in enumerate((60, 4)):
        replay = ReplayBuffer(spec_of(), 500)
        replay.add(irregular_experience(agent, ticks, seed))
        samples.append(replay.sample(6, np.random.default_rng(0), 0.9, 2, sequence_length=length, burn_in=3))

    def rows(sample):
        places = np.arange(len(sample.observations.mask)) if length is None else sample.layout.ravel()
        seen = [sample.observations.sensors[0][places[index]] for index in (sample.now, sample.later)]
        return np.column_stack([*seen, sample.action.continuous, sample.reward, sample.discount])

    np.testing.assert_array_equal(rows(join_samples(*samples)), np.concatenate([rows(each) for each in samples]))


@pytest.mark.parametrize("shown", [False, True])
def test_demonstrations_teach_a_reward_that_chance_never_finds(shown):
    secret = np.array([3, 1, 4, 1, 2, 0, 2, 4, 3])
    probe = Probe(
        lambda sign, age, actions: 1000.0 * (actions.discrete == secret).all(axis=1), actions=ActionSpec(0, (5,) * 9)
    )
    data = played(probe)
    expert = data._replace(
        action=data.action._replace(discrete=np.tile(secret, (data.size, 1))), reward=data.reward + 1000
    )
    agent = make_agent("bridge_auto", probe.spec, demo_path="shown" if shown else None)
    probe.teach(agent, 60, Auxiliaries(agent, AuxiliarySettings(demos={"shown": expert})))
    assert (best_action(agent, probe.observations([1])).discrete == secret).all() == shown
    assert agent.returns.peak == 1000 * shown


def unit_after(batches, shown=None):
    """Each batch is one decision of 64 agents. It gives the usual reward, and that of the first agent."""
    returns, data = ReturnRange(), played(Probe(lambda sign, age, actions: 0.0))
    returns.expect(shown or 0.0)
    for usual, first in batches:
        returns.update(data, np.array([first, *[usual] * (data.size - 1)]), GAMMA)
    return returns.unit.item()


@pytest.mark.parametrize("odd", [1e4, -100.0])
@pytest.mark.parametrize("place", [0, 1, 5])
def test_one_odd_reward_leaves_the_unit_alone_whenever_it_comes(place, odd):
    batches = [(1.0, 1.0)] * 6
    batches[place] = (1.0, odd)
    assert unit_after(batches) == pytest.approx(1 / PEAK_IN_UNITS)
    # Where all agents get it at once, the rows that are left out add a little to the deviation.
    assert unit_after([*[(1.0, 1.0)] * place, (odd, odd), (1.0, 1.0)]) < 2 / PEAK_IN_UNITS


def test_a_large_reward_sets_the_unit_if_it_recurs_is_the_only_one_or_was_demonstrated():
    cost, goal, nothing = (-0.01, -0.01), (-0.01, 5.0), (0.0, 0.0)
    assert unit_after([cost, goal, cost, goal, cost, goal, cost]) == pytest.approx(5 / PEAK_IN_UNITS)
    assert unit_after([nothing, (0.0, 5.0), nothing]) == pytest.approx(5 / PEAK_IN_UNITS)
    assert unit_after([cost, goal, cost], shown=5.0) == pytest.approx(5 / PEAK_IN_UNITS)


@pytest.mark.parametrize(("unity_ms", "expected"), [(0.1, 2), (0.5, 2), (1.7, 1), (5, 1), (50, 0.25)])
def test_the_ratio_is_chosen_once_by_the_scene_at_its_quickest(unity_ms, expected):
    spent, spec = {pace.WAITING: 0.0}, spec_of()
    choose = functools.partial(steps_per_update, spec, settings_of(spec, max_steps=20_000))
    ratio = update_ratio.MeasuredRatio(lambda: spent, choose)
    for turn in range(60):
        load = 1 if turn in (4, 5) else 30 if turn < 30 else 0.01
        spent[pace.WAITING] += 64 * unity_ms / 1000 * load
        ratio.observe(64, is_warming_up=turn < 20)
    assert ratio.steps_per_update == expected


@pytest.mark.parametrize(("max_steps", "expected"), [(100_000, 1), (10**6, 4), (10**8, 16)])
def test_a_long_run_on_a_fast_scene_updates_less(max_steps, expected):
    assert steps_per_update(spec_of(), settings_of(spec_of(), max_steps=max_steps), 0.0) == expected
