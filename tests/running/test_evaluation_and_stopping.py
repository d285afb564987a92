"""Evaluation, the best model, and stopping."""

import subprocess
import time

import numpy as np
import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.running.test_direct_loop import assert_only_whole_scripted_episodes
from tests.running.test_learner import SETTINGS
from tests.support import reading, wine
from tests.support.commands import behavior
from tests.support.experience import irregular_experience, random_observations, spec_of
from tests.support.running import Parameters, launch_of, make_run, read_config, run_with, started, train
from unity_bridge.checkpoints import run_folder
from unity_bridge.common.errors import ConfigError, SceneError
from unity_bridge.evaluation.episodes import Episode
from unity_bridge.experience.steps import EVALUATION as EVALUATION_ROLE
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.learning.learner import Learner
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.callbacks.early_stop import EarlyStopCallback
from unity_bridge.running.callbacks.evaluation import EvaluationCallback
from unity_bridge.running.callbacks.model_choice import ModelChoice
from unity_bridge.running.policies import policy_of
from unity_bridge.wire import players

EVALUATION = {"evaluation": {"episodes": 10, "interval": 800}}


def trained_with(folder, scene, settings, bridge, **launch):
    (learner,) = train(folder, scene, None, run=make_run(folder / "run", settings, bridge), **launch).values()
    return learner, reading.scalars(folder / "run" / scene / "canonical")


def test_evaluation_leaves_training_exactly_as_it_was(tmp_path):
    settings, many = behavior(max_steps=1800), {"env_args": ["--agents", "20"]}
    plain, _ = trained_with(tmp_path / "plain", "CartPole", settings, None, **many)
    examined, found = trained_with(tmp_path / "examined", "CartPole", settings, EVALUATION, **many)
    assert torch.equal(examined.agent.optimizer.flat, plain.agent.optimizer.flat)
    assert reading.steps(found["eval/episode_reward"]) == [800, 1600, 1800]
    assert reading.values(found["diagnostics/evaluating_share"])[0] > 0
    assert found["eval/episode_reward"] == found["eval/episode_length"] != found["rollout/episode_length"][1::2]


@pytest.mark.parametrize("threaded", [False, True])
def test_in_the_editor_it_takes_turns_with_training(tmp_path, monkeypatch, threaded):
    launch = launch_of(tmp_path, "Scripted")
    monkeypatch.setattr(players, "EDITOR_PORT", launch.base_port)
    editors = []

    class PressesPlay(Parameters):
        def advance(self, learners, elo):
            if not editors:
                play = [launch.build, "--mlagents-port", str(launch.base_port)]
                editors.append(subprocess.Popen(play, stderr=subprocess.DEVNULL))
            return False, False

    settings = behavior(max_steps=2000, threaded=threaded)
    run = make_run(tmp_path / "run", settings, {"evaluation": {"episodes": 10, "max_length": 6}})
    run_with(run, players.LaunchOptions(None), PressesPlay())
    editors[0].wait()
    found = reading.scalars(tmp_path / "run" / "Scripted" / "canonical")
    assert_only_whole_scripted_episodes(found)
    # The first ten to begin: four at the reset, two after four decisions and four after eight. Four are cut at 6.
    assert found["eval/episode_length"] == [(step, pytest.approx(4.8)) for step in range(400, 2001, 400)]
    assert sum(reading.values(found["rollout/episodes"])) < 2000 * 3 / 16


def test_training_outlasts_the_evaluations_player(tmp_path, caplog):
    launch = {"base_port": launch_of(tmp_path, "Scripted").base_port}
    launch["env_args"] = ["--fault", f"crash@3:{launch['base_port'] + 1}"]
    learner, found = trained_with(tmp_path, "Scripted", behavior(max_steps=1300), {"evaluation": True}, **launch)
    assert "Training goes on without evaluation" in caplog.text
    assert (learner.step, "eval/episode_reward" in found) == (1300, False)


def evaluated(folder, evaluations, bridge=None, holder=None, **run):
    """A Learner whose evaluations give these rewards, one per summary. A resumed run's best model gets `holder`."""
    run, left = make_run(folder, SETTINGS, {"evaluation": True, **(bridge or {})}, **run), list(evaluations)
    choice = ModelChoice(run)

    def play(behavior, settings, candidate):
        return [Episode(reward, 1) for reward in (holder if candidate else left.pop(0))]

    evaluation = EvaluationCallback(run, play, choice.best)
    learner = (whole := started(spec_of(), run, [evaluation, EarlyStopCallback(run), choice])).learner
    while left and not learner.finished:
        whole.learn(irregular_experience(learner.agent, ticks=20))
    whole.close()
    Diagnosis(run).conclude(choice.choose("there is no scene"))
    return learner


def best_step(folder):
    return torch.load(folder / "Test" / "Test-best.pt", weights_only=True)["step"]


def test_the_best_model_is_not_a_lucky_one_and_outlives_pruning_and_a_resume(tmp_path):
    evaluated(tmp_path, [[1] * 10, [2] * 10, [1] * 9 + [1000], [0] * 10, [0] * 10, [0] * 10])
    model = (tmp_path / "Test-best.onnx").read_bytes()
    assert best_step(tmp_path) == 200
    evaluated(tmp_path, [[1.9] * 10], holder=[2] * 10, resume=True)
    assert (best_step(tmp_path), (tmp_path / "Test-best.onnx").read_bytes()) == (200, model)
    evaluated(tmp_path, [[2.1] * 10], holder=[2] * 10, resume=True)
    assert best_step(tmp_path) == 800
    assert (tmp_path / "Test" / "Test-former-best-2.onnx").read_bytes() == model
    run_folder.Leftovers(tmp_path, keep_checkpoints=False).delete()
    assert not list(tmp_path.rglob("*-best*"))


