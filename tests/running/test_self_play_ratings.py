"""Self-play's yardstick, pool and shipped model, on a turn-based game that favours the first player."""

import json
import re

import numpy as np
import pytest
import torch
from gymnasium import spaces

import unity_bridge
from tests.support import reading
from tests.support.commands import behavior
from tests.support.experience import spec_of
from tests.support.running import api_train, make_run
from tests.support.tasks import Quiz
from unity_bridge.cli.main import main
from unity_bridge.evaluation import race, variety
from unity_bridge.learning.learner import Learner
from unity_bridge.metrics import schema
from unity_bridge.running.opponents import Opponents

SELF_PLAY = {"save_steps": 500, "team_change": 2000, "swap_steps": 200, "window": 4}


def train(folder, rate=0.02, steps=4000, game=Quiz, bridge=None, self_play=None, **keywords):
    hyperparameters = {"batch_size": 100, "buffer_size": 200, "learning_rate": rate}
    settings = behavior(hyperparameters=hyperparameters, max_steps=steps, summary_freq=1000)
    config = {"default_settings": settings | {"self_play": SELF_PLAY | (self_play or {})}, "bridge": bridge}
    return api_train(folder, config, game, num_envs=4, seed=0, **keywords)


def curve(run, tag):
    return reading.values(reading.scalars(run.folder / "player" / "canonical")[tag])


def stored(run):
    return torch.load(run.folder / "player" / "checkpoint.pt", weights_only=True)["around"]["yardstick"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for module in (race, variety):
            patch.setattr(module, "MOST_EPISODES", 150)
        return train(tmp_path_factory.mktemp("quiz"), bridge={"playoff": {"min_seconds": 200}})


def test_the_rating_rises_and_the_named_model_beats_random_play_from_both_sides(trained):
    """Perfect play wins every game as the first player and 8 in 9 as the second, which is a rating of over 500."""
    assert curve(trained, schema.DIAG_RATING)[-1] > 300
    report = unity_bridge.evaluate(trained.models["player"], Quiz, 200, opponent="random")
    assert report.wins + report.losses == report.episodes == 200
    assert report.score_interval[0] < 17 / 18 < report.score_interval[1] < 1


def test_a_model_against_itself_or_its_run_is_even(trained):
    for opponent in (trained.models["player"], trained.folder):
        assert unity_bridge.evaluate(trained.models["player"], Quiz, 100, opponent=opponent).wins in range(45, 56)


def test_a_frozen_policy_gains_nothing_and_a_resume_keeps_the_fixed_players(tmp_path, caplog):
    fined = type("Fined", (Quiz,), {"prizes": (-0.1, -1.0)})
    first = train(tmp_path, rate=1e-12, game=fined, self_play={"team_change": 10**6})
    assert abs(np.mean(curve(first, schema.DIAG_RATING))) < 80
    assert curve(first, schema.DIAG_ELO)[-1] == pytest.approx(1200, abs=30)
    assert re.search(r"Training\. ELO: \d+\.\d{3}\. Rating: -?\d+\.", caplog.text)
    assert "even the winner gets -0.1" in caplog.text
    before = stored(first)
    after = stored(train(tmp_path, rate=1e-12, steps=5000, game=fined, resume=True))
    assert [each["step"] for each in after["snapshots"]] == [*(each["step"] for each in before["snapshots"]), 5000]
    assert after["tallies"][: len(before["tallies"])] == before["tallies"]


def test_an_exported_model_is_trained_and_rated_against(trained, tmp_path, caplog):
    model = str(trained.models["player"])
    keys = {"opponents": [model], "play_against_latest_model_ratio": 0.2, "team_change": 10**6}
    run = train(tmp_path, rate=1e-12, self_play=keys)
    assert min(curve(run, schema.ROLLOUT_EPISODE_REWARD)) < 0  # Against its own kind, the first player earns 0.4.
    assert int(re.findall(rf"and {re.escape(model)} (-?\d+)\.", caplog.text)[-1]) > 250


def test_a_model_that_cannot_be_an_opponent_is_named(trained, tmp_path):
    with pytest.raises(unity_bridge.BridgeError, match=r"Cannot read the model .*gone\.onnx"):
        train(tmp_path, self_play={"yardstick": ["gone.onnx"]})
    wider = type("Wider", (Quiz,), {"action_space": lambda self, agent: spaces.Discrete(4)})
    with pytest.raises(unity_bridge.BridgeError, match=r"self_play cannot play .*best\.onnx\. The model does not fit"):
        train(tmp_path, game=wider, self_play={"opponents": [str(trained.models["player"])]})


def test_the_pool_spans_the_run_and_favours_the_snapshot_that_wins(tmp_path):
    learner = Learner(spec_of(), make_run(tmp_path, behavior(self_play={"save_steps": 1, "window": 6})))
    opponents = Opponents(learner, learner.settings.self_play, None, [])
    for learner.step in range(1, 101):
        opponents.advance(0)
    steps = [each.step for each in opponents.pool]
    assert (steps[0], steps[3:]) == (0, [98, 99, 100])
    assert max(np.diff(steps)) < 60
    met = []
    for game in range(3000):
        opponents.swap()
        met += [] if opponents.is_level else [opponents.playing.step]
        opponents.rate(game % 2 if opponents.is_level else float(opponents.playing.step > 0), 0, [opponents])
    assert met[-500:].count(0) > 350


def test_several_models_play_a_round_robin(tmp_path, capsys):
    config = {"default_settings": behavior(max_steps=0)}
    models = [api_train(tmp_path, config, "mock:RockPaperScissors", run_id="a").models["RockPaperScissors"]]
    models.append(tmp_path / "copy.onnx")
    models[1].write_bytes(models[0].read_bytes())
    main(["eval", *map(str, models), "--env", "mock:RockPaperScissors", "--episodes", "40", "--json"])
    best, other = json.loads(capsys.readouterr().out)
    assert best["against"][other["model"]] == other["against"][best["model"]][::-1]
    assert sum(best["against"]["random"]) == 40 == best["episodes"] / 2
    assert best["rating_interval"][0] < min(other["rating"], 0) <= other["rating"] <= best["rating"]
