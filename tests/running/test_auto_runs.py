"""bridge_auto in whole runs."""

import dataclasses

import pytest
import torch

from tests.running.test_learner import trained
from tests.running.test_teams import SELF_PLAY
from tests.support import reading
from tests.support.commands import ROOT
from tests.support.experience import spec_of
from tests.support.running import api_train, read_config
from unity_bridge import load_actor
from unity_bridge.cluster.remote_collector import RemoteCollector, Request
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.unity_rules import Verdict, check_model
from unity_bridge.learning.callback import Callback
from unity_bridge.metrics import schema
from unity_bridge.running import auto_rules
from unity_bridge.wire.players import LaunchOptions


def auto(max_steps=500, hyperparameters=None, **keys):
    """Quick, and repeatable."""
    own = {"buffer_init_steps": 100, "steps_per_update": 10, "batch_size": 32, **(hyperparameters or {})}
    settings = {"trainer_type": "bridge_auto", "max_steps": max_steps, "overrides": {"hyperparameters": own}}
    return {"default_settings": settings | keys}


class Keep(Callback):
    def on_end(self, learner):
        self.learner = learner


def test_its_type_and_steps_are_a_whole_config_and_it_resumes_from_its_own_record(tmp_path, caplog):
    config, kept = {"behaviors": {"Workshop": {"trainer_type": "bridge_auto", "max_steps": 400}}}, Keep()
    result = api_train(tmp_path, config, "mock:Workshop", callbacks=[kept])
    assert "Workshop: bridge_auto trains it with sac, because it has no group and no opponent" in caplog.text
    assert "its settings are normalize: true, hidden_units: 128, learning_rate: 0.001" in caplog.text
    assert "it chose steps_per_update: 2 for this fast scene" in caplog.text
    assert not [each for each in caplog.records if each.levelname == "WARNING"]
    assert check_model(result.models["Workshop"].read_bytes()) == Verdict([], [], [])
    assert kept.learner.updates > 0

    record = tmp_path / "again.yaml"
    record.write_text((result.folder / "configuration.yaml").read_text("utf-8").replace(": 400", ": 450"), "utf-8")
    api_train(tmp_path, record, "mock:Workshop", resume=True, callbacks=[kept])
    found = reading.scalars(result.folder / "Workshop" / "canonical")
    assert found[schema.TRAIN_REPLAY_SIZE][-1] == (450, 450)
    assert found[schema.AUTO.GAMMA][-1][1] == pytest.approx(0.95)  # Its episodes are short, and mostly unpaid.
    assert kept.learner.settings.hyperparameters.steps_per_update == 2
    assert caplog.text.count("it chose steps_per_update") == 1


def test_a_scene_that_always_pays_stops_holding_actions_before_the_first_update(tmp_path):
    class Repeats(Callback):
        steps = ()

        def on_batch(self, learner, data):
            if learner.agent.actor.repeats(data.observations).any():
                self.steps += (learner.step,)

    api_train(tmp_path, auto(1500, {"buffer_init_steps": 1500}), "mock:3DBall", callbacks=[repeats := Repeats()])
    assert repeats.steps and max(repeats.steps) < 750


def test_with_a_given_ratio_a_seed_fixes_the_result(tmp_path):
    weights, kept = [], Keep()
    for seed in (1, 1, 2):
        api_train(tmp_path, auto(), "mock:Workshop", seed=seed, force=True, callbacks=[kept])
        weights.append(kept.learner.agent.actor_optimizer.flat)
    assert kept.learner.updates == 40
    assert torch.equal(weights[0], weights[1]) and not torch.equal(weights[0], weights[2])


