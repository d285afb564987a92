"""Team steps from agents' rows, against a plain account of what happened."""

import numpy as np
import pytest

from tests.support.experience import spec_of, steps_of
from unity_bridge.agents.team_replay import split_members
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.joint import TeamAssembler, joint_spec
from unity_bridge.experience.replay import ReplayBuffer
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Actions, Choices, Observations

SPEC = spec_of(SensorSpec("who and when", (2,)), actions=ActionSpec(1))


class Scene:
    """Each agent sees its id and the tick, and acts its id."""

    def __init__(self):
        self.assembler, self.tick = Assembler(), 0

    def send(self, entries):
        """(agent, group, ending, reward, group reward)"""
        self.tick += 1
        agents, group, ending, reward, group_reward = np.array(entries).T
        seen = np.column_stack([agents, np.full(len(agents), self.tick)]).astype(np.float32)
        observations = Observations((seen,), np.zeros((len(seen), 0), bool), np.zeros((len(seen), 0), np.float32))
        self.assembler.saw(steps_of(agents, ending, reward, observations, group, group_reward, self.tick))
        own = seen[ending == CONTINUES, :1]
        self.assembler.chose(Choices(Actions(own, own[:, :0].astype(int)), own[:, 0], *np.zeros((2, len(own)), int)))


def random_play(seed, ticks=120):
    """Two teams whose members leave and join. Gives chunks, and each step as (tick, members, reward, ending, next)."""
    random, scene, chunks, account = np.random.default_rng(seed), Scene(), [], []
    teams, ids = {1: [], 2: []}, iter(range(1, 10**6))
    for tick in range(1, ticks):
        entries = []
        for group, members in teams.items():
            ending = random.choice(3, p=[0.85, 0.1, 0.05])
            staying = [agent for agent in members if ending == CONTINUES and random.random() > 0.2]
            ending = ending or (CONTINUES if staying else TERMINATED)
            shared, own = random.integers(5), {agent: random.integers(3) for agent in members}
            entries += [(a, group, ending or TERMINATED, own[a], shared) for a in members if a not in staying]
            teams[group] = staying + [next(ids) for _ in range(random.integers(not staying, 2 if staying else 4))]
            entries += [(a, group, CONTINUES, own.get(a, 0), shared * (a in own)) for a in teams[group]]
            if members:
                following = teams[group] if ending == CONTINUES else members
                account.append((tick - 1, set(members), shared + sum(own.values()), ending, set(following)))
        scene.send(entries)
        if random.random() < 0.3 and (chunk := scene.assembler.take()):
            chunks.append(chunk)
    return chunks, account


def members_in(observations, obs_index):
    member_ids, *team_size = (sensor[obs_index] for sensor in observations.sensors)
    return {int(member_index[0]) for filled, member_index in zip(member_ids, team_size, strict=True) if filled}


def told(data):
    return [
        (
            int(data.observations.sensors[1][data.obs_index[row], 1]),
            members_in(data.observations, data.obs_index[row]),
            data.reward[row],
            data.ending[row],
            members_in(data.observations, data.next_obs_index[row]),
        )
        for row in range(data.size)
    ]


@pytest.mark.parametrize("seed", range(5))
def test_teams_that_shrink_and_grow_come_out_as_they_played(seed):
    (chunks, account), assembler = random_play(seed), TeamAssembler(1, one_policy=False)
    found = [step for chunk in chunks if (joint := assembler.add(chunk)) for step in told(joint)]
    assert all(step in account for step in found)
    assert all(found.count(step) == 1 for step in account if step[0] < 95)


def test_the_group_reward_is_taken_from_the_last_to_leave():
    scene = Scene()
    scene.send([(1, 1, CONTINUES, 0, 0), (2, 1, CONTINUES, 0, 0)])
    scene.send([(2, 1, TERMINATED, 0, 0)])
    scene.send([(1, 1, TRUNCATED, 0, 7)])
    assert told(TeamAssembler(2, one_policy=False).add(scene.assembler.take())) == [(1, {1, 2}, 7, TRUNCATED, {1})]


def test_a_member_that_decides_rarely_loses_no_step():
    scene, assembler, joints = Scene(), TeamAssembler(2, one_policy=False), []
    for tick in range(22):
        scene.send([(1, 1, CONTINUES, 0, 1), *[(2, 1, CONTINUES, 0, 5)] * (tick % 5 == 0)])
        if (chunk := scene.assembler.take()) and (joint := assembler.add(chunk)):
            joints.append(joint)
    data = transitions.join(joints)
    assert data.step.tolist() == list(range(19))
    assert set(data.reward) == {1}


def test_a_restarted_players_teams_are_new_teams():
    scene, assembler = Scene(), TeamAssembler(1, one_policy=False)
    for agent in (1, 2):
        scene.tick = 0
        for _ in range(4):
            scene.send([(agent, 1, CONTINUES, 0, 0)])
        steps = told(assembler.add(scene.assembler.abandon(0)))
        assert [(step[1], step[4]) for step in steps] == [({agent}, {agent})] * 2


def test_a_members_sequence_is_its_own_whatever_slots_it_has_had():
    assembler, replay = TeamAssembler(12, one_policy=False), ReplayBuffer(joint_spec(SPEC, 12, member_ids=True), 60)
    for joint in filter(None, map(assembler.add, random_play(0)[0])):
        replay.add(joint)
    sample = replay.sample(30, np.random.default_rng(0), 0.9, n_step=2, sequence_length=3, burn_in=2)
    split = split_members(sample)
    (seen,) = split.observations.sensors
    for start, length in zip(*split.pieces, strict=True):
        assert (np.diff(seen[start : start + length], axis=0) == [0, 1]).all()
    assert split.pieces[1].max() > 3
    np.testing.assert_array_equal(split.action.continuous[:, 0], tables.take(seen, split.now.cells)[:, 0])
