"""Team trainers and self-play against the mock."""

import dataclasses
import json

import numpy as np
import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.support import reading
from tests.support.commands import behavior
from tests.support.experience import irregular_experience, spec_of
from tests.support.running import Parameters, api_train, launch_of, make_run, run_with, started, train
from unity_bridge.cli.main import main
from unity_bridge.common.errors import SceneError
from unity_bridge.metrics import schema
from unity_bridge.networks.optimizer import optimizers_in

SELF_PLAY = {"save_steps": 200, "team_change": 500, "swap_steps": 100, "window": 3}


@pytest.mark.parametrize("scheme", ["ctde", "ctce", "dtde"])
def test_prioritised_sequences_of_several_sensors_wrap_the_buffer(tmp_path, scheme):
    keys = {"buffer_size": 60, "prioritized_replay": True, "burn_in": 2, "initial_memory": "zero", "n_step": 2}
    settings = small("bridge_masac", scheme=scheme, steps_per_update=150, **keys) | {"max_steps": 1400}
    settings["network_settings"] |= {"memory": {"sequence_length": 4, "memory_size": 8}}
    (learner,) = train(tmp_path, "RockPaperScissors", settings, Parameters(teams=1, sensors=4)).values()
    assert learner.updates >= 7
    assert not any(optimizer.skipped for optimizer in optimizers_in(learner.agent))


def test_by_default_masac_replays_a_decision_a_few_times_and_not_hundreds(tmp_path):
    settings = {"trainer_type": "bridge_masac", "network_settings": {"hidden_units": 8}, "max_steps": 1000}
    (learner,) = train(tmp_path, "RockPaperScissors", settings, Parameters(teams=1)).values()
    assert 4 < learner.updates * 2 * learner.agent.settings.batch_size / learner.step < 16


def test_ctce_learns_to_play_alike_and_its_model_moves_the_whole_team(tmp_path, capsys):
    settings = small("bridge_mappo", scheme="ctce", learning_rate=0.02, buffer_size=160, batch_size=80, beta=0.0)
    settings |= {"max_steps": 8000, "reward_signals": {"extrinsic": {"gamma": 0.0}}}
    (learner,) = train(tmp_path, "RockPaperScissors", settings, Parameters(teams=1)).values()
    found = reading.scalars(tmp_path / "run" / "RockPaperScissors" / "canonical")
    assert found[schema.ROLLOUT_GROUP_REWARD][-1][1] > 0.9
    assert learner.agent.actor.spec.actions.branches == (3, 3)


def test_ctce_names_a_team_that_shrinks(tmp_path):
    with pytest.raises(SceneError, match=r"a fixed team of 3, .* a group in which 2 decided"):
        train(tmp_path, "Breach", small("bridge_mappo", scheme="ctce"))


def test_a_lone_trainer_says_once_that_it_gets_group_rewards(tmp_path, caplog):
    train(tmp_path, "Scripted", behavior())
    assert caplog.text.count("receives group rewards") == 1


def test_team_replay_widens_for_a_larger_team_and_is_resumed(tmp_path):
    def trained(**run):
        settings = small("bridge_masac", save_replay_buffer=True)
        whole = started(dataclasses.replace(spec_of(), group_size=1), make_run(tmp_path, settings, **run))
        whole.learn(irregular_experience(whole.learner.agent))
        whole.close()
        with np.load(tmp_path / "Test" / "replay.npz") as saved:
            return saved["sensor_0"]

    first, second = trained(), trained(resume=True)
    assert (first.shape[1], len(second)) == (3, 2 * len(first))
    np.testing.assert_array_equal(second[: len(first)], first)


def self_play(folder, scene, steps, curriculum, **run):
    run = make_run(folder / "run", behavior(self_play=SELF_PLAY, max_steps=steps), **run)
    return run_with(run, launch_of(folder, scene), curriculum).self_play


def test_only_the_learning_team_counts_and_the_league_survives_a_resume(tmp_path):
    """Scripted pays team 0 and fines team 1, so the reward tells which of them learned."""
    first = self_play(tmp_path, "Scripted", 800, Parameters(teams=2, pay=3))
    found = reading.scalars(tmp_path / "run" / "Scripted" / "canonical")
    assert found[schema.ROLLOUT_EPISODE_REWARD][0][1] > 15 > 0 > found[schema.ROLLOUT_EPISODE_REWARD][1][1]
    assert reading.values(found[schema.DIAG_ELO]) == pytest.approx([1200, 1200], abs=2)  # The side is no skill.
    assert first.learning_team == 1

    again = self_play(tmp_path, "Scripted", 800, Parameters(teams=2), resume=True)
    assert again.learning_team == 1
    saved, restored = (loop.opponents["Scripted"].get_state() for loop in (first, again))
    assert len(saved["pool"]) == 3
    assert not torch.equal(saved["pool"][0]["tensors"][0], saved["pool"][-1]["tensors"][0])
    torch.testing.assert_close(restored, saved, rtol=0, atol=0)


def test_unlike_teams_take_turns_and_their_models_meet(tmp_path, capsys):
    learners = train(tmp_path, "Scramble", behavior(self_play=SELF_PLAY, max_steps=1200), Parameters(asymmetric=1))
    assert {name: learner.step for name, learner in learners.items()} == {"Runner": 1200, "Sprinter": 1200}
    for name in learners:  # Each is rated on its own side, and continuous actions do not begin as random play.
        found = reading.scalars(tmp_path / "run" / name / "canonical")
        assert {schema.DIAG_RATING, schema.DIAG_UNTRAINED_RATING} < set(found)
    runner, sprinter = (str(tmp_path / "run" / f"{name}.onnx") for name in learners)
    main(["eval", runner, "--opponent", sprinter, "--env", "mock:Scramble", "--episodes", "32", "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["wins"] + report["draws"] + report["losses"] == 32
    assert report["wins"] * report["losses"] > 0


def test_a_lesson_waits_for_the_group_reward(tmp_path):
    """Scripted pays its groups 2, and its agents 1.5 on average."""

    def lessons(measure):
        criteria = {"measure": measure, "behavior": "Scripted", "threshold": 1.9, "min_lesson_length": 30}
        first = {"name": "a", "value": 0, "completion_criteria": criteria | {"signal_smoothing": False}}
        return {"curriculum": [first, {"name": "b", "value": 1}]}

    parameters = {"by_group": lessons("group_reward"), "by_own": lessons("reward")}
    config = {"behaviors": {"Scripted": small("bridge_mappo")}, "environment_parameters": parameters}
    run = api_train(tmp_path, config)
    found = reading.scalars(run.folder / "Scripted" / "canonical")
    assert [found[f"train/lesson/{name}"][-1][1] for name in parameters] == [1, 0]
    assert (run.folder / "configuration.yaml").read_text("utf-8").count("measure: group_reward") == 1
