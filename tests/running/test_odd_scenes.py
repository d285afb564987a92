"""Where ML-Agents trains and the result means something, we warn and train."""

import json
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.running.test_teams import SELF_PLAY
from tests.support.commands import behavior
from tests.support.experience import GOAL, VECTOR, random_observations, spec_of, steps_of
from tests.support.running import Parameters, make_run, read_config, train
from unity_bridge.checkpoints.warm_start import require_init_paths
from unity_bridge.cli.main import main
from unity_bridge.collecting.agent_manager import AgentManager
from unity_bridge.collecting.policies import ZeroPolicy
from unity_bridge.common.errors import BridgeError, ConfigError, PlayerError, SceneError
from unity_bridge.metrics import schema
from unity_bridge.mock.scenes import harbor
from unity_bridge.running import self_play
from unity_bridge.running.callbacks.progress import Progress
from unity_bridge.wire import players


def run_of(folder, config, **fields):
    return make_run(folder, None, config=config, **fields)


def actor_in(run, name):
    weights = torch.load(run / name / "checkpoint.pt")["agent"]
    return {key: tensor for key, tensor in weights.items() if key.startswith("actor.")}


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        (small("bridge_mappo", shared_critic=True), "none of its agents is in a group"),
        (small("bridge_masac"), "none of its agents is in a group"),
        (small("bridge_masac", scheme="ctce"), "none of its agents is in a group"),
        (behavior(self_play=SELF_PLAY), "all its agents are on team 0"),
        (small("bridge_sac", buffer_size=100, buffer_init_steps=200, init_entcoef=0), "first steps go unused"),
        (small("bridge_ppo", beta=-0.01, epsilon=2) | {"network_settings": {"num_layers": 0}}, "beta is below 0"),
    ],
)
def test_it_trains_with_one_warning(tmp_path, caplog, settings, warning):
    (learner,) = train(tmp_path, "CartPole", settings).values()
    assert (learner.step, caplog.text.count(warning)) == (1000, 1)
    assert learner.updates > 10
    assert not any(optimizer.skipped for optimizer in learner.agent.optimizers())


def test_a_team_trainer_learns_where_there_are_no_groups(tmp_path):
    settings = small("bridge_mappo", learning_rate=0.02, buffer_size=200, batch_size=100) | {"max_steps": 6000}
    assert train(tmp_path, "Basic", settings, env_args=["--agents", "16"])["Basic"].recent_reward > 0.8


def test_an_opponent_that_appears_late_gets_its_turn(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(self_play, "PATIENCE", 20)
    run = make_run(tmp_path / "run", behavior(self_play=SELF_PLAY, max_steps=2000))
    train(tmp_path, "Scripted", None, Parameters(teams=2, late=100), run)
    assert caplog.text.count("no opponent until one appears") == 1
    assert torch.load(tmp_path / "run" / "Scripted" / "checkpoint.pt")["around"]["self_play"]["changes"] >= 2


def test_a_late_behaviour_is_resumed_after_the_early_one_has_finished(tmp_path):
    for resume, steps in ((False, 100), (True, 300)):
        config = {"behaviors": {"Tug": behavior(max_steps=1500), "Crane": behavior(max_steps=steps)}}
        learners = train(tmp_path, "Harbor", None, run=run_of(tmp_path / "run", config, resume=resume))
        assert (learners["Tug"].step, learners["Crane"].step) == (1500, steps)


@pytest.mark.parametrize(
    ("invalid", "endings", "sound"),
    [((0, 5), (4, 9), [1, 2, 3, 6, 7, 8]), ((2,), (), [0, *range(3, 9)]), ((4, 9), (4, 9), [0, 1, 2, 3, 5, 6, 7, 8])],
    ids=["each first view", "no endings", "each last view"],
)
def test_all_that_is_sound_is_learned_from(invalid, endings, sound):
    spec = spec_of(VECTOR)
    manager = AgentManager(spec, lambda spec, team: ZeroPolicy(spec))
    for tick in range(10):
        observations = random_observations(spec, 1, np.random.default_rng(0))
        observations.sensors[0][0, 1] = np.nan if tick in invalid else 0
        manager.see(0, "Test", steps_of([0], [tick in endings], [tick], observations))
        manager.begin()
        manager.answer({0: {}})
    data = manager.take()
    assert (data.reward - 1).tolist() == sound
    assert data.episode_return[-1] == (30 if endings else 45)
    assert np.isfinite(data.observations.sensors[0]).all()


def test_stop_minutes_fires_while_nothing_can_be_learned_from(tmp_path, monkeypatch):
    monkeypatch.setattr(AgentManager, "take", lambda self: self.assembler.take() and None)
    run = make_run(tmp_path / "run", behavior(), {"stop": {"minutes": 0.01}})
    learner = train(tmp_path, "Scripted", None, run=run)["Scripted"]
    assert (learner.step, learner.stop_reason) == (0, "it has trained for 0.01 minutes")


def test_a_replay_that_would_not_fit_is_made_smaller(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=50_000, total=10**9))
    assert train(tmp_path, "CartPole", small("bridge_dqn", buffer_size=10**6))["CartPole"].updates > 10
    assert "in place of buffer_size" in caplog.text


