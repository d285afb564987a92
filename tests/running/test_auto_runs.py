"""bridge_auto in whole runs."""

import pytest
import torch

from tests.running.test_teams import SELF_PLAY
from tests.support import reading
from tests.support.commands import ROOT
from tests.support.running import api_train, read_config
from unity_bridge.cluster.remote_collector import RemoteCollector, Request
from unity_bridge.common.errors import SceneError
from unity_bridge.export.unity_rules import Verdict, check_model
from unity_bridge.learning.callback import Callback
from unity_bridge.metrics import schema
from unity_bridge.wire.players import LaunchOptions


def auto(max_steps=500, hyperparameters=None, **keys):
    """Quick, and repeatable."""
    own = {"buffer_init_steps": 100, "steps_per_update": 10, "batch_size": 32, **(hyperparameters or {})}
    settings = {"trainer_type": "bridge_auto", "max_steps": max_steps, "hyperparameters": own, "threaded": False}
    return {"default_settings": settings | keys}


class Keep(Callback):
    def on_end(self, learner):
        self.learner = learner


def test_its_type_and_steps_are_a_whole_config_and_it_resumes_from_its_own_record(tmp_path, caplog):
    config, kept = {"behaviors": {"Workshop": {"trainer_type": "bridge_auto", "max_steps": 1200}}}, Keep()
    result = api_train(tmp_path, config, "mock:Workshop", callbacks=[kept])
    assert "Workshop: it chose hidden_units: 128, critic_units: 128, learning_rate: 0.001" in caplog.text
    assert "Unity goes on during updates" in caplog.text
    assert not [each for each in caplog.records if each.levelname == "WARNING"]
    assert check_model(result.models["Workshop"].read_bytes()) == Verdict([], [], [])
    assert kept.learner.updates > 0

    record = tmp_path / "again.yaml"
    record.write_text((result.folder / "configuration.yaml").read_text("utf-8").replace(": 1200", ": 1250"), "utf-8")
    api_train(tmp_path, record, "mock:Workshop", resume=True, callbacks=[kept])
    found = reading.scalars(result.folder / "Workshop" / "canonical")
    assert found[schema.TRAIN_REPLAY_SIZE][-1] == (1250, 1250)
    assert found[schema.AUTO.GAMMA][-1][1] == pytest.approx(0.95)
    assert "hyperparameters.steps_per_update" in kept.learner.settings.unset


def test_with_a_fixed_ratio_and_no_threads_a_seed_fixes_the_result(tmp_path):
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
    config, kept = auto(200), Keep()
    api_train(tmp_path, config, "mock:Workshop", callbacks=[kept])
    launch = LaunchOptions("mock:Workshop", env="mock:Workshop", log_folder=tmp_path)
    collector = RemoteCollector(launch, read_config(config), {"bridge_auto": type(kept.learner.agent)}, b"")
    try:
        while not collector.collect(Request({}, {}, None)).batch.new_behaviors:
            pass
        weights = {"Workshop": (7, [each.numpy() for each in kept.learner.snapshot().tensors])}
        while not (batch := collector.collect(Request({"Workshop": 20}, weights, None)).batch).transitions:
            pass
    finally:
        collector.close()
    assert set(batch.transitions["Workshop"].policy_version) == {7}
