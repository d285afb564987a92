"""The adapters under other libraries' wrappers, and what their infos hold.

In Scripted, two agents end after 4 decisions and two are cut off after 8. The first observed value is the age over 8.
"""

import contextlib

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.wrappers import vector as wrappers

import unity_bridge
from unity_bridge.envs import to_gymnasium, to_pettingzoo

LENGTHS = np.array([4, 4, 8, 8])
STATS = {
    "Scripted/Average": 2,
    "Scripted/Histogram": 2,
    "Scripted/MostRecent": 3,
    "Scripted/Sum": 4,
    "scripted average": 7,
}


def scripted(mode, **player):
    """Each decision pays 1, and each ending 2 more."""
    vector = to_gymnasium("mock:Scripted", autoreset_mode=mode, environment_parameters={"pay": 1}, **player)
    return contextlib.closing(wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(vector)))


def test_next_step_mode_shows_the_last_observation_and_keeps_each_episodes_reward():
    with scripted(AutoresetMode.NEXT_STEP) as env:
        env.reset()
        steps = [env.step(env.action_space.sample()) for _ in range(9)]
        ages, rewards, terminated, truncated = (np.array([step[index] for step in steps]) for index in range(4))
        # At step 5 the others go on, so the first decision is idle. At step 9 all have ended, so the player waits.
        assert (ages[:, 0, 0] * 8).tolist() == [1, 2, 3, 4, 1, 2, 3, 4, 0]
        assert rewards[:, 0].tolist() == [1, 1, 1, 3, 0, 2, 1, 3, 0]
        assert (ages[:, 2, 0] * 8).tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 0]
        assert (np.flatnonzero(terminated[:, 0]).tolist(), np.flatnonzero(truncated[:, 2]).tolist()) == ([3, 7], [7])
        assert steps[7][4]["episode"]["r"].tolist() == (LENGTHS + 2).tolist()
        normalized = wrappers.NormalizeObservation(env)
        normalized.reset()
        assert normalized.step(env.action_space.sample())[0].shape == (4, 2)


def test_with_autoreset_disabled_the_ended_slots_are_reset_and_no_decision_is_lost():
    with scripted("Disabled") as env:
        env.reset()
        for step in range(1, 13):
            seen, rewards, terminated, truncated, _ = env.step(env.action_space.sample())
            ended = terminated | truncated
            assert (ended == (step % LENGTHS == 0)).all()
            assert (seen[:, 0] * 8 == (step - 1) % LENGTHS + 1).all()
            assert (rewards == 1 + 2 * ended).all()
            if ended.any():
                with pytest.raises(unity_bridge.BridgeError, match="reset_mask"):
                    env.step(env.action_space.sample())
                assert (env.reset(options={"reset_mask": ended})[0][:, 0] * 8 == step % LENGTHS).all()
        with pytest.raises(ValueError, match="only those whose episodes have ended"):
            env.reset(options={"reset_mask": LENGTHS == 8})


def test_an_unknown_mode_is_refused_with_the_known_ones():
    with pytest.raises(unity_bridge.BridgeError, match="'NextStep'"):
        to_gymnasium("mock:Scripted", autoreset_mode="next")


def test_each_step_has_the_statistics_that_the_scene_recorded_during_it():
    with contextlib.closing(wrappers.DictInfoToList(to_gymnasium("mock:Scripted"))) as env:
        assert "scene_stats" not in env.reset()[1][0]
        for _ in range(2):
            assert [info["scene_stats"] for info in env.step(env.action_space.sample())[4]] == [STATS] * 4
    with contextlib.closing(to_pettingzoo("mock:Scripted")) as env:
        env.reset()
        infos = env.step({agent: env.action_space(agent).sample() for agent in env.agents})[4]
        assert [info["scene_stats"] for info in infos.values()] == [STATS] * 4


def test_the_parallel_adapter_is_a_parallel_env():
    pettingzoo = pytest.importorskip("pettingzoo")
    with contextlib.closing(to_pettingzoo("mock:Scripted")) as env:
        assert isinstance(env, pettingzoo.ParallelEnv)


def test_supersuit_and_pettingzoos_own_check_take_the_parallel_adapter():
    supersuit = pytest.importorskip("supersuit", reason="needs a newer PettingZoo than ML-Agents allows")
    from pettingzoo.test import parallel_api_test

    with contextlib.closing(to_pettingzoo("mock:CartPole", env_args=["--agents", 3])) as env:
        parallel_api_test(env, num_cycles=30)
        stacked = supersuit.frame_stack_v1(supersuit.black_death_v3(env), 2)
        vector = supersuit.pettingzoo_env_to_vec_env_v1(stacked)
        vector.reset()
        assert {vector.step(np.ones(3, int))[0].shape for _ in range(30)} == {(3, 8)}
