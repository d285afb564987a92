"""The model that a run names."""

import copy
import json
import re
import signal
import time

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import unity_bridge
from tests.command.test_bridge_runs import PAY_RISES, scripted
from tests.running.test_teams import SELF_PLAY
from tests.support import reading
from tests.support.commands import behavior
from tests.support.experience import irregular_experience, spec_of
from tests.support.running import api_train, make_run, read_config
from tests.support.tasks import Counter
from unity_bridge.cli.main import main
from unity_bridge.common.errors import ConfigError
from unity_bridge.evaluation import episodes, playoff, race
from unity_bridge.evaluation.candidates import Candidates, Position
from unity_bridge.learning.learner import Learner

QUICK = {"batch_size": 50, "buffer_size": 100, "learning_rate": 0.03, "learning_rate_schedule": "constant"}
UNHURRIED = {"playoff": {"min_seconds": 200}}


@pytest.fixture(autouse=True)
def _the_count_ends_a_playoff_and_not_the_clock(monkeypatch):
    monkeypatch.setattr(race, "MOST_EPISODES", 32)


def test_a_long_episode_counts_for_the_weights_that_played_it(tmp_path):
    """The one good episode runs from step 600 to 2400. Short, poor ones end all the time from step 1800 on."""
    agent = Learner(spec_of(), make_run(tmp_path, behavior())).agent
    candidates, rows = Candidates(agent.actor, Position(0, 0, 0)), irregular_experience(agent).rows(np.zeros(100, int))
    for step in range(100, 4001, 100):
        ids, steps, endings, returns = np.repeat([[-1], [1], [0], [0]], 100, axis=1)
        if step in (700, 2400):
            ids[0], steps[0], endings[0], returns[0] = (7, 0, 0, 0) if step == 700 else (7, 9, 1, 100)
        if step > 1800:
            ids[1], steps[1], endings[1], returns[1] = step, 0, 1, 1
        now = Position(step, step, 0)
        candidates.add(rows._replace(episode_id=ids, step=steps, ending=endings, episode_return=returns), now)
    for each in (candidates, Candidates(agent.actor, now, candidates.state_dict())):
        assert each.by_training_reward()[0].origin == "the model of step 1000"
    candidates.add(rows, now._replace(stage=1))
    assert not candidates.by_training_reward()