@pytest.mark.parametrize("threaded", [False, True])
def test_it_plays_itself_through_a_curriculum(tmp_path, threaded):
    criteria = {"behavior": "RockPaperScissors", "measure": "progress", "threshold": 0.3, "signal_smoothing": False}
    lessons = [{"name": "a", "value": 0, "completion_criteria": criteria}, {"name": "b", "value": 1}]
    config = auto(1200, self_play=SELF_PLAY, threaded=threaded)
    config["default_settings"]["overrides"]["method"] = "sac"
    config["environment_parameters"] = {"p": {"curriculum": lessons}}
    found = reading.scalars(
        api_train(tmp_path, config, "mock:RockPaperScissors").folder / "RockPaperScissors" / "canonical"
    )
    assert found["train/lesson/p"][-1] == (1200, 1)
    assert found[schema.TRAIN_UPDATES][-1][1] == 110
    assert schema.DIAG_ELO in found


@pytest.mark.parametrize("network", [{}, {"memory": {"sequence_length": 4, "memory_size": 8}}], ids=["plain", "memory"])
def test_a_demonstration_is_one_key(tmp_path, network):
    demo, kept = {"demo_path": str(ROOT / "trainer_configs" / "3dball" / "balance.demo")}, Keep()
    config = auto(300, demo | {"prioritized_replay": bool(network)}, network_settings=network)
    api_train(tmp_path, config, "mock:3DBall", callbacks=[kept])
    assert kept.learner.updates == 20
    assert kept.learner.agent.gammas[0] >= 0.99  # by its episodes, which are far longer than the run's
    with pytest.raises(SceneError, match=r"balance\.demo has sensors"):
        api_train(tmp_path, config, "mock:Basic", force=True)


def test_a_clusters_collector_builds_the_same_actor(tmp_path):
    api_train(tmp_path, auto(200), "mock:Workshop", callbacks=[kept := Keep()])
    launch = LaunchOptions("mock:Workshop", env="mock:Workshop", log_folder=tmp_path)
    collector = RemoteCollector(launch, {"bridge_auto": type(kept.learner.agent)}, b"")
    try:
        while not collector.collect(Request({}, {}, None)).batch.new_behaviors:
            pass
        weights = {"Workshop": (7, [each.numpy() for each in kept.learner.snapshot().tensors])}
        request = Request({"Workshop": 20}, weights, None, {"Workshop": kept.learner.settings})
        while not (batch := collector.collect(request).batch).transitions:
            pass
    finally:
        collector.close()
    assert set(batch.transitions["Workshop"].policy_version) == {7}


def test_the_printed_ratio_and_the_seed_repeat_a_run(tmp_path):
    weights, kept = [], Keep()
    for own in ({}, {"steps_per_update": 2}):
        config = {"trainer_type": "bridge_auto", "max_steps": 200, "overrides": {"hyperparameters": own}}
        api_train(tmp_path, {"default_settings": config}, "mock:3DBall", seed=1, force=True, callbacks=[kept])
        weights.append(kept.learner.agent.actor_optimizer.flat)
    assert kept.learner.updates == 36
    assert torch.equal(*weights)


@pytest.mark.parametrize(
    ("scene", "keys", "parameters", "trainer"),
    [
        ("Breach", {}, {}, "bridge_mappo"),
        ("RockPaperScissors", {"self_play": {}}, {}, "bridge_ppo"),
        ("ConnectFour", {"self_play": {}}, {"image": 1}, "bridge_dqn"),
        (
            "ConnectFour",
            {"self_play": {}, "network_settings": {"memory": {"sequence_length": 2}}},
            {"image": 1},
            "bridge_dqn",
        ),
        ("ConnectFour", {}, {"opponent": 1}, "bridge_auto"),
    ],
)
def test_it_chooses_by_the_scene_and_a_resume_keeps_that(tmp_path, monkeypatch, scene, keys, parameters, trainer):
    def learner_after(steps, **more):
        settings = {"trainer_type": "bridge_auto", "max_steps": steps, **keys}
        config = {"default_settings": settings, "environment_parameters": parameters}
        api_train(tmp_path, config, f"mock:{scene}", callbacks=[kept := Keep()], **more)
        return kept.learner

    first = learner_after(100)
    assert first.settings.trainer_type == trainer
    if trainer == "bridge_dqn":
        assert first.settings.plays_both_sides and first.settings.network_settings.vis_encode_type == "board"
        assert check_model(export_onnx(first.agent.actor)) == Verdict([], [], [])
        monkeypatch.setattr(auto_rules, "WIDTH", 7)
        again = learner_after(120, resume=True)
        assert (again.first_step, again.settings.hyperparameters) == (100, first.settings.hyperparameters)
        actor = load_actor(tmp_path / "results" / "run" / scene / "checkpoint.pt")
        torch.testing.assert_close(actor.state_dict(), again.agent.actor.state_dict())


