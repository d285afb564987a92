"""A function's Gymnasium or PettingZoo environments as the players."""

import contextlib

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

import unity_bridge
from tests.running.test_agents_in_runs import small
from tests.support import reading
from tests.support.commands import behavior
from tests.support.running import api_train
from tests.support.tasks import Aim, Counter, Relay
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import ZeroPolicy
from unity_bridge.envs.gym_spaces import GymSpaces
from unity_bridge.envs.in_process import open_in_process
from unity_bridge.experience.steps import CONTINUES, TRUNCATED

QUICK = {"batch_size": 50, "buffer_size": 200, "learning_rate": 0.01}


def test_a_model_keeps_its_environments_bounds_and_observations(tmp_path):
    settings = behavior(hyperparameters=QUICK, max_steps=5000, network_settings={"normalize": True, "hidden_units": 16})
    result = api_train(tmp_path, {"behaviors": {"Mine": settings}}, Aim, num_envs=8, seed=0)
    model = unity_bridge.load(result.models["Mine"])
    action, _ = model.predict({"target": [13.0], "noise": 6})
    assert Aim.action_space.contains(action)
    assert action == pytest.approx([13], abs=0.7)
    actions, _ = model.predict({"noise": np.array([6, 6]), "target": np.array([[14.0], [17.0]])})
    assert actions.ravel() == pytest.approx([14, 17], abs=0.7)
    assert unity_bridge.evaluate(model, Aim, deterministic=True).mean_reward > -0.5


def test_a_time_limit_keeps_its_last_observation_and_the_copies_are_closed():
    envs = [Counter(), Counter()]
    with contextlib.closing(open_in_process(iter(envs).__next__, [0, 1], 0, None)) as pool:
        collector = Collector(pool, lambda spec, team: ZeroPolicy(spec))
        collector.collect({})
        data = collector.collect({}).transitions["Counter"].in_episode_order().rows(slice(6))
    seen = data.observations.sensors[0][:, 0]
    assert (seen[data.obs_index].tolist(), seen[data.next_obs_index].tolist()) == ([0, 1, 2] * 2, [1, 2, 3] * 2)
    assert (data.ending.tolist(), data.reward.tolist()) == ([CONTINUES, CONTINUES, TRUNCATED] * 2, [-1] * 6)
    assert all(env.is_closed for env in envs)


@pytest.mark.parametrize("trainer", ["bridge_ppo", "bridge_mappo"])
def test_a_pettingzoo_environment_trains_each_kind_of_agent(tmp_path, trainer):
    settings = small(trainer, **QUICK) | {"max_steps": 2400, "reward_signals": {"extrinsic": {"gamma": 0}}}
    result = api_train(tmp_path, {"default_settings": settings}, Relay, num_envs=8, seed=0)
    found = {name: reading.scalars(result.folder / name / "canonical") for name in result.models}
    assert set(found) == {"runner", "coach"}
    assert set(reading.values(found["coach"]["rollout/episode_reward"])) == {1.5}
    assert found["runner"]["rollout/episode_length"][-1][1] == pytest.approx(2, abs=0.05)
    model = unity_bridge.load(result.models["runner"])
    assert [model.predict(cue, action_mask=[1, 1, 0])[0] for cue in (0, 1)] == [0, 1]


@pytest.mark.parametrize(
    ("agents", "has_rivals", "stated", "expected"),
    [
        ("runner_0 runner_1", False, None, {"runner?team=0": 2}),
        ("runner_0 runner_1", True, None, {"runner?team=0": 0, "runner?team=1": 0}),
        ("player_0 player_1", False, None, {"player?team=0": 0, "player?team=1": 0}),
        ("runner_0 runner_1 coach", True, None, {"runner?team=0": 2, "coach?team=1": 0}),
        ("a_0 a_1 a_2 a_3", False, [0, 0, 5, 5], {"a?team=0": 2, "a?team=5": 2}),
    ],
)
def test_pettingzoos_rivals_are_on_different_teams(agents, has_rivals, stated, expected):
    """`expected` has the number of each team's agents that are in a group."""
    metadata = {"teams": dict(zip(agents.split(), stated, strict=True))} if stated else {}
    make = type("Game", (Relay,), {"possible_agents": agents.split(), "metadata": metadata})
    (report,), _ = open_in_process(make, [0], 0, None, has_rivals).receive()
    assert {team.wire_name: np.count_nonzero(team.steps.group) for team in report.teams} == expected


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (8, 6, 3), np.uint8),
        spaces.Box(np.float32([-np.inf, 0]), np.float32([1, np.inf])),
        spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary(2)]),
        spaces.Dict(b=spaces.MultiDiscrete([2, 3], start=[1, -1]), a=spaces.Dict(c=spaces.Box(0, 1, (2, 2)))),
    ],
    ids=str,
)
def test_spaces_come_back_from_their_text_and_tell_one_observation_from_a_batch(space):
    kept = GymSpaces.from_text(GymSpaces(space, spaces.Discrete(2)).as_text())
    assert kept._spaces[0] == space
    space.seed(0)
    rows, is_batch = kept.rows_of(one := space.sample())
    assert (len(rows), is_batch) == (1, False)
    assert [x.shape[1:] for x in kept.observations([one]).sensors] == [x.shape for x in kept.spec("A").sensors]
    rows, is_batch = kept.rows_of(batch_space(space, 4).sample())
    assert (len(kept.observations(rows).mask), is_batch) == (4, True)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda env=Counter(): env, "a new environment at each call"),  # noqa: B008
        (object, r"parallel_env\(\)"),
        (lambda: type("Sides", (Relay,), {"metadata": {"teams": {"coach": 1}}})(), "a whole number to each"),
        (lambda: type("Old", (Relay,), {"reset": lambda self, seed: {}})(), r"return \(observations, infos\)"),
        (lambda: type("Chat", (Counter,), {"action_space": spaces.Text(3)})(), "its actions are Text"),
        (lambda: type("Wide", (Counter,), {"observation_space": spaces.Box(0, 1, (2,))})(), "and its space"),
    ],
)
def test_an_environment_that_cannot_be_played_says_why(make, expected):
    with pytest.raises(unity_bridge.BridgeError, match=expected):
        open_in_process(make, [0, 1], 0, None)
