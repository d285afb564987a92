import os
import re
import subprocess

import pytest
import torch
import yaml

from tests.command.test_bridge_runs import scripted
from tests.support.commands import ROOT, installed
from tests.support.optional import HAS_MLAGENTS, needs_mlagents
from unity_bridge.cli import sweep as command
from unity_bridge.cli.check import resolved_settings
from unity_bridge.common.errors import ConfigError


@pytest.fixture(autouse=True)
def _no_patches(monkeypatch):
    if HAS_MLAGENTS:
        monkeypatch.setattr("unity_bridge.host.patches.install", lambda: None)


def written(folder, parameters, config=None, **keys):
    (folder / "base.yaml").write_text(yaml.safe_dump(config or scripted()), "utf-8")
    sweep = {"config": "base.yaml", "env": "mock:Scripted", **keys, "parameters": parameters}
    (folder / "sweep.yaml").write_text(yaml.safe_dump(sweep, sort_keys=False), "utf-8")
    return folder / "sweep.yaml"


def test_the_sample_is_sound():
    assert command._checked(ROOT / "sweeps" / "3dball.yaml").behavior == "3DBall"


def test_each_agent_gets_the_keys_that_it_has(tmp_path):
    parameters = {"trainer_type": ["bridge_ppo", "bridge_a2c"], "hyperparameters.num_epoch": [7], "seed": [4]}
    sweep = command._checked(written(tmp_path, parameters))
    ppo, a2c = (sweep.trial_config(dict.fromkeys(parameters, 0) | {"trainer_type": i}).plain() for i in (0, 1))
    assert ppo["behaviors"]["Scripted"]["hyperparameters"] == {"batch_size": 50, "buffer_size": 200, "num_epoch": 7}
    assert (a2c["behaviors"]["Scripted"]["hyperparameters"], a2c["env_settings"]) == ({"buffer_size": 200}, {"seed": 4})


@pytest.mark.parametrize(
    ("parameters", "keys", "expected"),
    [
        ({"hyperparameters.lerning_rate": [1e-3]}, {}, "unknown key 'lerning_rate'.*Did you mean 'learning_rate'"),
        pytest.param(
            {"trainer_type": ["ppo"], "network_settings.hiden_units": [8]},
            {},
            "unknown key 'hiden_units'",
            marks=needs_mlagents,
        ),
        ({"hyperparameters.lambd": {"uniform": [0.1, 2]}}, {"search": "random"}, "lambd must be at most 1"),
        ({"hyperparameters.beta": {"uniform": [0, 1]}}, {}, r"sweep.yaml:4: a grid needs a list"),
        ({"seed": [1]}, {"metric": "rollout/episode_rewrd"}, "Did you mean 'rollout/episode_reward'"),
        ({f"environment_parameters.p{n}": list(range(10)) for n in range(9)}, {}, "the limit is 10,000"),
        ({"seed": {"integer": [1, 9]}}, {"search": "random"}, "seed takes a list"),
        ({"Seed": [1]}, {}, "Did you mean 'seed'"),
        ({"Environment_Parameters.pay": [1]}, {}, "Did you mean 'environment_parameters'"),
        ({"hyperparameters.beta": {"Uniform": [0, 1]}}, {"search": "random"}, "Did you mean 'uniform'"),
        ({"seed": [1]}, {"behavior": "scripted"}, "Did you mean 'Scripted'"),
    ],
)
def test_a_mistake_is_named_before_any_trial(tmp_path, parameters, keys, expected):
    with pytest.raises(ConfigError, match=expected):
        command._checked(written(tmp_path, parameters, **keys))


def test_settings_that_clash_only_in_some_trials_are_let_through(tmp_path):
    parameters = {"hyperparameters.batch_size": [50, 400], "hyperparameters.buffer_size": [200, 800]}
    assert len(command._checked(written(tmp_path, parameters)).parameters) == 2


def test_a_sweep_outlasts_a_crash_and_stops_a_poor_trial_which_saves(tmp_path):
    """The second trial's player crashes. The third has only Scripted's short episodes, which pay less."""
    cases = [["--agents", 4], ["--fault", "crash"], ["--step-ms", 40, "--agents", 2]]
    config = scripted(max_steps=2000, summary_freq=50) | {
        "env_settings": {"max_lifetime_restarts": 0},
        "bridge": {"playoff": False},
    }
    written(tmp_path, {"env_settings.env_args": cases}, config, early_stopping={"after_steps": 100})
    done = subprocess.run(
        [*installed("unity-bridge"), "sweep", "sweep.yaml"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | dict.fromkeys(("HOME", "USERPROFILE"), str(tmp_path)),  # where Ray writes its token
    )
    folder = tmp_path / "results" / "sweep"
    assert done.returncode == 0, done.stderr
    assert re.findall(r"trial-\d+: (\w+)", done.stdout) == ["finished", "failed", "stopped"]
    assert 100 <= torch.load(folder / "trial-00002" / "Scripted" / "checkpoint.pt")["step"] < 2000
    # Neither had a play-off. Both are played in the unchanged scene, where no action changes the score.
    scores = re.findall(r"(\w+), model's score ([\d.]+)", done.stdout)
    assert scores == [("finished", scores[0][1]), ("stopped", scores[0][1])]
    assert "final reward" in done.stdout
    assert (folder / "curves.png").is_file()
    assert resolved_settings(folder / "best.yaml")["env_settings"]["env_args"] == ["--agents", "4"]
