"""By default PPO gathers its next rollout during an update."""

import time

import numpy as np
import pytest
import torch

from tests.running.test_teams import SELF_PLAY
from tests.support.commands import behavior
from tests.support.running import make_run, train
from unity_bridge.agents.ppo import PPO
from unity_bridge.agents.rollout import Rollout
from unity_bridge.collecting.collector import Collector
from unity_bridge.learning.learner import Learner

STEPS = {"max_steps": 1600, "summary_freq": 800}
SEARCHING = {"batch_size": 50, "buffer_size": 200, "search_for_reward": True}


@pytest.fixture
def lags(monkeypatch):
    """Gives the commonest lag of each batch."""
    seen, learn = [], Learner.learn

    def note_and_learn(self, data, worker):
        seen.append(int(np.median(self.version - data.policy_version)))
        learn(self, data, worker)

    monkeypatch.setattr(Learner, "learn", note_and_learn)
    return seen


def slowed(function):
    return lambda *arguments: (time.sleep(0.003), function(*arguments))[1]


@pytest.mark.parametrize("trainer", ["bridge_ppo", "bridge_mappo"])
def test_a_seed_fixes_the_weights_whichever_side_is_slower(tmp_path, monkeypatch, lags, trainer):
    weights, scene = [], "Breach" if trainer == "bridge_mappo" else "3DBall"
    for owner, name in ((PPO, "update"), (Collector, "_answer")):
        with monkeypatch.context() as patch:
            patch.setattr(owner, name, slowed(getattr(owner, name)))
            (learner,) = train(tmp_path / name, scene, behavior(trainer_type=trainer, **STEPS)).values()
        weights.append(learner.agent.optimizer.flat)
    assert torch.equal(*weights)
    assert max(lags) == 1


@pytest.mark.parametrize(
    ("scene", "settings"),
    [
        ("3DBall", behavior(threaded=False, **STEPS)),
        ("Maze", behavior(hyperparameters=SEARCHING, **STEPS)),  # Its update draws random numbers.
        ("3DBall", {"trainer_type": "bridge_a2c", "hyperparameters": {"buffer_size": 200}, **STEPS}),
        ("RockPaperScissors", behavior(self_play=SELF_PLAY, **STEPS)),
    ],
)
def test_these_take_turns(tmp_path, monkeypatch, scene, settings):
    monkeypatch.setattr(Collector, "run_ahead", lambda *_: pytest.fail("It has collected during an update."))
    (learner,) = train(tmp_path, scene, settings).values()
    assert learner.version > 2


def test_checkpoints_keep_their_steps_and_nothing_is_played_past_the_end(tmp_path, monkeypatch):
    sizes, learn = [], Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda self, data, _: (sizes.append(data.size), learn(self, data)))
    train(tmp_path, "3DBall", behavior(max_steps=1500, summary_freq=5000, checkpoint_interval=700))
    steps = sorted(int(path.stem.rpartition("-")[2]) for path in (tmp_path / "run" / "3DBall").glob("*-[0-9]*.pt"))
    assert steps == pytest.approx([700, 1400, 1500], abs=24)
    assert sum(sizes) < 1524


def test_a_request_to_stop_ends_the_wait_for_the_next_rollout(tmp_path, monkeypatch):
    run, run_ahead, gathered = make_run(tmp_path / "run", behavior(**STEPS)), Collector.run_ahead, []

    def stop_meanwhile(self, limits, is_done):
        run.stop.set()
        run_ahead(self, limits, is_done)
        gathered.append(self._behaviors["3DBall"].assembler.fresh)

    monkeypatch.setattr(Collector, "run_ahead", stop_meanwhile)
    train(tmp_path, "3DBall", None, run=run)
    assert gathered == [0]


@pytest.mark.parametrize("memory", [None, {"sequence_length": 8, "memory_size": 16}])
def test_every_update_begins_at_a_ratio_of_one(tmp_path, monkeypatch, lags, memory):
    differences, batches = [], PPO.batches

    def compare(self, rollout, random):
        whole = Rollout.whole(rollout)
        now = self.policy_for(whole.observed).log_prob(whole.targets.action).detach()
        differences.append(float((now - whole.targets.log_prob).abs().median()))
        return batches(self, rollout, random)

    monkeypatch.setattr(PPO, "batches", compare)
    monkeypatch.setattr(PPO, "rows_per_pass", lambda *_: 50)
    train(tmp_path, "3DBall", behavior(network_settings={"hidden_units": 16, "memory": memory}, **STEPS))
    assert 1 in lags
    assert max(differences) < 1e-4