@pytest.mark.parametrize("trainer", ["bridge_ppo", "bridge_dqn"])
def test_a_behaviour_plays_without_learning_beside_one_that_is_added(tmp_path, caplog, monkeypatch, trainer):
    monkeypatch.setattr(harbor.Cranes, "first_tick", 10)
    own = small(trainer) | {"max_steps": 200, "network_settings": {"normalize": True, "hidden_units": 8}}
    first = run_of(tmp_path / "first", {"default_settings": own})
    train(tmp_path, "Harbor", None, run=first, env_args=["--behavior-name", "Old"])
    start = str(tmp_path / "first" / "Old" / "checkpoint.pt").replace("/", "\\")
    still = {"hyperparameters": own["hyperparameters"] | {"learning_rate": 0}}
    for index, frozen in enumerate([{"max_steps": 0}, still]):
        config = {"behaviors": {"Tug": own | frozen | {"init_path": start}, "Crane": own}}
        learners = train(tmp_path, "Harbor", None, run=run_of(tmp_path / str(index), config))
        assert (learners["Tug"].updates, learners["Crane"].step) == (0, 200)
        torch.testing.assert_close(actor_in(tmp_path / str(index), "Tug"), actor_in(tmp_path / "first", "Old"))
    assert "WARNING" not in caplog.text

    added = run_of(tmp_path / "added", {"default_settings": own}, initialize_from=tmp_path / "first")
    train(tmp_path, "Harbor", None, run=added)
    assert "Tug starts afresh" in caplog.text
    assert "Crane: starting from the weights" in caplog.text
    with pytest.raises(BridgeError, match="no checkpoint of any behaviour"):
        train(tmp_path, "Harbor", None, run=make_run(tmp_path / "x", own, initialize_from=tmp_path / "build"))


def test_a_missing_init_path_is_found_before_a_player_starts(tmp_path):
    def check(written, source=None, resumed=None):
        text = f"behaviors:\n  A:\n    trainer_type: bridge_ppo\n    init_path: {written}"
        require_init_paths(read_config(text), source, resumed)

    (tmp_path / "A").mkdir()
    (tmp_path / "A" / "A-5.pt").touch()
    check("A-5.pt", source=tmp_path)
    check("gone/checkpoint.pt", resumed=tmp_path)
    for written, source, hint in [("A-5.pt", None, ""), ("A-6.pt", tmp_path, ""), ('"a\\results"', None, "backslash")]:
        with pytest.raises(ConfigError, match=rf"test\.yaml:4: there is no checkpoint at .*{hint}"):
            check(written, source)


def test_a_mistyped_name_beside_the_defaults_is_warned_of_and_a_real_one_is_not(tmp_path, caplog):
    config = {"default_settings": behavior(max_steps=100), "behaviors": {"Scirpted": {}}}
    train(tmp_path, "Scripted", None, run=run_of(tmp_path / "run", config))
    assert caplog.text.count("'Scripted' trains on default_settings. test.yaml has settings for 'Scirpted'") == 1
    caplog.clear()
    read_config(config).warn_of_mistyped_names(["Scripted"], ["Scripted", "Scirpted"])
    assert not caplog.text


def test_a_player_whose_agents_never_decide_is_told_of_the_decision_requester(tmp_path, monkeypatch):
    monkeypatch.setattr(players, "_QUIT_SECONDS", 0.1)
    with pytest.raises(PlayerError, match=r"connected, but did not answer within 6 s.*Decision Requester"):
        train(tmp_path, "Scripted", behavior(), env_args=["--fault", "hang"], timeout_wait=6)


def test_a_timeout_of_0_waits_and_still_gives_the_hint(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(players, "_SILENT_SECONDS", 0.01)
    learners = train(tmp_path, "Scripted", behavior(max_steps=4), env_args=["--step-ms", "900"], timeout_wait=0)
    assert learners["Scripted"].step == 4
    assert caplog.text.count("Decision Requester") == 1


def test_a_team_scene_reports_its_groups_reward(tmp_path, caplog, capsys):
    settings = small("bridge_mappo") | {"summary_freq": 200}
    learner = train(tmp_path, "Scripted", settings, Parameters(pay=0))["Scripted"]
    assert Progress(True)._line(learner, 0).endswith("steps, mean group reward 2")
    assert "its last episodes in this run had mean group reward 2." in caplog.text
    (tmp_path / "paid").mkdir()
    train(tmp_path / "paid", "Scripted", settings, env_args=["--agents", "2", "--behavior-name", "Paid"])
    assert "had mean reward 1, mean group reward 2." in caplog.text
    runs = [str(tmp_path / "run"), str(tmp_path / "paid" / "run")]
    main(["compare", *runs])
    assert capsys.readouterr().out.count("final group reward") == 2
    main(["compare", *runs, "--json"])
    unpaid, paid = json.loads(capsys.readouterr().out)
    assert (unpaid["tag"], unpaid["final_reward"]["value"]) == (schema.ROLLOUT_GROUP_REWARD, 2)
    assert (paid["final_reward"]["value"], paid["final_group_reward"]["value"]) == (1, 2)


def test_a_scene_with_no_sound_episode_ends_with_the_sensor_and_index():
    spec = spec_of(VECTOR, GOAL)
    manager = AgentManager(spec, lambda spec, team: ZeroPolicy(spec))

    def play(ticks, value):
        for tick in range(ticks):
            observations = random_observations(spec, 1, np.random.default_rng(0))
            observations.sensors[1][0, 1] = value
            manager.see(0, "Test", steps_of([0], [tick % 5 == 4], [0], observations))
            manager.begin()
            manager.answer({0: {}})
            manager.take()

    for _ in range(3):  # long bad spells pass
        play(200, np.nan)
        play(10, 0)
    with pytest.raises(SceneError, match=r"no step that can be learned .* 'goal' \[2\] holds inf at index 1"):
        play(300, np.inf)
