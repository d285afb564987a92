"""A run's folder as `eval` and `--resume` read it: it brings its settings along, and it is only data."""

import json
import shutil
import sys
import zipfile

import pytest
import torch
import yaml

import unity_bridge
from tests.command.test_bridge_runs import scripted
from tests.support.commands import behavior
from tests.support.running import api_train
from unity_bridge import BridgeError
from unity_bridge.checkpoints import trusted_runs
from unity_bridge.checkpoints.files import Checkpoints, Damaged, read_checkpoint
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.evaluation import contestants
from unity_bridge.metrics.stored_runs import behavior_folders
from unity_bridge.running.callbacks.status import TrainingStatus


def naming(folder, env, arguments=()):
    folder.mkdir(exist_ok=True)
    settings = {"env_settings": {"env_path": env, "env_args": list(arguments)}}
    (folder / "configuration.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    return StoredRun(folder)


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ("builds/game", []),
        ("gym:some_module:Task-v0", []),
        ("mock:gym:some_module:Task-v0", []),
        ("mock:3DBall", ["--scene", "gym:some_module:Task-v0"]),
        ("mock:3DBall", ["--agents", "2", "-logFile", "notes.txt"]),
        ("mock:3DBall", ["--agents", "-logFile"]),
    ],
)
def test_a_folder_starts_only_what_this_user_trained_it_with(tmp_path, env, arguments):
    run = naming(tmp_path / "run", env, arguments)
    with pytest.raises(BridgeError, match=f"names the scene '{env}'.*--env"):
        run.scene()
    trusted_runs.remember(run.folder, env, arguments)
    assert run.scene() == (env, arguments)
    for other in (naming(tmp_path / "copy", env, arguments), naming(run.folder, env, [*arguments, "-x"])):
        with pytest.raises(BridgeError, match="--env"):
            other.scene()


def test_a_mock_scene_needs_no_trust_and_training_gives_it(tmp_path):
    assert naming(tmp_path, "mock:3DBall", ["--agents", "2"]).scene() == ("mock:3DBall", ["--agents", "2"])
    run = api_train(tmp_path, {"default_settings": behavior(max_steps=0)}, "gym:CartPole-v1").folder
    assert StoredRun(run).scene() == ("gym:CartPole-v1", [])


def test_a_model_is_scored_with_its_runs_parameters_unless_others_are_given(tmp_path, caplog):
    model = api_train(tmp_path, scripted(max_steps=0) | {"environment_parameters": {"pay": 2}}).models["Scripted"]

    def reward(path, **keywords):
        return unity_bridge.evaluate(path, "mock:Scripted", 4, **keywords).mean_reward

    assert reward(model) == 12
    assert "Parameter 'pay' is 2, as the run in" in caplog.text
    assert reward(model, environment_parameters={"pay": 1}) == 6
    assert reward(shutil.copy(model, tmp_path)) == 1.5


def test_the_other_behaviours_play_their_own_models(tmp_path, monkeypatch, caplog):
    models = api_train(tmp_path, {"default_settings": behavior(max_steps=2500)}, "mock:Harbor").models
    monkeypatch.setattr(contestants, "ZeroPolicy", None)
    assert unity_bridge.evaluate(models["Crane"], "mock:Harbor", 4).behavior == "Crane"
    assert f"Tug is played by {models['Tug']}" in caplog.text


def test_behaviours_with_awkward_names_keep_their_own_files(tmp_path):
    names = ["Agent", "Agent-best", "Agent-BEST-best", "canonical"]
    files = [Checkpoints(tmp_path, name, keep=0) for name in names]
    paths = [path for each in files for path in (each.folder, each.final_model, each.best.model)]
    assert len({path.name.casefold() for path in paths}) == len(paths)
    for each in files:
        (each.folder / "canonical").mkdir(parents=True)
        for path in (each.final_model, each.best.model, each.folder / "events.out.tfevents.1"):
            path.touch()
    expected = {
        path: name for name, each in zip(names, files, strict=True) for path in (each.final_model, each.best.model)
    }
    assert dict(StoredRun(tmp_path).models()) == expected
    assert behavior_folders(tmp_path) == sorted(each.folder for each in files)


def test_the_checkpoints_that_a_stock_trainer_may_delete_are_all_in_the_runs_own_folder(tmp_path):
    for path in (tmp_path / "A" / "checkpoint.pt", status_file := tmp_path / "run_logs" / "training_status.json"):
        path.parent.mkdir()
        path.touch()
    entry = {"steps": 5, "file_path": "elsewhere\\A\\A-5.onnx", "auxillary_file_paths": ["../../notes.txt"]}
    status_file.write_text(json.dumps({"A": {"checkpoints": [entry]}}), encoding="utf-8")
    TrainingStatus(tmp_path, PendingWrites(), {}, state := {}).restore()
    (entry,) = state["A"]["checkpoints"]
    assert [entry["file_path"], *entry["auxillary_file_paths"]] == [
        str(tmp_path / "A" / x) for x in ("A-5.onnx", "notes.txt")
    ]


def test_a_checkpoint_that_an_older_torch_would_run_is_not_read(tmp_path, monkeypatch):
    with zipfile.ZipFile(script := tmp_path / "script.pt", "w") as archive:
        archive.writestr("script/constants.pkl", b"")  # By this name torch knows a TorchScript archive.
    torch.save({"Policy": {}}, prefixed := tmp_path / "prefixed.pt")
    prefixed.write_bytes(bytes(512) + prefixed.read_bytes())
    monkeypatch.setattr(torch, "load", None)
    for path in (script, prefixed):
        with pytest.raises(Damaged, match="not a file of weights"):
            read_checkpoint(path)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows starts an installed command, which has no such import")
@pytest.mark.usefixtures("player_processes")
def test_a_mock_scene_imports_nothing_from_the_working_folder(tmp_path, monkeypatch):
    for name in ("grpc", "psutil"):
        (tmp_path / f"{name}.py").write_text("open('imported', 'w').close()", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    api_train(tmp_path, scripted(max_steps=100))
    assert not (tmp_path / "imported").exists()
