from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.experience import random_observations, spec_of, steps_of
from unity_bridge.experience import assembler as assembler_module
from unity_bridge.experience import idle_agents, tables, transitions
from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.memories import Memories
from unity_bridge.experience.steps import CONTINUES, Actions, Choices, Observations, in_player

# Per agent and message: any order of decisions (0) and endings.
ENTRIES = st.one_of(st.just([0]), st.lists(st.sampled_from([0, 0, 1, 2]), max_size=3))
MESSAGES = st.tuples(
    st.integers(0, 2),
    st.lists(ENTRIES, min_size=3, max_size=3),
    st.booleans(),  # whether its first entry is invalid
    st.lists(st.sampled_from(["answer", "take", "take", "abandon 0", "abandon 1"]), max_size=3),
)


def numbered_steps(player, entries, first):
    """Each entry's observation is a serial number, and so is its reward."""
    agents = [agent for agent, endings in enumerate(entries) for _ in endings]
    serial = np.arange(first, first + len(agents), dtype=np.float32)
    observations = Observations(
        (serial[:, None],), np.ones((len(agents), 0), bool), np.zeros((len(agents), 0), np.float32)
    )
    return steps_of(
        in_player(player, np.array(agents)), [each for endings in entries for each in endings], serial, observations
    )


class PerAgentLoop:
    """An episode is known by the serial number of its first entry."""

    def __init__(self):
        self.open, self.rows = {}, []

    def see(self, steps):
        for agent, ending, serial, invalid in zip(steps.agent, steps.ending, steps.reward, steps.invalid, strict=True):
            episode, step, episode_return = serial, 0, 0.0
            if agent in self.open:
                episode, step, episode_return, seen, was_invalid = self.open.pop(agent)
                if not (invalid or was_invalid):
                    self.rows.append((episode, step, seen, -seen, serial, serial, episode_return + serial, ending))
                step, episode_return = step + 1, episode_return + serial
            if ending == CONTINUES:
                self.open[agent] = (episode, step, episode_return, serial, invalid)

    def abandon(self, player, unanswered):
        self.open = {agent: state for agent, state in self.open.items() if agent >> 32 != player}
        self.rows = [row for row in self.rows if row[2] not in unanswered]


def answer(assembler, seen):
    seen = np.array(seen, np.float32)
    assembler.chose(
        Choices(Actions(-seen[:, None], np.zeros((len(seen), 0), int)), seen, *np.zeros((2, len(seen)), int))
    )


def assembled(messages):
    """What the Assembler and the loop make of them. As on the wire, a player is answered before it sends again."""
    assembler, expected, chunks, serial, waiting = Assembler(), PerAgentLoop(), [], 1, {}

    def answer_all():
        if seen := [each for serials in waiting.values() for each in serials]:
            answer(assembler, seen)
        waiting.clear()

    for player, entries, spoils, events in messages:
        steps = numbered_steps(player, entries, serial)
        if len(steps.agent):
            if player in waiting:
                answer_all()
            serial += len(steps.agent)
            steps.invalid[0] = spoils
            assembler.saw(steps)
            expected.see(steps)
            waiting[player] = steps.reward[steps.ending == CONTINUES].tolist()
        for event in events:
            if event == "answer":
                answer_all()
            elif event == "take":
                chunks.append(assembler.take())
                assert not assembler.fresh  # or a Collector would take again and again, and never answer
            else:
                chunks.append(assembler.abandon(lost := int(event[-1])))
                expected.abandon(lost, waiting.pop(lost, []))
    answer_all()
    chunks = [chunk for chunk in (*chunks, assembler.take()) if chunk is not None]
    if not chunks:
        return [], expected.rows
    data = transitions.join(chunks).compacted()
    seen = data.observations.sensors[0][:, 0]
    columns = (
        data.episode_id,
        data.step,
        seen[data.obs_index],
        data.action.continuous[:, 0],
        seen[data.next_obs_index],
    )
    return list(zip(*columns, data.reward, data.episode_return, data.ending, strict=True)), expected.rows


