"""Intermediate results share memory, and no result changes for it."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unity_bridge.networks.capture.capturer import Capturer
from unity_bridge.networks.capture.dependencies import dependencies_of
from unity_bridge.networks.capture.playback import playback
from unity_bridge.networks.capture.scratch import Scratch
from unity_bridge.networks.capture.stages import Stage, stages_of
from unity_bridge.networks.capture.tape import Tape, address_of

STEPS = (
    lambda a, b: a + b,
    lambda a, b: a.T - b,
    lambda a, b: a * b[1:2],
    lambda a, b: torch.cat([a, b])[2:6].sin(),
    lambda a, b: a.cos().add_(b.sum()),
    lambda a, b: torch.where(a > b, a, -b),
)


@st.composite
def programs(draw):
    """Each step takes two earlier values. Some of the values are returned."""
    count = draw(st.integers(1, 20))
    steps = [(draw(st.sampled_from(STEPS)), *[draw(st.integers(0, i)) for _ in "ab"]) for i in range(count)]
    return steps, draw(st.lists(st.integers(1, count), min_size=1, max_size=3))


def run(program, x):
    steps, returned = program
    values = [x]
    for step, a, b in steps:
        values.append(step(values[a], values[b]).tanh())
    return [values[each] for each in returned]


@settings(deadline=None, derandomize=True)
@given(st.lists(programs(), min_size=1, max_size=2))
def test_tapes_in_one_scratch_give_the_plain_results_and_their_threads_stay_apart(several):
    x, scratch, captures = torch.zeros(4, 4), Scratch(), []
    for program in several:
        with Tape(2**20) as tape:
            results = run(program, x)
        stages = stages_of(dependencies_of(tape.operations), [500] * len(tape.operations))
        scratch.move_in(tape.operations, stages)
        for main, beside in stages:
            within = dependencies_of([tape.operations[index] for index in main + beside])
            assert all(each >= len(main) for needed in within[len(main) :] for each in needed)
        in_order = [tape.operations[index] for main, beside in stages for index in beside + main]
        captures.append((program, playback(in_order), results))
    x.copy_(torch.linspace(-1, 2, 16).view(4, 4))
    for _, play, _ in captures:
        play()
    for program, _, results in captures:
        assert all(map(torch.equal, results, run(program, x)))


def test_a_long_chain_needs_two_buffers_and_its_result():
    with Tape(2**20) as tape:
        x = torch.ones(8)
        for _ in range(50):
            x = x.sin()
    Scratch().move_in(tape.operations, [Stage(list(range(51)), [])])
    addresses = [address_of(each.results[0]) for each in tape.operations]
    assert len(set(addresses)) == 3
    assert addresses.count(address_of(x)) == 1


def test_a_value_that_only_a_closure_or_numpy_holds_is_kept():
    x = torch.ones(2)

    def step():
        doubled, tripled = x * 2, (x * 3).numpy()
        return (lambda: doubled), tripled, (x + 1 + 1 + 1).sum()

    (doubled, tripled, total), play = Capturer(torch.device("cpu")).capture(step)
    x.fill_(10)
    play()
    assert (doubled().tolist(), tripled.tolist(), total.item()) == ([20, 20], [30, 30], 26)
