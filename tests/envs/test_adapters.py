"""Unity scenes behind Gymnasium's and PettingZoo's interfaces."""

import contextlib
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector.utils import concatenate, create_empty_array, iterate
from gymnasium.wrappers.vector import RecordEpisodeStatistics

import unity_bridge
from tests.support.experience import random_observations, spec_of, steps_of
from unity_bridge.envs import to_gymnasium, to_pettingzoo
from unity_bridge.envs.agent_slots import AgentSlots
from unity_bridge.experience.reports import Team


class FirstSlot(gymnasium.Env):
    """Gymnasium checks only single environments."""

    def __init__(self, vector):
        self.vector = vector
        self.observation_space, self.action_space = vector.single_observation_space, vector.single_action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return next(iterate(self.vector.observation_space, self.vector.reset(seed=seed, options=options)[0])), {}

    def step(self, action):
        space, count = self.action_space, self.vector.num_envs
        seen, *outcome, _ = self.vector.step(concatenate(space, [action] * count, create_empty_array(space, count)))
        return next(iterate(self.vector.observation_space, seen)), *(each[0].item() for each in outcome), {}


class FirstAgent(gymnasium.Env):
    def __init__(self, parallel):
        self.parallel, self.name = parallel, parallel.possible_agents[0]
        self.observation_space = parallel.observation_space(self.name)
        self.action_space = parallel.action_space(self.name)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.parallel.reset(seed, options)[0][self.name], {}

    def step(self, action):
        return *(each[self.name] for each in self.parallel.step(dict.fromkeys(self.parallel.agents, action))[:4]), {}


@pytest.mark.parametrize(
    ("adapter", "single", "scene"),
    [
        (to_gymnasium, FirstSlot, "CartPole"),
        (to_gymnasium, FirstSlot, "Lookout"),
        (to_pettingzoo, FirstAgent, "Regulator"),
    ],
)
def test_gymnasiums_own_checks_pass(adapter, single, scene):
    with contextlib.closing(adapter(f"mock:{scene}", env_args=["--agents", 2])) as env, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*infinity")  # Unity sends no bounds.
        check_env(single(env), skip_render_check=True)


def test_each_slot_has_its_agents_episodes_exactly():
    """In each of two players, two agents end after 4 decisions and two are cut off after 8. A group's end pays 2."""
    vector = to_gymnasium("mock:Scripted", num_envs=2, environment_parameters={"pay": 1})
    with contextlib.closing(RecordEpisodeStatistics(vector)) as env:
        lengths = np.array([4, 4, 8, 8] * 2)
        for _ in range(2):
            assert env.reset()[0].tolist() == [[0, length / 8] for length in lengths]
            for step in range(1, 11):
                seen, rewards, terminated, truncated, infos = env.step(env.action_space.sample())
                ended = step % lengths == 0
                assert env.observation_space.contains(seen)
                assert (seen[:, 0] * 8 == step % lengths).all()
                assert (rewards == 1 + 2 * ended).all()
                assert (terminated == ended & (lengths == 4)).all()
                assert (truncated == ended & (lengths == 8)).all()
                if ended.any():
                    assert [x[0] * 8 for x in infos["final_obs"][infos["_final_obs"]]] == lengths[ended].tolist()
                    assert (infos["episode"]["l"][ended] == lengths[ended]).all()


def test_an_agent_that_falls_between_decisions_is_reported_with_the_next():
    with contextlib.closing(to_gymnasium("mock:3DBall")) as env:
        env.reset(seed=1)
        outcomes = [env.step(np.ones((12, 2)))[1:3] for _ in range(40)]
    rewards, terminated = map(np.array, zip(*outcomes, strict=True))
    assert terminated.any(axis=0).all()
    assert (rewards[terminated] == -1).all()
    assert rewards[~terminated] == pytest.approx(0.1)


def test_in_the_parallel_api_an_agent_is_out_from_its_end_to_the_reset():
    with contextlib.closing(to_pettingzoo("mock:Scripted", environment_parameters={"teams": 2})) as env:
        for _ in range(2):
            seen, infos = env.reset()
            assert list(seen) == env.agents == [f"Scripted_{number}" for number in range(8)]
            assert infos["Scripted_0"]["action_mask"].tolist() == [1, 1]
            returns, endings, steps = dict.fromkeys(seen, 0), {}, 0
            while env.agents:
                acting = list(env.agents)
                seen, rewards, terminated, truncated, infos = env.step(
                    {x: env.action_space(x).sample() for x in acting}
                )
                assert all(list(each) == acting for each in (seen, rewards, terminated, truncated, infos))
                steps += 1
                returns = {agent: so_far + rewards.get(agent, 0) for agent, so_far in returns.items()}
                endings |= {x: (steps, seen[x][0] * 8, truncated[x]) for x in acting if x not in env.agents}
            assert list(returns.values()) == [3, 3, 4, 4, 1, 1, 0, 0]
            assert [endings[agent] for agent in returns] == ([(4, 4, False)] * 2 + [(8, 8, True)] * 2) * 2
        assert env.step({}) == ({}, {}, {}, {}, {})
        with pytest.raises(unity_bridge.BridgeError, match=r"Call reset"):
            env.step({"Scripted_0": env.action_space("Scripted_0").sample()})


def test_teammates_that_leave_early_need_the_parallel_api():
    with contextlib.closing(to_pettingzoo("mock:Breach", env_args=["--agents", 6])) as env:
        env.reset()
        counts = []
        while env.agents:
            counts.append(env.num_agents)
            env.step({agent: 2 for agent in env.agents})
        assert counts[0] == env.max_num_agents == 6
    env = to_gymnasium("mock:Breach")
    env.action_space.seed(0)
    with pytest.raises(unity_bridge.BridgeError, match=r"cannot be stepped together.*to_pettingzoo"):
        for _ in range(100):
            env.step(env.action_space.sample())
    with pytest.raises(unity_bridge.BridgeError, match="is closed"):
        env.reset()


def test_one_of_several_behaviours_is_chosen_and_a_bad_action_costs_nothing():
    several = {"environment_parameters": {"asymmetric": 1}}
    with pytest.raises(unity_bridge.BridgeError, match=r"Runner, Sprinter\. Choose one"):
        to_gymnasium("mock:Scramble", **several)
    with contextlib.closing(to_gymnasium("mock:Scramble", behavior="Sprinter", **several)) as env:
        good = env.action_space.sample()
        for bad, expected in ((good[1:], "do not fit"), (good * np.nan, "NaN")):
            with pytest.raises(unity_bridge.BridgeError, match=expected):
                env.step(bad)
        assert env.observation_space.contains(env.step(good)[0])


def test_a_new_agent_takes_an_ended_ones_slot_and_one_more_is_refused():
    def team(agents, endings, rewards):
        seen = random_observations(spec_of(), len(agents), np.random.default_rng(0))
        return Team("Test", spec_of(), steps_of(agents, endings, rewards, seen))

    slots = AgentSlots([team([5, 6], [0, 0], [0, 0])], restarts_agents=True)
    slots.begin_step()
    assert slots.record(team([5, 6, 9], [1, 0, 0], [1, 2, 4])).tolist() == [1, 0]
    assert (slots.reward.tolist(), slots.ending.tolist()) == ([1, 2], [1, 0])
    slots.begin_step()
    with pytest.raises(unity_bridge.BridgeError, match="began with 2 agents"):
        slots.record(team([6, 9, 10], [0, 0, 0], [0, 0, 0]))
