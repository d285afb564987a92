"""A good model is never lost, however a later part of its run goes."""

import itertools
import json
import re
import signal
import time
from types import SimpleNamespace

import psutil
import pytest
import torch

import unity_bridge
from tests.command.test_bridge_runs import scripted
from tests.running.test_playoff import QUICK, UNHURRIED, Guess, score
from tests.support.commands import behavior
from tests.support.running import api_train
from unity_bridge.evaluation import episode_runner, race

SLOW_TO_LEARN = QUICK | {"learning_rate": 1e-9}


@pytest.fixture(autouse=True)
def _the_count_ends_a_playoff_and_not_the_clock(monkeypatch):
    monkeypatch.setattr(race, "MOST_EPISODES", 16)


def guess(folder, steps, env=Guess, bridge=UNHURRIED, callbacks=(), hyperparameters=QUICK, **keywords):
    config = {"behaviors": {"Guess": behavior(hyperparameters=hyperparameters, max_steps=steps)}, "bridge": bridge}
    return api_train(folder, config, env, num_envs=4, seed=0, callbacks=callbacks, **keywords).folder


class Ruins(unity_bridge.Callback):
    """Makes the actor give the wrong answer, and may then end the run by a signal."""

    def __init__(self, ending=None):
        self._ending = ending

    def on_start(self, learner):
        with torch.no_grad():
            learner.agent.actor.head.logits.weight.mul_(-100)

    def on_summary(self, learner, scalars):
        if self._ending and learner.step == 2400:
            signal.raise_signal(self._ending)


def files_in(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.mark.parametrize("how", ["in full", "with no time", "skipped", "with its record lost"])
def test_a_scored_model_outlives_worse_ones(tmp_path, how):
    best = (run := guess(tmp_path, 1200)) / "Guess-best.onnx"
    before = best.read_bytes()
    if how == "with its record lost":
        (run / "Guess" / "Guess-best.pt").write_bytes(b"")
    bridge = {"playoff": {"min_seconds": 0, "share": 0}} if how == "with no time" else UNHURRIED
    ruins = Ruins(signal.SIGTERM if how == "skipped" else None)
    try:
        guess(tmp_path, 2800, bridge=bridge, callbacks=[ruins], hyperparameters=SLOW_TO_LEARN, resume=True)
    except KeyboardInterrupt:
        assert how == "skipped"
    assert score(tmp_path, "Guess.onnx") < 0.1
    assert (best.read_bytes(), score(tmp_path, best.name)) == (before, 1)


class Flipped(Guess):
    """The right answer is now the other one, and pays less than the old one did."""

    def step(self, action):
        return self.cue, 0.5 * (action != self.cue), True, False, {}


def test_in_a_changed_scene_it_gives_way_to_a_better_one_and_a_copy_is_kept(tmp_path, caplog):
    before = ((run := guess(tmp_path, 1200)) / "Guess-best.onnx").read_bytes()
    guess(tmp_path, 1600, Flipped, callbacks=[Ruins()], hyperparameters=SLOW_TO_LEARN, resume=True)
    assert unity_bridge.evaluate(run / "Guess-best.onnx", Flipped).mean_reward == 0.5
    assert (run / "Guess" / "Guess-former-best-1.onnx").read_bytes() == before


def test_an_unscored_model_leaves_sampling_to_unity(tmp_path, caplog):
    bridge = {"playoff": {"min_seconds": 0, "share": 0}}
    guess(tmp_path, 1200, bridge=bridge, hyperparameters=QUICK | {"beta": 1.0})
    assert "is unscored" in caplog.text
    assert score(tmp_path, "Guess-best.onnx") < 0.9 < score(tmp_path, "Guess-best.onnx", deterministic=True)


@pytest.mark.parametrize("name", ["Guess-best.onnx", "Guess.onnx"])
def test_a_resume_mends_a_model_that_was_cut_off(tmp_path, name):
    whole = (path := guess(tmp_path, 400) / name).read_bytes()
    for each in (path, path.parent / "Guess" / "Guess-400.onnx"):
        each.write_bytes(whole[: len(whole) // 2])
    guess(tmp_path, 400, resume=True)
    assert path.read_bytes() == whole


@pytest.mark.parametrize("gone", [["*.pt"], ["*.pt", "*.onnx"], ["*.pt", "*.json"], ["*[0-9t].pt"]])
def test_a_resume_without_checkpoints_changes_nothing(tmp_path, gone):
    run = guess(tmp_path, 400)
    for path in [path for pattern in gone for path in run.rglob(pattern)]:
        path.unlink()
    left = files_in(run)
    with pytest.raises(unity_bridge.BridgeError, match=r"checkpoints \(\.pt\) are gone.*new --run-id"):
        guess(tmp_path, 800, resume=True)
    assert files_in(run) == left


@pytest.mark.usefixtures("player_processes")
@pytest.mark.parametrize("fault", ["kill", "suspend"])
def test_the_playoff_goes_on_with_a_restarted_player(tmp_path, caplog, monkeypatch, fault):
    play, struck = episode_runner.EpisodeRunner.play, []

    def play_after_a_fault(*arguments):
        if not struck:
            struck.extend(each for each in psutil.Process().children(True) if "--mlagents-port" in each.cmdline())
            for each in struck:
                getattr(each, fault)()
        return play(*arguments)

    monkeypatch.setattr(episode_runner.EpisodeRunner, "play", play_after_a_fault)
    api_train(tmp_path, scripted(max_steps=400) | {"bridge": UNHURRIED}, timeout_wait=8 if fault == "suspend" else 60)
    assert "Restarting it" in caplog.text
    assert re.search(r"Scripted-best\.onnx\. It scored 3", caplog.text)


def test_a_run_also_saves_by_the_clock_and_keeps_the_checkpoints_that_were_asked_for(tmp_path, monkeypatch):
    saves, now = [], [time.monotonic()]

    class Slow(unity_bridge.Callback):
        def on_batch(self, learner, data):
            now[0] += data.size  # A decision takes a second.

        def on_checkpoint(self, learner, kept):
            saves.append([each.step for each in kept])

    monkeypatch.setattr("unity_bridge.running.behavior.time", SimpleNamespace(monotonic=lambda: now[0]))
    settings = behavior(max_steps=3000, checkpoint_interval=1000, keep_checkpoints=2)
    run = api_train(tmp_path, {"default_settings": settings}, Guess, callbacks=[Slow()]).folder
    steps = [0, *(kept[-1] for kept in saves)]
    assert max(later - earlier for earlier, later in itertools.pairwise(steps)) < 340
    assert saves[-2][:-1] == [1000, 2000]
    assert sorted(path.name for path in run.glob("*/Guess-*.pt")) == ["Guess-2000.pt", "Guess-3000.pt"]
    status = json.loads((run / "run_logs" / "training_status.json").read_bytes())
    assert [each["steps"] for each in status["Guess"]["checkpoints"]] == [2000, 3000]
