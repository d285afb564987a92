import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.experience import random_views, spec_of, steps_of
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.memories import Memories
from unity_bridge.experience.steps import CONTINUES, Actions, Choices, Views, in_player

# Per agent and message: absent, deciding, ending in either way, or ending and then deciding again.
ENTRIES = st.sampled_from([(), (0,), (0,), (0,), (1,), (2,), (1, 0), (2, 0)])
MESSAGES = st.tuples(
    st.integers(0, 1),
    st.lists(ENTRIES, min_size=3, max_size=3),
    st.sampled_from(["answer", "answer", "take first", "take after", "abandon", "spoil"]),
)


def numbered_steps(player, entries, first):
    """Each entry's observation is a serial number, and so is its reward."""
    agents = [agent for agent, endings in enumerate(entries) for _ in endings]
    serial = np.arange(first, first + len(agents), dtype=np.float32)
    views = Views((serial[:, None],), np.ones((len(agents), 0), bool), np.zeros((len(agents), 0), np.float32))
    return steps_of(
        in_player(player, np.array(agents)), [each for endings in entries for each in endings], serial, views
    )


class PerAgentLoop:
    def __init__(self):
        self.open, self.rows, self.streams = {}, [], 0

    def see(self, steps):
        for agent, ending, serial, spoiled in zip(steps.agent, steps.ending, steps.reward, steps.spoiled, strict=True):
            if agent in self.open:
                stream, step, score, seen, was_spoiled = self.open.pop(agent)
                if not (spoiled or was_spoiled):
                    self.rows.append((stream, step, seen, -seen, serial, serial, score + serial, ending))
                if ending == CONTINUES:
                    self.open[agent] = (stream, step + 1, score + serial, serial, spoiled or was_spoiled)
            elif ending == CONTINUES:
                self.open[agent] = (self.streams, 0, 0.0, serial, spoiled)
                self.streams += 1


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(MESSAGES, max_size=25))
def test_transitions_equal_a_loop_over_each_agent(messages):
    assembler, expected, chunks, serial = Assembler(), PerAgentLoop(), [], 1
    for player, entries, then in messages:
        steps = numbered_steps(player, entries, serial)
        if not len(steps.agent):
            continue
        serial += len(steps.agent)
        steps.spoiled[0] = then == "spoil"
        assembler.saw(steps)
        expected.see(steps)
        if then == "abandon":
            chunks.append(assembler.abandon(player))
            expected.open = {agent: state for agent, state in expected.open.items() if agent >> 32 != player}
            continue
        if then == "take first":
            chunks.append(assembler.take())
        seen = steps.reward[steps.ending == CONTINUES]
        assembler.chose(Choices(Actions(-seen[:, None], np.zeros((len(seen), 0), int)), seen, np.zeros(len(seen), int)))
        if then == "take after":
            chunks.append(assembler.take())
    chunks = [chunk for chunk in (*chunks, assembler.take()) if chunk is not None]
    rows = []
    if chunks:
        data = transitions.join(chunks).compacted()
        seen = data.views.sensors[0][:, 0]
        columns = (
            data.stream,
            data.step,
            seen[data.view],
            data.action.continuous[:, 0],
            seen[data.next_view],
            data.reward,
            data.score,
            data.ending,
        )
        rows = list(zip(*columns, strict=True))
    assert rows == expected.rows


def test_memory_ends_with_the_episode_even_within_one_message():
    memories = Memories(1)
    memories.store(np.array([7, 3]), np.array([[70.0], [30.0]], np.float32))
    assert memories.recall(np.array([7, 7, 3, 9]), np.array([1, 0, 0, 0])).ravel().tolist() == [70, 0, 30, 0]
    memories.forget(0)
    assert memories.recall(np.array([3]), np.array([0])).item() == 0


def test_images_are_bytes_only_where_that_loses_nothing():
    camera = (np.arange(256, dtype=np.float32) / 255).reshape(1, 1, 16, 16)
    counts = camera * 3 - 1
    assert tables.as_bytes_if_exact(camera).dtype == np.uint8
    joined = tables.concatenate([tables.as_bytes_if_exact(camera), tables.as_bytes_if_exact(counts)])
    np.testing.assert_array_equal(joined, np.concatenate([camera, counts]))


def test_losing_a_player_keeps_the_answers_given_to_another_since_the_last_take():
    assembler, spec, random = Assembler(), spec_of(), np.random.default_rng(0)
    for answer in range(3):
        assembler.saw(steps_of([7], [CONTINUES], [0], random_views(spec, 1, random)))
        data = assembler.take()
        assembler.chose(Choices(Actions(np.zeros((1, 2)), np.zeros((1, 2))), np.array([answer]), np.zeros(1)))
        assembler.abandon(player=1)
    assert data.log_prob.tolist() == [1]
