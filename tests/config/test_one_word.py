"""Another trainer's config with only its type changed to bridge_auto, and settings that are given on purpose."""

import re

import pytest
import yaml

from tests.support.commands import ROOT
from tests.support.experience import CAMERA, VECTOR, spec_of
from tests.support.running import read_config
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.auto import TRAINERS, with_method
from unity_bridge.config.sweep import read_sweep
from unity_bridge.running.auto_rules import RandomPlay, method_for, values_for

UNITYS = ROOT.parent / "shared" / "data" / "unity" / "configs"
PPO = {
    "hyperparameters": {"batch_size": 1024, "buffer_size": 10240, "beta": 0.005, "learning_rate": 3e-4},
    "network_settings": {"normalize": False, "hidden_units": 512, "vis_encode_type": "simple"},
    "reward_signals": {"extrinsic": {"gamma": 0.99, "strength": 1.0}},
    "time_horizon": 64,
}


def written(**keys):
    return read_config({"behaviors": {"Test": {"trainer_type": "bridge_auto", **keys}}}).ours["Test"]


def settled(settings, method="sac"):
    return with_method(settings, method, values_for(method, spec_of(VECTOR, CAMERA), settings, RandomPlay()), "test")


@pytest.mark.parametrize("method", TRAINERS)
def test_another_algorithms_keys_are_set_aside_in_one_line(caplog, method):
    assert settled(written(**PPO), method) == settled(written(), method)
    (line,) = caplog.messages
    assert "does not use batch_size, beta, buffer_size, learning_rate, normalize, hidden_units, time_horizon" in line


@pytest.mark.parametrize("method", TRAINERS)
def test_what_describes_the_task_is_kept(method):
    network = {"memory": {"sequence_length": 256}, "vis_encode_type": "resnet"}
    signals = {"extrinsic": {"gamma": 0.9, "strength": 2}, "rnd": {"network_settings": {"hidden_units": 7}}}
    own = settled(written(network_settings=network, reward_signals=signals, self_play={"window": 3}), method)
    assert (own.network_settings.memory.sequence_length, own.network_settings.vis_encode_type) == (256, "resnet")
    assert (own.signals[0].gamma, own.signals[0].strength, own.self_play.window) == (0.9, 2, 3)
    assert own.reward_signals.rnd.network_settings.hidden_units == 7
    assert not settled(written(hyperparameters={"learning_rate": 0}), method).learns


@pytest.mark.parametrize("method", TRAINERS)
def test_an_override_holds_even_at_its_usual_default(caplog, method):
    own = settled(written(overrides=PPO), method)
    assert (own.hyperparameters.batch_size, own.hyperparameters.buffer_size) == (1024, 10240)
    assert (own.network_settings.normalize, own.network_settings.hidden_units, own.time_horizon) == (False, 512, 64)
    assert own.signals[0].gamma == 0.99 and not any("gamma" in key for key in own.unset)
    assert ("has no beta, so that is not used" in caplog.text) == (method in ("sac", "dqn"))


def test_the_method_can_be_given():
    assert method_for(spec_of(), written(overrides={"method": "PPO"}), RandomPlay(2.0))[0] == "ppo"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"overrides": {"method": "a2c"}}, "method must be one of sac, ppo, mappo, dqn"),
        ({"overrides": {"batch_size": 3}}, "It belongs under hyperparameters"),
        ({"overrides": {"hyperparameters": {"tua": 3}}}, "unknown key 'tua'"),
        ({"overrides": {"hyperparameters": {"tau": 3}}}, "tau must be at most 1"),
        ({"overrides": {"method": "ppo", "hyperparameters": {"tau": 0.1}}}, "unknown key 'tau'"),
        ({"overrides": {"network_settings": {"hidden_units": 0}}}, "hidden_units must be at least 1"),
        ({"overrides": [1]}, "must be sections"),
        ({"hyperparameters": 3}, "must be a section"),
        ({"hyperparameters": {"batch_sise": 3}}, "Did you mean 'batch_size'"),
        ({"trainer_type": "bridge_ppo", "overrides": {}}, "only bridge_auto has overrides"),
    ],
)
def test_a_mistake_is_found_before_the_scene_starts(keys, message):
    with pytest.raises(ConfigError, match=re.escape(message)):
        written(**keys)


@pytest.mark.parametrize(
    "keys", [{}, PPO, {"overrides": PPO}, {"hyperparameters": {"critic_units": 7}}, {"reward_signals": {"rnd": {}}}]
)
def test_its_written_config_leaves_the_same_choices_open(keys):
    settings = written(**keys)
    assert written(**settings.as_dict()) == settings


def test_a_swept_key_is_meant_on_purpose(tmp_path):
    (tmp_path / "base.yaml").write_text("behaviors: {Test: {trainer_type: bridge_auto}}", "utf-8")
    sweep = {"config": "base.yaml", "env": "mock:Basic", "parameters": {"hyperparameters.tau": [0.5]}}
    (tmp_path / "sweep.yaml").write_text(yaml.safe_dump(sweep), "utf-8")
    trial = read_sweep(tmp_path / "sweep.yaml").trial_text({"hyperparameters.tau": 0})
    assert settled(read_config(trial).ours["Test"]).hyperparameters.tau == 0.5


@pytest.mark.skipif(not UNITYS.is_dir(), reason="Unity's own configs are not part of this project")
def test_each_of_unitys_configs_works_with_every_method():
    paths = sorted(UNITYS.rglob("*.yaml"))
    assert len(paths) > 30
    for path in paths:
        text = re.sub(r"trainer_type: \w+", "trainer_type: bridge_auto", path.read_text("utf-8"))
        config = read_config(text)
        assert config.ours and not config.stock
        for settings in config.ours.values():
            assert [settled(settings, method).trainer_type for method in TRAINERS] == list(TRAINERS.values())
