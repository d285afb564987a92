"""`threaded: true`: the players go on for as long as an update lasts."""

import contextlib
import threading

import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.running.test_direct_loop import assert_only_whole_scripted_episodes, curves
from tests.running.test_teams import SELF_PLAY
from tests.support import reading
from tests.support.commands import behavior
from tests.support.running import launch_of, make_run, train
from unity_bridge.collecting.background import BackgroundCollector
from unity_bridge.collecting.collector import Collector
from unity_bridge.common.errors import PlayerError
from unity_bridge.learning.learner import OFF_POLICY_LEAD, Learner
from unity_bridge.metrics import schema
from unity_bridge.running.policies import policy_of
from unity_bridge.wire.players import Players

AGENTS = 4  # of the Scripted scene


@pytest.fixture
def slow_updates(monkeypatch):
    """Each update lasts until the Collector stops by itself. Gives the size and the lags of each batch."""
    batches, stopped = [], threading.Event()
    run_ahead, collecting, learn = Collector.run_ahead, BackgroundCollector.collecting, Learner.learn

    def run_until_stopped(self, limits, done):
        try:
            run_ahead(self, limits, done)
        finally:
            stopped.set()

    @contextlib.contextmanager
    def collect_to_the_end(self, limits, until):
        stopped.clear()
        with collecting(self, limits, until) as goes_on:
            yield goes_on
            assert stopped.wait(60)

    def note_and_learn(self, data, worker):
        if data is not None:
            batches.append((data.size, set((self.version - data.policy_version).tolist())))
        learn(self, data, worker)

    monkeypatch.setattr(Collector, "run_ahead", run_until_stopped)
    monkeypatch.setattr(BackgroundCollector, "collecting", collect_to_the_end)
    monkeypatch.setattr(Learner, "learn", note_and_learn)
    return batches


def test_on_policy_lag_is_bounded_and_logged_and_a_crash_meanwhile_breaks_no_episode(tmp_path, slow_updates, caplog):
    settings = behavior(threaded=True, max_steps=2000)
    train(tmp_path, "Scripted", settings, env_args=["--fault", "crash@400"])
    sizes, lags = zip(*slow_updates, strict=True)
    assert 150 < max(sizes) <= settings["hyperparameters"]["buffer_size"] + 4 * AGENTS
    assert {1} <= set().union(*lags) <= {0, 1, 2}  # 2 is of decisions whose outcome came a rollout later
    found = curves(tmp_path)
    assert 0 < max(reading.values(found[schema.DIAG_POLICY_LAG])) < 1.1
    assert found[schema.ROLLOUT_TOTAL_STEPS][-1] == (2000, 2000)
    assert "Restarting it" in caplog.text
    assert_only_whole_scripted_episodes(found)


def test_off_policy_keeps_its_update_ratio_and_saves_when_the_last_player_is_lost(tmp_path, slow_updates):
    settings = small("bridge_sac", steps_per_update=10, batch_size=20) | {"threaded": True, "max_steps": 10**6}
    with pytest.raises(PlayerError, match="Player 0 exited"):
        train(tmp_path, "Scripted", settings, env_args=["--fault", "crash@300"], max_lifetime_restarts=0)
    assert OFF_POLICY_LEAD / 2 < max(size for size, _ in slow_updates) <= OFF_POLICY_LEAD + 4 * AGENTS
    saved = torch.load(tmp_path / "run" / "Scripted" / "checkpoint.pt")
    assert saved["step"] == sum(size for size, _ in slow_updates) > 300 * AGENTS - 2 * OFF_POLICY_LEAD
    assert saved["updates"] == pytest.approx((saved["step"] - 20) / 10, abs=1)


def test_a_new_behaviour_waits_for_the_loops_own_thread_and_a_reset_drops_the_lead(tmp_path):
    run, asked = make_run(tmp_path / "run", behavior()), []

    def policy_for(spec, team):
        asked.append(spec.name)
        return policy_of(Learner(spec, run))

    with contextlib.closing(Players(launch_of(tmp_path, "Scripted"))) as players, contextlib.closing(run.metrics):
        collector = Collector(players, policy_for, answers_at_once=True)
        collector.run_ahead({}, lambda: False)
        assert asked == []
        while not collector.collect({}).new_behaviors:
            pass
        collector.run_ahead({}, lambda: False)
        assert asked == []
        collector.collect({})
        assert asked == ["Scripted"]
        collector.run_ahead({"Scripted": 100}, lambda: False)
        assert 50 < collector.collect({"Scripted": 1}).transitions["Scripted"].size <= 100 + 4 * AGENTS

        collector.run_ahead({"Scripted": 100}, lambda: False)
        collector.set_parameters(b"", reset=True)
        while not (after := collector.collect({"Scripted": 20}).transitions):
            pass
        assert after["Scripted"].size <= 20 + 4 * AGENTS


def test_self_play_changes_teams(tmp_path):
    settings = behavior(threaded=True, self_play=SELF_PLAY, max_steps=1500)
    (learner,) = train(tmp_path, "RockPaperScissors", settings).values()
    assert (learner.step, learner.updates > 0) == (1500, True)
    assert torch.load(tmp_path / "run" / learner.name / "checkpoint.pt")["around"]["self_play"]["changes"] >= 2