@pytest.mark.parametrize("most_silent", [0, 256])
@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(MESSAGES, max_size=15))
def test_transitions_equal_a_loop_over_each_agent_in_any_order_and_with_any_cuts(most_silent, messages):
    with mock.patch.object(assembler_module, "MAX_CARRIED_IDLE", most_silent):
        rows, expected = assembled(messages)
    by_outcome = sorted(rows, key=lambda row: row[4])
    assert [row[1:] for row in by_outcome] == [row[1:] for row in expected]
    pairs = {(ours[0], theirs[0]) for ours, theirs in zip(by_outcome, expected, strict=True)}
    assert len(pairs) == len({episode_id for episode_id, _ in pairs}) == len({episode for _, episode in pairs})
    for episode_id, _ in pairs:
        steps = [row[1] for row in rows if row[0] == episode_id]
        assert steps == sorted(steps)


@pytest.mark.parametrize("entries", [[0, 1], [0, 0]])
def test_a_batch_may_end_on_a_decision_whose_outcome_is_in_the_same_message(entries):
    rows, expected = assembled([(0, [[0]], False, []), (0, [entries], False, ["take"])])
    assert [row[1:] for row in rows] == [row[1:] for row in expected]
    assert len(rows) == 2


def test_vanished_agents_cost_nothing_more_and_one_that_returns_goes_on(monkeypatch):
    assembler, sizes = Assembler(), []

    def exchange(agents):
        observations = random_observations(spec_of(), len(agents), np.random.default_rng(0))
        assembler.saw(steps_of(agents, [CONTINUES] * len(agents), [1] * len(agents), observations))
        answer(assembler, agents)
        return assembler.take()

    exchange([0])
    for first in range(1, 20_000, 100):
        sizes.append(len(exchange([0, *range(first, first + 100)]).observations.mask))
    assert max(sizes) < 600  # the entries that a take handles
    returned = exchange([150])
    assert (returned.step.tolist(), returned.log_prob.tolist()) == ([0], [150])

    monkeypatch.setattr(idle_agents, "MOST_BYTES", 500_000)
    for first in range(20_001, 21_000, 100):
        exchange(list(range(first, first + 100)))
    assert exchange([151, 20_001]).log_prob.tolist() == [20_001]


def remembered(memories, agents, endings, states=()):
    recalled = memories.recall(np.array(agents), np.array(endings)).ravel().tolist()
    memories.store(np.array(agents)[np.array(endings) == CONTINUES], np.array(states, np.float32)[:, None])
    return recalled


def test_memory_ends_with_the_episode_even_within_one_message():
    memories = Memories(1)
    assert remembered(memories, [7, 3, 5], [0, 0, 0], [70, 30, 50]) == [0, 0, 0]
    assert remembered(memories, [7, 7, 3, 3, 5, 5], [1, 0, 0, 1, 0, 0], [71, 31, 51, 52]) == [70, 0, 30, 30, 50, 50]
    assert remembered(memories, [7, 3, 5], [0, 0, 0], [1, 1, 1]) == [71, 0, 52]
    memories.forget(0)
    assert remembered(memories, [3], [0], [1]) == [0]


def test_images_are_bytes_only_where_that_loses_nothing():
    camera = (np.arange(256, dtype=np.float32) / 255).reshape(1, 1, 16, 16)
    counts = camera * 3 - 1
    assert tables.as_bytes_if_exact(camera).dtype == np.uint8
    joined = tables.concatenate([tables.as_bytes_if_exact(camera), tables.as_bytes_if_exact(counts)])
    np.testing.assert_array_equal(joined, np.concatenate([camera, counts]))


def test_losing_a_player_keeps_the_answers_given_to_another_since_the_last_take():
    assembler, spec, random = Assembler(), spec_of(), np.random.default_rng(0)
    for number in range(3):
        assembler.saw(steps_of([7], [CONTINUES], [0], random_observations(spec, 1, random)))
        data = assembler.take()
        assembler.chose(Choices(Actions(np.zeros((1, 2)), np.zeros((1, 2))), np.array([number]), *np.zeros((2, 1))))
        assembler.abandon(player=1)
    assert data.log_prob.tolist() == [1]