@pytest.mark.parametrize(
    ("holder", "newest", "step"),
    [
        ([20] * 10, [10] * 10, 100),  # The scene now pays ten times as much, and the old model is still the better.
        ([0.2] * 10, [0.5] * 10, 200),  # It now pays a tenth, and the new model is the better.
        ([2] * 7 + [0] * 3, [2] * 8 + [0] * 2, 100),  # The scene is the same, and the old model was unlucky.
    ],
)
def test_after_a_resume_the_best_model_is_scored_again_in_the_scene_as_it_is_now(tmp_path, holder, newest, step):
    evaluated(tmp_path, [[2] * 90 + [0] * 10])
    evaluated(tmp_path, [newest], holder=holder, resume=True)
    assert best_step(tmp_path) == step


@pytest.mark.parametrize(
    ("rule", "step", "reason"),
    [
        ({"reward": 3}, 300, "its mean reward, 3, has reached 3"),
        ({"reward": 3, "behaviors": {"Test": {"reward": 3.05}}}, 400, "has reached 3.05"),
        ({"plateau_steps": 200}, 600, "has not risen above 3.1 since step 400"),
        ({"plateau_steps": 200, "min_improvement": 0.5}, 500, "has not risen above 3 since step 300"),
    ],
)
def test_a_run_stops_and_says_why(tmp_path, caplog, rule, step, reason):
    learner = evaluated(tmp_path, [[mean] * 10 for mean in (1, 2, 3, 3.1, 3, 3, 3, 3)], {"stop": rule})
    assert learner.step == step
    assert reason in caplog.text
    assert torch.load(tmp_path / "Test" / "checkpoint.pt")["step"] == learner.step


def test_the_file_that_is_named_plays_as_it_was_scored_with_unitys_defaults(tmp_path, caplog):
    learner = evaluated(tmp_path, [[1] * 10, [3] * 10], {"stop": {"reward": 3}})
    best = tmp_path / "Test-best.onnx"
    assert f"the model for Unity is {best}. It scored 3 in evaluation at step 200." in caplog.text
    observations = random_observations(spec_of(), 50, np.random.default_rng(0))
    scored = policy_of(learner, EVALUATION_ROLE).act(observations).for_unity
    torch.testing.assert_close(OnnxModel(best.read_bytes()).act(spec_of(), observations)[0], scored)
    assert not np.allclose(
        OnnxModel((tmp_path / "Test.onnx").read_bytes()).act(spec_of(), observations)[0][0], scored[0]
    )


def test_without_evaluation_a_target_needs_enough_episodes_of_the_last_lesson(tmp_path):
    first = {"name": "a", "value": 0, "completion_criteria": {"behavior": "Test"}}
    parameters, lessons = {"p": {"curriculum": [first, {"name": "b", "value": 1}]}}, {}
    bridge = {"stop": {"reward": 1, "episodes": 10}}
    config = {"default_settings": SETTINGS, "bridge": bridge, "environment_parameters": parameters}
    run = make_run(tmp_path, None, config=config, lessons=lambda: lessons)
    learner, early_stop = Learner(spec_of(), run), EarlyStopCallback(run)
    data = irregular_experience(learner.agent)
    for episodes, lessons["p"], stops in ((10, 0, False), (9, 1, False), (1, 1, True)):
        ended = data.rows(slice(episodes))._replace(ending=np.ones(episodes), episode_return=np.full(episodes, 5.0))
        early_stop.on_batch(learner, ended)
        early_stop.on_summary(learner, {})
        assert learner.finished == stops


def test_a_run_stops_after_its_minutes(tmp_path, monkeypatch):
    run = make_run(tmp_path, SETTINGS, {"stop": {"minutes": 90}})
    learner = (whole := started(spec_of(), run, [EarlyStopCallback(run)])).learner
    start = time.monotonic()
    for minutes, stops in ((80, False), (91, True)):
        monkeypatch.setattr(time, "monotonic", lambda minutes=minutes: start + 60 * minutes)
        whole.learn(irregular_experience(learner.agent))
        assert learner.finished == stops


@pytest.mark.parametrize(
    ("bridge", "settings", "expected"),
    [
        ({"stop": {"behaviors": {"Bal": {"reward": 1}}}}, behavior(), "'Bal' is no behaviour.*Did you mean 'Ball'"),
        ({"evaluation": {"episodes": 1}}, behavior(), "episodes must be at least 10"),
        ({"evaluation": True}, behavior(self_play={}), "--opponent"),
        ({"evaluation": True}, behavior("ppo"), "is for bridge trainers"),
        ({"lockstep": True}, small("bridge_a3c"), "never wait"),
    ],
)
def test_settings_that_cannot_work_are_named(bridge, settings, expected):
    with pytest.raises(ConfigError, match=expected):
        read_config({"bridge": bridge, "behaviors": {"Ball": settings}})


@wine.sends_large_messages
def test_a_message_past_the_limit_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(players, "MAX_MESSAGE_BYTES", 2**22)
    with pytest.raises(SceneError, match="Player 0 sent a message of 8 MiB, and the limit is 4 MiB"):
        train(tmp_path, "Scripted", behavior(), env_args=["--fault", "large@3"])
