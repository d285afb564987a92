"""The search for a rare reward: holding actions, the bonus for what is new, and when both end."""

import numpy as np
import pytest
import torch

from tests.agents.probes import Probe, make_agent
from tests.support.experience import irregular_experience, random_observations, spec_of
from unity_bridge.agents.search import SearchSettings
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED

ENOUGH = SearchSettings.search_finds


def searching(trainer_type="bridge_ppo", spec=None, **keys):
    torch.manual_seed(0)
    return make_agent(trainer_type, spec or spec_of(), search_for_reward=True, **keys)


def play(actor, decisions, mode="explore"):
    """Return, as [decisions, agents], the continuous action and whether it was a repeat."""
    random, state, taken, repeats = np.random.default_rng(0), np.zeros((200, actor.state_size), np.float32), [], []
    for _ in range(decisions):
        observations = random_observations(actor.spec, 200, random)._replace(memory=state)
        chosen = actor.act(observations, torch.device("cpu"), mode)
        assert observations.mask[np.arange(200)[:, None], chosen.action.discrete + np.array([0, 3])].all()
        taken.append(chosen.action.continuous[:, 0])
        repeats.append(actor.repeats(observations))
        state = chosen.memory
    return np.array(taken), np.array(repeats)


def test_half_of_the_episodes_hold_most_actions_and_never_a_forbidden_one():
    agent = searching()
    taken, repeats = play(agent.actor, 60)
    assert np.array_equal(taken[1:] == taken[:-1], repeats[1:]) and not repeats[0].any()
    holds = repeats.any(axis=0)
    assert 0.4 < holds.mean() < 0.6 and 0.68 < repeats[:, holds].mean() < 0.78
    assert not play(agent.actor, 5, "sample")[1].any()
    agent.search.end()
    assert not play(agent.actor, 5)[1].any()


def strength_after(rewards, ending=TRUNCATED, episodes=ENOUGH):
    """Return the strength after episodes that each pay these rewards."""
    agent, length = searching(), len(rewards)
    data = irregular_experience(agent, ticks=10).rows(np.zeros(length * episodes, int))
    columns = (np.float32(rewards), np.arange(length), np.append([CONTINUES] * (length - 1), ending))
    reward, step, endings = (np.tile(each, episodes) for each in columns)
    agent.search.notice(data._replace(reward=reward, step=step, ending=endings))
    assert float(agent.actor.holding.chance) == pytest.approx(agent.search.strength)
    return agent.search.strength


@pytest.mark.parametrize("unit", [1e-3, 100])
@pytest.mark.parametrize(
    ("rewards", "ending", "strength"),
    [
        pytest.param([0] * 9, TERMINATED, 1, id="nothing"),
        pytest.param([-0.6, *[-1] * 7, -0.4], TRUNCATED, 1, id="a time penalty, with partial first and last decisions"),
        pytest.param([-1] * 9, TERMINATED, 0, id="a goal that ends the time penalty"),
        pytest.param([-1] * 8 + [50], TERMINATED, 0, id="a paid goal"),
        pytest.param([0] * 8 + [-1], TERMINATED, 0.75, id="a penalty"),
        pytest.param([1] * 9, TERMINATED, 0, id="pay for staying alive"),
        pytest.param(range(-9, 0), TRUNCATED, 0, id="a cost that varies"),
    ],
)
def test_it_ends_once_the_rewards_have_something_to_teach(rewards, ending, strength, unit):
    assert strength_after(unit * np.array(rewards), ending) == strength


def test_it_fades_with_the_finds_or_the_run_and_a_checkpoint_keeps_that():
    assert strength_after([0, 0, 1], episodes=ENOUGH // 2) == 0.5
    agent, resumed, strengths = searching(), searching(), []
    for progress in (0.5, 0.625, 0.0):
        agent.search.follow(progress)
        strengths.append(agent.search.strength)
    assert strengths == [1, 0.5, 0.5]
    resumed.load_state_dict(agent.state_dict())
    assert resumed.search.strength == float(resumed.actor.holding.chance) == 0.5


def test_ppo_gives_no_credit_for_an_action_that_was_only_repeated():
    agent = searching()
    data = irregular_experience(agent).in_episode_order()
    repeats = agent.actor.repeats(data.observations)[data.obs_index]
    assert repeats.any() and np.array_equal(agent.prepare(data).targets.advantage == 0, repeats)


def test_a_new_observation_earns_more_than_a_known_one_and_the_bonus_sums_to_nothing():
    search = searching().search
    known = torch.eye(3)[torch.arange(64) % 2]
    for _ in range(150):
        search.bonus([known], 64)
    bonus = search.bonus([torch.cat([known, torch.eye(3)[2:]])], 64)
    assert bonus[-1] > 2 > 1 > bonus[:-1].max() and abs(bonus.sum()) < 1e-3


def test_ppo_prefers_the_step_that_leads_somewhere_new_until_the_search_ends():
    agent = searching(spec=spec_of(actions=ActionSpec(1)), lambd=0.0, learning_rate=0.0)
    data = irregular_experience(agent).in_episode_order()
    (seen,), memory = data.observations.sensors, data.observations.memory
    seen[:], memory[:], data.reward[:] = 0.1, 0, 0
    seen[data.next_obs_index[7]] = 3
    assert agent.prepare(data).targets.advantage.argmax() == 7
    (done := searching(spec=agent.blueprint.spec)).search.end()
    assert not done.prepare(data).targets.advantage.any()


@pytest.mark.parametrize("trainer_type", ["bridge_ppo", "bridge_auto"])
def test_it_finds_a_reward_that_takes_fifteen_equal_choices(trainer_type):
    """Choices that are drawn anew would find it in one episode of 32,768."""
    streak = np.zeros(64)

    def pay(sign, age, actions):
        streak[:] = (streak if age else 0) + actions.discrete[:, 0]
        return 1.0 * (streak == 15)

    probe = Probe(pay, length=15, actions=ActionSpec(0, (2,)))
    agent = probe.teach(searching(trainer_type, probe.spec), rounds=30)
    assert agent.search.get_extra_state()[1] >= 1
