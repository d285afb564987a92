"""Every observation here is 100 * episode + step, and so is the reward and the action taken on it."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.experience import spec_of, steps_of
from unity_bridge.experience.assembler import Assembler
from unity_bridge.experience.priorities import SumTree
from unity_bridge.experience.replay import ReplayBuffer, replay_bytes
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED, Actions, Choices, Observations
from unity_bridge.experience.tables import as_floats

SPEC = spec_of(
    SensorSpec("a", (1,)), SensorSpec("b", (2, 3)), SensorSpec("eye", (1, 2, 2), "image"), actions=ActionSpec(1, (2,))
)
GAMMA = 0.5
seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)


def observations_of(code):
    pixels = np.full((1, 1, 2, 2), code % 256, np.uint8)
    number = np.full((1, 1), code, np.float32)
    return Observations(
        (number, np.full((1, 2, 3), -code, np.float32), pixels), np.array([[True, code % 2 == 0]]), number
    )


def ending_of(episode):
    return TERMINATED if episode % 2 else TRUNCATED


def chunks_of(lengths, agents=1, seed=0, chance_of_cut=0.4):
    """These episodes, played by interleaved agents that reuse their ids, and cut at random."""
    random, assembler = np.random.default_rng(seed), Assembler()
    queues = [
        [(e, step) for e in range(agent, len(lengths), agents) for step in range(lengths[e] + 1)]
        for agent in range(agents)
    ]
    while live := [agent for agent in range(agents) if queues[agent]]:
        agent = random.choice(live)
        episode, step = queues[agent].pop(0)
        code, ending = 100 * episode + step, ending_of(episode) if step == lengths[episode] else CONTINUES
        assembler.saw(steps_of([agent], [ending], [code - 1], observations_of(code)))
        if ending == CONTINUES:
            assembler.chose(Choices(Actions(np.float32([[code]]), np.array([[step % 2]])), *np.zeros((3, 1))))
        if (random.random() < chance_of_cut or not any(queues)) and (chunk := assembler.take()) is not None:
            yield chunk


def filled(lengths, capacity=1000, alpha=None, **cutting):
    replay = ReplayBuffer(SPEC, capacity, 1, alpha)
    for chunk in chunks_of(lengths, **cutting):
        replay.add(chunk)
    return replay


def codes(sample, places):
    rows = places if sample.layout is None else sample.layout.ravel()[places]
    return sample.observations.sensors[0][rows, 0].astype(int)


def assert_sound(sample, lengths, n_step, whole):
    """Each row is a real decision, and its return stays within its episode."""
    number, table, pixels = sample.observations.sensors
    seen = number[:, 0]
    assert (table == -seen[:, None, None]).all()
    assert (pixels[:, 0, 0, 0] == seen % 256).all()
    assert (sample.observations.mask[:, 1] == (seen % 2 == 0)).all()
    now, later = codes(sample, sample.now), codes(sample, sample.later)
    assert (sample.action.continuous[:, 0] == now).all()
    for first, last, reward, discount in zip(now, later, sample.reward, sample.discount, strict=True):
        episode, count = first // 100, last - first
        longest = min(n_step, lengths[episode] - first % 100)
        assert count == longest if whole else 1 <= count <= longest
        assert reward == pytest.approx(sum(GAMMA**k * (first + k) for k in range(count)))
        truly_ended = last % 100 == lengths[episode] and ending_of(episode) == TERMINATED
        assert discount == (0 if truly_ended else GAMMA**count)


def frequencies(replay, count=40_000):
    sample = replay.sample(count, np.random.default_rng(0), GAMMA)
    found, counts = np.unique(codes(sample, sample.now), return_counts=True)
    return dict(zip(found.tolist(), counts / count, strict=True))


def prioritize(replay, by_code):
    sample = replay.sample(2000, np.random.default_rng(1), GAMMA)  # with many duplicates
    replay.set_priorities(sample, np.array([by_code(code) for code in codes(sample, sample.now)], float))


LENGTHS = st.lists(st.integers(1, 12), min_size=1, max_size=8)


@seeded
@given(LENGTHS, st.integers(1, 4), st.integers(0, 99), st.sampled_from([1, 3, 50]))
def test_interleaved_chunks_equal_whole_episodes(lengths, agents, seed, n_step):
    replay = filled(lengths, agents=agents, seed=seed)
    sample = replay.sample(1500, np.random.default_rng(0), GAMMA, n_step)
    assert replay.size == sum(lengths)
    assert set(codes(sample, sample.now)) == {
        100 * e + step for e, length in enumerate(lengths) for step in range(length)
    }
    assert len(replay.get_state()["sensor_2"]) == sum(lengths) + len(lengths)  # each image once
    assert_sound(sample, lengths, n_step, whole=True)


@seeded
@given(
    LENGTHS,
    st.integers(1, 4),
    st.sampled_from([1, 2, 3, 7, 12, 13, 32]),
    st.sampled_from([None, 0.6]),
    st.sampled_from([0.0, 0.4, 1.0]),
)
def test_nothing_crosses_an_episode_at_any_capacity_or_fill(lengths, agents, capacity, alpha, chance_of_cut):
    replay, random = ReplayBuffer(SPEC, capacity, 1, alpha), np.random.default_rng(0)
    for chunk in chunks_of(lengths, agents, chance_of_cut=chance_of_cut):
        replay.add(chunk)
        assert 1 <= replay.size <= capacity
        assert_sound(replay.sample(6, random, GAMMA, 3), lengths, 3, whole=False)
        assert_sound(replay.sample(3, random, GAMMA, 2, sequence_length=4, burn_in=2), lengths, 2, whole=False)
    found = frequencies(replay, 2000)
    assert len(found) == replay.size
    assert chunk.action.continuous[-1, 0] in found


def test_an_exactly_full_buffer_holds_all_and_one_more_evicts_the_oldest():
    assert set(frequencies(filled([5], capacity=5))) == {0, 1, 2, 3, 4}
    assert set(frequencies(filled([6], capacity=5))) == {1, 2, 3, 4, 5}


def test_sequences_have_their_burn_in_and_their_stored_state():
    sample = filled([20, 20], agents=2).sample(200, np.random.default_rng(0), GAMMA, sequence_length=4, burn_in=3)
    for index, path in enumerate(sample.layout):
        learned = codes(sample, sample.now[sample.draw == index])
        begins = max(learned[0] - 3, learned[0] // 100 * 100)
        whole = list(range(learned[0], min(learned[0] + 4, learned[0] // 100 * 100 + 20)))
        assert learned.tolist() == (whole if learned[0] % 100 else whole[: len(learned)])  # cut by the episode's start
        shown = sample.observations.sensors[0][path, 0]
        assert shown[: learned[-1] - begins + 2].tolist() == list(range(begins, learned[-1] + 2))
        assert sample.observations.memory[path[0], 0] == begins
    blank = ReplayBuffer(SPEC, 10, memory_size=0)
    blank.add(next(chunks_of([3])))
    assert blank.sample(1, np.random.default_rng(0), GAMMA, sequence_length=2).observations.memory.shape[1] == 0


@pytest.mark.parametrize("alpha", [None, 0.6])
def test_sequences_train_every_decision_equally_often(alpha):
    replay = filled([40, 3, 17, 1], agents=2, alpha=alpha)
    sample = replay.sample(20_000, np.random.default_rng(0), GAMMA, sequence_length=16, burn_in=2)
    counts = np.unique(codes(sample, sample.now), return_counts=True)[1]
    assert counts / counts.mean() == pytest.approx(np.ones(61), abs=0.07)


def test_drawing_from_an_empty_buffer_is_a_clear_error():
    with pytest.raises(ValueError, match="empty"):
        ReplayBuffer(SPEC, 4).sample(1, np.random.default_rng(0), GAMMA)


@pytest.mark.parametrize("values", [[np.nan], [np.inf], [0.0], [-3.0], [np.nan, -np.inf, 0.0, 1e300, -1e-300, 2.0]])
def test_bad_priorities_leave_it_sound(values):
    replay = filled([6, 6], alpha=1.0)
    prioritize(replay, lambda code: values[code % 100 % len(values)])
    sample = replay.sample(100, np.random.default_rng(0), GAMMA)
    assert_sound(sample, [6, 6], 1, whole=True)
    assert ((sample.weight >= 0) & (sample.weight <= 1)).all()


@seeded
@given(
    st.sampled_from([1, 5, 32, 33, 1500]), st.lists(st.tuples(st.integers(0, 1499), st.integers(-12, 12)), min_size=1)
)
def test_draws_at_the_edges_land_on_a_filled_slot(size, entries):
    tree, weights = SumTree(size), np.zeros(size)
    for slot, exponent in entries:
        weights[slot % size] = 10.0**exponent
    tree.set(np.arange(size), weights)
    masses = np.array([0, tree.total, np.nextafter(tree.total, 0), *np.cumsum(weights)[weights > 0]])
    assert (weights[tree.find(masses)] > 0).all()


def test_the_tree_does_not_drift_over_millions_of_updates():
    tree, random = SumTree(5000), np.random.default_rng(0)
    for _ in range(500):
        tree.set(random.integers(5000, size=4000), 10.0 ** random.uniform(-12, 12, 4000))
    tree.set(np.arange(5000), 1e-12)
    assert tree.total == pytest.approx(5000e-12, rel=1e-12, abs=0)


def test_a_priority_for_an_overwritten_slot_is_ignored():
    replay, chunks = ReplayBuffer(SPEC, 4, 1, alpha=1.0), list(chunks_of([12], chance_of_cut=1))
    for chunk in chunks[:4]:
        replay.add(chunk)
    stale = replay.sample(2, np.random.default_rng(0), GAMMA)
    for chunk in chunks[4:]:
        replay.add(chunk)
    replay.set_priorities(stale, np.full(2, 1e9))
    assert frequencies(replay) == pytest.approx(dict.fromkeys([8, 9, 10, 11], 0.25), abs=0.01)


def test_frequencies_follow_the_priorities_also_after_a_restore():
    replay = filled([9], capacity=4, alpha=0.5)
    prioritize(replay, lambda code: (code - 4) ** 2)
    file = io.BytesIO()
    np.savez(file, **replay.get_state())
    same, larger, smaller = (ReplayBuffer(SPEC, capacity, 1, 0.5) for capacity in (4, 50, 2))
    for restored in (same, larger, smaller):
        restored.set_state(np.load(io.BytesIO(file.getvalue())))
    for each in (replay, same, larger):
        assert frequencies(each) == pytest.approx({5: 0.1, 6: 0.2, 7: 0.3, 8: 0.4}, abs=0.01)
    assert frequencies(smaller) == pytest.approx({7: 3 / 7, 8: 4 / 7}, abs=0.01)
    sample = same.sample(100, np.random.default_rng(0), GAMMA, beta=1.0)
    np.testing.assert_allclose(sample.weight, 1 / (codes(sample, sample.now) - 4), rtol=1e-6)
    larger.add(next(chunks_of([3], chance_of_cut=0)))
    assert set(frequencies(larger)) == {0, 1, 2, 5, 6, 7, 8}


def test_changing_the_callers_arrays_changes_nothing():
    replay, (chunk,) = ReplayBuffer(SPEC, 10, 1), chunks_of([4], chance_of_cut=0)
    replay.add(chunk)
    for array in (*chunk.observations.sensors, chunk.observations.mask, chunk.reward, *chunk.action):
        array[:] = 0
    assert_sound(replay.sample(50, np.random.default_rng(0), GAMMA), [4], 1, whole=True)


def test_the_stated_size_is_the_real_one_until_a_grid_needs_floats():
    replay = filled([30], capacity=9)
    assert sum(column.nbytes for name, column in replay.get_state().items() if name != "counters") == replay_bytes(
        SPEC, 9, 1, False
    )
    (chunk,) = chunks_of([1], chance_of_cut=0)
    replay.add(
        chunk._replace(
            observations=chunk.observations._replace(
                sensors=(*chunk.observations.sensors[:2], np.full((2, 1, 2, 2), -7.5, np.float32))
            )
        )
    )
    number, _, pixels = replay.sample(200, np.random.default_rng(0), GAMMA).observations.sensors
    np.testing.assert_array_equal(
        pixels[:, 0, 0, 0], np.where(number[:, 0] < 2, -7.5, as_floats(number[:, 0].astype(np.uint8)))
    )