@pytest.mark.parametrize(("scene", "takes_turns"), [("ConnectFour", True), ("RockPaperScissors", False)])
def test_ppo_points_to_it_where_the_sides_take_turns(tmp_path, caplog, scene, takes_turns):
    settings = {"trainer_type": "bridge_ppo", "max_steps": 600, "self_play": {"yardstick_share": 0}}
    api_train(tmp_path, {"default_settings": settings}, f"mock:{scene}")
    assert caplog.text.count("bridge_auto makes a far stronger opponent") == takes_turns


def test_a_run_from_before_the_choice_of_methods_keeps_its_method_and_its_keys(tmp_path):
    spec, own = dataclasses.replace(spec_of(), group_size=3), {"steps_per_update": 20, "batch_size": 16}
    given = {"hyperparameters": own, "network_settings": {"hidden_units": 4}}
    as_then = {"method": "sac", "hyperparameters": own | {"critic_norm": "batch", "search_for_reward": False}}
    trained(tmp_path, 1, spec, {"trainer_type": "bridge_auto", "overrides": given | as_then})
    content = torch.load(path := tmp_path / "Test" / "checkpoint.pt", weights_only=True)
    del content["around"]["auto"]
    torch.save(content, path)
    for _ in range(2):
        settings = trained(tmp_path, 1, spec, {"trainer_type": "bridge_auto", **given}, resume=True).settings
        assert (settings.trainer_type, settings.network_settings.hidden_units) == ("bridge_auto", 4)
        assert (settings.hyperparameters.steps_per_update, settings.hyperparameters.batch_size) == (20, 16)


@pytest.mark.parametrize(
    ("sensor", "actions", "max_steps", "method"),
    [
        ("RayPerceptionSensor", ActionSpec(0, (5,)), 99_000, "sac"),
        ("RayPerceptionSensor", ActionSpec(0, (5,)), 100_000, "ppo"),
        ("Array", ActionSpec(0, (5,)), 100_000, "sac"),
        ("Array", ActionSpec(0, (5,)), 250_000, "ppo"),
        ("RayPerceptionSensor", ActionSpec(2), 5_000_000, "sac"),
    ],
)
def test_discrete_actions_go_to_ppo_if_the_run_is_long_enough(sensor, actions, max_steps, method):
    config = read_config(f"behaviors: {{Test: {{trainer_type: bridge_auto, max_steps: {max_steps}}}}}")
    spec = spec_of(SensorSpec(sensor, (35,)), actions=actions)
    assert auto_rules.method_for(spec, config.settings_for("Test"), auto_rules.RandomPlay())[0] == method


def test_it_searches_in_a_new_run_and_on_resuming_but_not_from_a_trained_model(tmp_path):
    def strengths(steps, **more):
        config = {"trainer_type": "bridge_auto", "max_steps": steps, "overrides": {"method": "ppo"}}
        folder = api_train(tmp_path, {"default_settings": config}, "mock:Maze", **more).folder
        return [value for _, value in reading.scalars(folder / "Maze" / "canonical")[schema.TRAIN_SEARCH]]

    assert strengths(100) == [1] and strengths(200, resume=True) == [1, 1]
    assert strengths(100, run_id="next", initialize_from="run") == [0]
