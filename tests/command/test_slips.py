"""A slip of the user's, through the real command. None may cost a run."""

import json
import re
import sys

import numpy as np
import psutil
import pytest
import yaml

from tests.command.test_bridge_runs import HOST_LOOP, PAY_RISES, scripted
from tests.command.test_faults import MOCK, after, checkpoint_of, posix_only
from tests.running.test_playoff import UNHURRIED
from tests.support import reading
from tests.support.commands import Learn, behavior
from tests.support.experience import random_observations, spec_of
from tests.support.optional import needs_mlagents
from tests.support.running import api_train
from unity_bridge.evaluation import race
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.onnx_model import OnnxModel


def everything_in(folder):
    """But for what any start writes."""
    paths = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".log" and path.name != ".lock"]
    return {path.relative_to(folder): path.read_bytes() for path in paths}


@needs_mlagents
def test_a_stored_configuration_has_no_flags_and_an_old_ones_force_deletes_nothing(tmp_path):
    first = api_train(tmp_path, scripted(max_steps=400), force=True)
    seed = yaml.safe_load((first.folder / "configuration.yaml").read_bytes())["env_settings"]["seed"]
    api_train(tmp_path, scripted(), resume=True)
    stored, before = yaml.safe_load((first.folder / "configuration.yaml").read_bytes()), everything_in(first.folder)
    assert stored["env_settings"]["seed"] == seed
    assert not {"force", "resume"} & set(stored["checkpoint_settings"])

    stored["checkpoint_settings"]["force"] = True
    stored["behaviors"]["Scripted"] = behavior("ppo", max_steps=100)  # whose writer deletes old curves by itself
    again = Learn(tmp_path, stored).finish()
    assert "run-replaced-1" in again.output
    assert everything_in(first.folder.with_name("run-replaced-1")) == before
    assert checkpoint_of(again).keys() >= {"Policy"}


@needs_mlagents
def test_stock_refuses_to_resume_ours_and_takes_over_its_actor(tmp_path):
    network = {"hidden_units": 16, "num_layers": 2}
    ours = api_train(tmp_path, scripted(network_settings=network)).folder
    before = everything_in(ours)
    stock = {"behaviors": {"Scripted": behavior("ppo", network_settings=network, max_steps=1)}}
    assert "--initialize-from run" in Learn(tmp_path, stock, *MOCK, "--resume").finish(code=1).error
    assert everything_in(ours) == before

    Learn(tmp_path, stock, *MOCK, "--run-id", "back", "--initialize-from", "run").finish()
    spec = spec_of(SensorSpec("v", (2,)), actions=ActionSpec(1, (2,)), name="Scripted")
    observations = random_observations(spec, 20, np.random.default_rng(0))
    actions = [
        OnnxModel((folder / "Scripted.onnx").read_bytes()).act(spec, observations, deterministic=True)[0].continuous
        for folder in (ours, ours.with_name("back"))
    ]
    np.testing.assert_allclose(*actions, atol=1e-6)


@pytest.mark.windows
@needs_mlagents
def test_the_host_loop_keeps_its_lesson_and_its_files_through_a_second_start_a_kill_and_a_failed_start(tmp_path):
    config = {**scripted(max_steps=10**7, checkpoint_interval=400), "environment_parameters": PAY_RISES}
    live = Learn(tmp_path, config, *MOCK, env=HOST_LOOP).wait_for("Step: 1600.")
    psutil.Process(live.process.pid).suspend()
    before = everything_in(live.folder)
    second = Learn(tmp_path, "config.yaml", *MOCK, "--force", env=HOST_LOOP)
    assert "Another training run" in second.finish(code=1).error
    live.kill()

    wider = scripted(max_steps=10**7, network_settings={"hidden_units": 32, "num_layers": 1})
    assert "Nothing was changed" in Learn(tmp_path, wider, *MOCK, "--resume", env=HOST_LOOP).finish(code=1).error
    assert everything_in(live.folder) == before

    (live.folder / "run_logs" / "training_status.json").unlink()
    config["behaviors"]["Scripted"]["max_steps"] = checkpoint_of(live)["step"] + 50
    output = Learn(tmp_path, config, *MOCK, "--resume", env=HOST_LOOP).finish().output
    assert "is in lesson 'high'" in output
    assert "is in lesson 'low'" not in output