class Guess(Counter):
    """One decision, which pays 1 for naming the cue."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        self.cue = int(self.np_random.integers(2))
        return self.cue, {}

    def step(self, action):
        return self.cue, float(action == self.cue), True, False, {}


class Collapses(unity_bridge.Callback):
    def __init__(self, signals=0):
        self._signals = signals

    def on_summary(self, learner, scalars):
        if learner.step == 2400:
            with torch.no_grad():
                learner.agent.actor.head.logits.weight.mul_(-100)
        for _ in range(self._signals * (learner.step == 3200)):
            signal.raise_signal(signal.SIGINT)
            time.sleep(0.15)


def collapsing(folder, bridge=UNHURRIED, max_steps=3200, signals=0, **keywords):
    config = {"default_settings": behavior(hyperparameters=QUICK, max_steps=max_steps), "bridge": bridge}
    return api_train(folder, config, Guess, num_envs=4, seed=0, callbacks=[Collapses(signals)], **keywords)


def score(folder, name, **keywords):
    return unity_bridge.evaluate(folder / "results" / "run" / name, Guess, **keywords).mean_reward


def test_after_a_collapse_the_named_model_is_a_good_one_and_the_run_goes_on_from_the_last(tmp_path, caplog):
    result = collapsing(tmp_path)
    assert result.models["Guess"].name == "Guess-best.onnx"
    assert re.search(r"Guess-best\.onnx\. It scored 1 \(95% interval 0\.9\d+ to 1\) over 64 episodes", caplog.text)
    assert re.search(r"the last model, .*Guess\.onnx, scored 0 \(", caplog.text)
    assert (score(tmp_path, "Guess-best.onnx"), score(tmp_path, "Guess.onnx")) == (1, pytest.approx(0, abs=0.1))

    off = collapsing(tmp_path / "off", {"playoff": False})
    assert not list(off.folder.rglob("*-best*"))
    assert off.models["Guess"].read_bytes() == (result.folder / "Guess.onnx").read_bytes()

    collapsing(tmp_path, max_steps=3600, resume=True)
    assert "resuming from step 3200" in caplog.text
    assert score(tmp_path, "Guess-best.onnx") == 1
    config = {"default_settings": behavior(max_steps=0, init_path=str(result.folder / "Guess" / "Guess-best.pt"))}
    assert (
        unity_bridge.evaluate(api_train(tmp_path, config, Guess, run_id="next").models["Guess"], Guess).mean_reward
        > 0.9
    )


@pytest.mark.parametrize(("presses", "message"), [(1, "for 8 s at most"), (2, "no play-off, because it was skipped")])
def test_ctrl_c_makes_it_short_and_a_second_skips_it_until_a_resume(tmp_path, caplog, presses, message):
    with pytest.raises(KeyboardInterrupt):
        collapsing(tmp_path, max_steps=10**6, signals=presses)
    assert message in caplog.text
    assert ("chosen by training reward" in caplog.text) == (presses == 2)
    assert score(tmp_path, "Guess-best.onnx") > 0.9
    caplog.clear()
    collapsing(tmp_path, resume=True)
    assert ("candidates play off" in caplog.text) == (presses == 2)
    assert re.search(r"Guess-best\.onnx\. It scored 1 ", caplog.text)


class Alternate(Counter):
    """Pays for each change of action, and shows nothing. Only chance can earn that."""

    def step(self, action):
        reward, self.last, self.age = float(self.age > 0 and action != self.last), action, self.age + 1
        return self.count, reward, self.age == 10, False, {}

    def reset(self, *, seed=None, options=None):
        self.age = 0
        return self.count, {}


def test_a_winner_that_samples_does_so_whatever_is_ticked(tmp_path, caplog):
    result = api_train(tmp_path, {"default_settings": behavior(), "bridge": UNHURRIED}, Alternate, seed=0)
    assert "and samples its actions" in caplog.text
    main(["check", str(result.models["Alternate"])])
    best, last = result.models["Alternate"], result.folder / "Alternate.onnx"
    assert unity_bridge.evaluate(best, Alternate, deterministic=True).mean_reward > 4
    assert unity_bridge.evaluate(last, Alternate, deterministic=True).mean_reward == 0


class Endless(Counter):
    def step(self, action):
        return self.count, float(action), False, False, {}


def test_with_no_ending_it_scores_the_beginnings_and_evaluation_is_not_silent(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(playoff, "SHORTEST_CUT", 20)
    config = {"default_settings": behavior(hyperparameters=QUICK), "bridge": UNHURRIED}
    result = api_train(tmp_path, config, Endless, num_envs=8, seed=0)
    assert re.search(r"It scored 0 .* episodes, cut off at 20 decisions", caplog.text)
    assert result.models["Endless"].name == "Endless-best.onnx"
    monkeypatch.setattr(episodes, "REPORT_SECONDS", 0)
    bridge = {"evaluation": {"episodes": 10, "max_length": 40}, "stop": {"minutes": 5}}
    with pytest.raises(unity_bridge.BridgeError, match="Max Step"):
        unity_bridge.evaluate(result.models["Endless"], Endless, max_length=100)
    api_train(tmp_path, {"default_settings": behavior(max_steps=400), "bridge": bridge}, Counter, run_id="b")
    assert re.search(r"0 of 100 test episodes are done.*give the agents a Max Step", caplog.text)
    assert re.search(r"% updating, \d+% evaluating", caplog.text)


def test_a_player_that_is_gone_leaves_the_choice_to_training(tmp_path, caplog):
    with pytest.raises(unity_bridge.BridgeError, match="Player 0 exited"):
        api_train(
            tmp_path,
            scripted(max_steps=9000) | {"bridge": UNHURRIED},
            env_args=["--fault", "crash@400"],
            max_lifetime_restarts=0,
        )
    assert "Scripted-best.onnx. There was no play-off, because the run has failed" in caplog.text


def test_under_self_play_candidates_keep_their_chance_and_a_lesson_goes_by_elo(tmp_path, caplog):
    """Scripted pays team 0 and fines team 1, so team 0 wins every game that truly ends, and that is no skill."""

    def curriculum(threshold):
        criteria = {"behavior": "Scripted", "measure": "elo", "threshold": threshold}
        return {"curriculum": [{"name": "a", "value": 0, "completion_criteria": criteria}, {"name": "b", "value": 1}]}

    parameters = {"teams": 2, "pay": 3, "near": curriculum(1195), "far": curriculum(1205)}
    config = scripted(self_play=SELF_PLAY | {"team_change": 5000}) | {"environment_parameters": parameters}
    result = api_train(tmp_path, config | {"bridge": UNHURRIED})
    assert re.search(
        r"It scored 0\.5 .* games against fixed players, where a win is 1\. .* samples its actions", caplog.text
    )
    found = reading.scalars(result.folder / "Scripted" / "canonical")
    assert [found[f"train/lesson/{name}"][-1][1] for name in ("near", "far")] == [1, 0]
    with pytest.raises(ConfigError, match="measure: elo needs 'Scripted' to have"):
        read_config(config | scripted())


def test_the_latest_lesson_is_scored_and_eval_ranks_the_runs_models_in_any(tmp_path, caplog, capsys):
    parameters = copy.deepcopy(PAY_RISES)
    parameters["pay"]["curriculum"][0]["completion_criteria"]["threshold"] = 0.5  # two agents earn exactly 1
    config = scripted(checkpoint_interval=600) | {"environment_parameters": parameters, "bridge": UNHURRIED}
    run = api_train(tmp_path, config, env_args=["--agents", 2]).folder
    assert "It scored 6 (95% interval 5." in caplog.text  # four decisions at 1, and the group's 2

    def ranked(*arguments):
        main(["eval", *map(str, arguments), "--json", "--episodes", "4"])
        return json.loads(capsys.readouterr().out)

    reports = ranked(run)
    assert [each["model"].removeprefix(str(run))[1:13] for each in reports][:2] == ["Scripted-bes", "Scripted.onn"]
    assert [each["mean_reward"] for each in reports] == [4, 4, 4]
    assert reports[0]["scene_stats"]["Scripted/Average"] == 2
    assert [ranked(run, *flags)[0]["mean_reward"] for flags in (["--lesson", "low"], ["--parameter", "pay=5"])] == [
        1,
        20,
    ]
    with pytest.raises(SystemExit, match=r"has no lesson 'pay=lov'\. Did you mean 'pay=low'"):
        ranked(run, "--lesson", "pay=lov")


def test_eval_puts_the_better_model_first(tmp_path, capsys):
    settings = behavior(hyperparameters=QUICK | {"learning_rate": 0.01}, max_steps=3000)
    untrained = api_train(tmp_path, {"default_settings": settings | {"max_steps": 0}}, "gym:CartPole-v1", run_id="a")
    trained = api_train(tmp_path, {"default_settings": settings}, "gym:CartPole-v1", seed=0)
    paths = [str(each.models["CartPole"]) for each in (untrained, trained)]
    main(["eval", *paths, "--env", "gym:CartPole-v1", "--episodes", "16"])
    assert [line.split(": mean")[0] for line in capsys.readouterr().out.splitlines()[1:]] == paths[::-1]
    assert unity_bridge.load(paths[1]).predict(np.zeros(4))[0] in (0, 1)
