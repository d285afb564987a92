"""A step that is shared between two cores gives, bit for bit, what it gives on one."""

import threading
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unity_bridge.learning import devices
from unity_bridge.networks.capture import parallel
from unity_bridge.networks.capture.dependencies import dependencies_of
from unity_bridge.networks.capture.parallel import ParallelPlayback
from unity_bridge.networks.capture.stages import Stage, stages_of
from unity_bridge.networks.capture.tape import Tape


@st.composite
def graphs(draw):
    costs = draw(st.lists(st.sampled_from([1, 30, 500]), min_size=1, max_size=40))
    return [
        draw(st.sets(st.integers(0, index - 1), max_size=2)) if index else set() for index in range(len(costs))
    ], costs


@given(graphs())
def test_each_operation_runs_once_and_after_all_that_it_needs(graph):
    dependencies, costs = graph
    done = []
    for stage in stages_of(dependencies, costs):
        for half in stage:
            assert all(dependencies[index] <= {*done, *half[:place]} for place, index in enumerate(half))
        done += stage.main + stage.beside
    assert sorted(done) == list(range(len(costs)))


def test_two_chains_with_a_shared_start_and_end_get_a_thread_each_if_that_pays():
    dependencies = [set(), {0}, {0}, {1}, {2}, {3, 4}]
    assert stages_of(dependencies, [1, 600, 500, 600, 500, 1]) == [
        Stage([0], []),
        Stage([1, 3], [2, 4]),
        Stage([5], []),
    ]
    assert stages_of(dependencies, [1, 6, 5, 6, 5, 1]) == [Stage([0, 1, 2, 3, 4, 5], [])]


def test_what_an_operation_changes_in_passing_counts():
    x, mean, variance = torch.ones(4, 2), torch.zeros(2), torch.ones(2)
    with Tape(2**20) as tape:
        first = torch.randn(2)
        scaled = mean * 2
        torch.nn.functional.batch_norm(x, mean, variance, training=True)
        torch.randn_like(scaled)
        first[:1].add_(variance[:1])
    assert dependencies_of(tape.operations) == [set(), set(), {1}, {0}, {0, 2}]


def timed_playback(monkeypatch, seconds_of):
    """A step that takes `seconds_of(shared)`, where `shared` says which of its plays so far were on two cores."""
    now, shared = [0.0], []

    def step():
        shared.append(threading.current_thread() is not threading.main_thread())
        now[0] += seconds_of(shared)

    monkeypatch.setattr(parallel, "time", SimpleNamespace(perf_counter=lambda: now[0]))
    monkeypatch.setattr(parallel, "_CORES", 1024)
    return ParallelPlayback([(lambda: None, step)], step), shared


def test_it_keeps_to_one_core_while_that_is_quicker_and_then_goes_back(monkeypatch):
    play, shared = timed_playback(monkeypatch, lambda shared: seconds_if_shared if shared[-1] else 2)
    for seconds_if_shared, wanted in ((3, False), (1, True), (3, False)):  # noqa: B007
        for _ in range(250):
            play()
        assert shared[-100:].count(wanted) >= 98


def test_a_slow_first_play_or_a_hiccup_does_not_cost_the_second_core(monkeypatch):
    play, shared = timed_playback(monkeypatch, lambda shared: 50 if len(shared) in (1, 10, 11) else 2 - shared[-1])
    for _ in range(30):
        play()
    assert shared.count(False) == 1


def test_two_cores_that_are_quick_only_now_and_then_are_not_taken(monkeypatch):
    play, shared = timed_playback(monkeypatch, lambda shared: (4 if shared.count(True) % 3 else 1) if shared[-1] else 2)
    for _ in range(500):
        play()
    assert shared.count(True) <= 10


@pytest.mark.parametrize(("players", "shares"), [(0, True), (3, True), (4, False), (8, False)])
def test_the_second_core_is_left_to_players_that_fill_the_machine(monkeypatch, players, shares):
    play, shared = timed_playback(monkeypatch, lambda shared: 2 - shared[-1])
    monkeypatch.setattr(devices, "_cores", lambda: 4)
    with devices.update_threads(heavy=False, running_players=players):
        play()
    play()
    assert shared == [shares, True]


def test_a_core_that_is_lent_is_used_again_as_soon_as_it_is_free(monkeypatch):
    (play, shared), in_use = timed_playback(monkeypatch, lambda shared: 2 - shared[-1]), [True, False, True]
    monkeypatch.setattr(parallel, "_CORES", 2 * torch.get_num_threads())
    with parallel.lending_a_core(lambda: in_use[len(shared)]):
        for _ in in_use:
            play()
    assert shared == [False, True, False]


def test_an_error_in_the_other_thread_is_raised():
    with pytest.raises(ZeroDivisionError):
        ParallelPlayback([(lambda: None, lambda: 1 / 0)], lambda: None).play(shares=True)