def test_a_forced_run_that_is_killed_before_its_first_checkpoint_begins_at_the_first_lesson(tmp_path, caplog):
    config = {**scripted(max_steps=10**7, checkpoint_interval=10**7), "environment_parameters": PAY_RISES}
    status = tmp_path / "results" / "run" / "run_logs" / "training_status.json"
    status.parent.mkdir(parents=True)
    old = json.dumps({"pay": {"lesson_num": 1}, "metadata": {}})
    status.write_text(old, encoding="utf-8")
    Learn(tmp_path, config, *MOCK, "--force").wait_for("Step: 400.").kill()
    assert not status.exists()
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["run"]  # A typed --force keeps no copy.
    status.write_text(old, encoding="utf-8")  # as the first release left it
    api_train(tmp_path, config | scripted(max_steps=10), resume=True)
    assert "lesson 'low'" in caplog.text


@posix_only
def test_a_disk_that_fills_between_checkpoints_costs_only_points_and_watching_writes_nothing(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))"
    run = Learn(tmp_path, scripted(max_steps=3000, summary_freq=10), *MOCK, command=after(limit)).finish()
    assert run.output.count("Training goes on without these points") == 2
    assert checkpoint_of(run)["step"] == 3000
    assert 10 < len(reading.scalars(run.folder / "Scripted")["Environment/Cumulative Reward"]) < 250

    before = everything_in(run.folder)
    watching = Learn(tmp_path, scripted(summary_freq=10), *MOCK, "--resume", "--inference", env=HOST_LOOP)
    watching.wait_for("Step: 3100.").process.terminate()
    assert everything_in(watching.finish().folder) == before


@pytest.mark.windows
def test_paths_and_names_in_any_script_work_under_a_western_code_page(tmp_path):
    (folder := tmp_path / "мои игры 遊戲").mkdir()
    config = {"behaviors": {"球 één": behavior()}}
    flags = ("--env-args", "--behavior-name", "球 één")
    western = {"PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"} if sys.platform != "win32" else {"PYTHONUTF8": "0"}
    run = Learn(folder, config, *MOCK, *flags, env=western, encoding="cp1252").finish()
    assert checkpoint_of(run, "球 één")["step"] == 1000
    assert "één" in run.output
    stored = yaml.safe_load((run.folder / "configuration.yaml").read_bytes())
    assert list(stored["behaviors"]) == ["球 één"]


@pytest.mark.windows
def test_a_killed_a3c_run_leaves_no_worker_and_no_player_and_resumes_to_a_playoff(tmp_path, caplog, monkeypatch):
    settings = behavior("bridge_a3c", hyperparameters={}, max_steps=10**7, checkpoint_interval=400)
    run = Learn(tmp_path, {"behaviors": {"Scripted": settings}}, *MOCK, "--num-envs", 2)
    for text in ["Connected to player"] * 2 + ["Step: "] * 3:  # on a busy machine, one worker may start much later
        run.wait_for(text)
    assert len(psutil.Process(run.process.pid).children(recursive=True)) >= 2
    settings["max_steps"] = checkpoint_of(run.kill())["step"] + 400
    monkeypatch.setattr(race, "MOST_EPISODES", 32)
    run = api_train(tmp_path, {"behaviors": {"Scripted": settings}, "bridge": UNHURRIED}, resume=True)
    assert checkpoint_of(run)["step"] == settings["max_steps"]
    assert re.search(r"Scripted-best\.onnx\. It scored 3\.\d+ ", caplog.text)  # The workers gave way to a new player.
