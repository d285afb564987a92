"""`unity-bridge train`, which needs no ML-Agents."""

import argparse
import json
import sys

import pytest
import torch
import yaml

from tests.command.test_bridge_runs import PAY_RISES, scripted
from tests.command.test_faults import MOCK
from tests.support import reading
from tests.support.commands import Learn
from tests.support.optional import from_mlagents, needs_mlagents
from tests.support.running import api_train, train_command
from unity_bridge.cli import train
from unity_bridge.cli.main import main
from unity_bridge.common import ml_agents
from unity_bridge.config.options import FLAGS

# Importing either package fails in the trainer.
WITHOUT_ML_AGENTS = [
    sys.executable,
    "-c",
    "import sys; sys.modules.update(mlagents=None, mlagents_envs=None); from unity_bridge.cli.main import main; main()",
    "train",
]


def parser():
    train.add_arguments(own := argparse.ArgumentParser())
    return own


def test_every_option_has_a_flag_and_one_that_is_not_given_leaves_the_configs_value():
    assert train.keywords_of(parser().parse_args(["a.yaml"])) == dict.fromkeys([*FLAGS, "deterministic"])


def test_its_flags_are_those_of_mlagents_learn():
    def flags(of):
        return {text: action.nargs for action in of._actions for text in action.option_strings}

    assert flags(parser()) == flags(from_mlagents("mlagents.trainers.cli_utils").parser)


@pytest.mark.windows
def test_it_trains_with_both_sets_of_tags_and_resumes(tmp_path):
    run = Learn(tmp_path, scripted(), *MOCK, "--train", "--seed", 4, command=WITHOUT_ML_AGENTS).finish()
    assert "--train has no effect" in run.output
    assert "[INFO] Scripted. Step: 400." in run.output
    with pytest.raises(SystemExit, match=r"(?s)^\[ERROR\] .*--resume"):
        train_command(tmp_path, scripted(), *MOCK)
    train_command(tmp_path, scripted(max_steps=1600), *MOCK, "--resume")
    for folder, tag in (("", "Environment/Cumulative Reward"), ("canonical", "rollout/episode_reward")):
        assert reading.steps(reading.scalars(run.folder / "Scripted" / folder)[tag]) == [400, 800, 1000, 1200, 1600]
    assert yaml.safe_load((run.folder / "configuration.yaml").read_bytes())["env_settings"]["seed"] == 4


@needs_mlagents
def test_a_run_begun_with_either_command_resumes_with_the_other_to_the_same_end(tmp_path):
    def learn_command(*arguments):
        return Learn(*arguments).finish().folder

    left = []
    for name, commands in (("a", (learn_command, train_command)), ("b", (train_command, learn_command))):
        (folder := tmp_path / name).mkdir()
        for command, steps, flags in zip(commands, (1000, 2000), (["--seed", 2], ["--resume"]), strict=True):
            run = command(folder, scripted(max_steps=steps) | {"environment_parameters": PAY_RISES}, *MOCK, *flags)
        assert torch.load(run / "Scripted" / "checkpoint.pt")["step"] == 2000
        stored = yaml.safe_load((run / "configuration.yaml").read_bytes())
        del stored["env_settings"]["base_port"]
        names = {path.relative_to(run).as_posix().split("events.out")[0] for path in run.rglob("*")}
        lessons = json.loads((run / "run_logs" / "training_status.json").read_bytes())["pay"]
        model = (run / "Scripted.onnx").read_bytes()
        left.append((names, stored, lessons, reading.scalars(run / "Scripted"), model))
    assert left[0] == left[1]


@pytest.mark.parametrize(
    ("version", "command", "otherwise"),
    [(None, "train", "unity-bridge[mlagents]"), (None, "check", "Python 3.10"), ("1.1.0", "train", "run it with")],
)
def test_stock_trainers_get_one_message(tmp_path, monkeypatch, version, command, otherwise):
    monkeypatch.setattr(ml_agents, "installed_version", lambda: version)
    monkeypatch.chdir(tmp_path)
    text = "behaviors:\n  Ours: {trainer_type: bridge_ppo}\n  Team:\n    trainer_type: poca\n  Bare: {max_steps: 5}\n"
    (tmp_path / "c.yaml").write_text(text, "utf-8")
    with pytest.raises(SystemExit) as raised:
        main([command, "c.yaml"])
    (message,) = raised.value.code.splitlines()
    assert message.startswith("[ERROR] c.yaml:4: ")
    assert (
        "'Team' has poca, whose equivalent is bridge_mappo; 'Bare' has ppo, whose equivalent is bridge_ppo" in message
    )
    assert otherwise in message
    assert not (tmp_path / "results").exists()


def test_without_onnxruntime_it_trains_and_what_would_play_the_model_says_what_is_missing(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    model = str(api_train(tmp_path, scripted(max_steps=200)).models["Scripted"])
    with pytest.raises(SystemExit, match="pip install onnxruntime"):
        main(["eval", model, *MOCK])
    with pytest.raises(SystemExit, match="1"):
        main(["check", model])
    assert "could not be checked in full.\n- Playing or checking" in capsys.readouterr().out


def test_without_a_config_it_says_how_to_get_one():
    with pytest.raises(SystemExit, match="unity-bridge init"):
        main(["train", "--env", "mock:3DBall"])
