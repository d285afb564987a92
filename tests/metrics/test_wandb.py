"""With the real client, offline. A slow or broken W&B is a stand-in package that touches no network."""

import io
import subprocess
import sys

import pytest
from PIL import Image

from tests.support import reading, wine
from unity_bridge.metrics import MetricWriter, schema, wandb_settings, wandb_sink
from unity_bridge.metrics.run_metrics import RunMetrics, WandbSettings
from unity_bridge.metrics.sink import Clip, Lines, ModelFile

KEY = "0" * 40


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("NETRC", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)


def stand_in_for_wandb(tmp_path, monkeypatch, source):
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages" / "wandb.py").write_text(source, encoding="utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "packages"))


@wine.imports_wandb
def test_two_writers_keep_to_their_own_runs_and_lose_no_step(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    first = MetricWriter(algo="ppo", wandb_config={"network": {"width": 8}})
    second = MetricWriter(wandb_project="a/b?c", wandb_run_name="mine", wandb_tags=["t" * 99])
    for step in (20, 10, 10):
        first.add_scalar(schema.LOSS_ACTOR, step, step)
        second.add_scalar(schema.LOSS_CRITIC, -step, step)
    first.close()
    second.close()
    runs = {each.run.project: each for each in reading.wandb_runs(tmp_path)}
    assert runs["ppo"].scalars == {"loss/actor": [(20, 20), (10, 10), (10, 10)]}
    assert runs["a_b_c"].scalars == {"loss/critic": [(20, -20), (10, -10), (10, -10)]}
    assert runs["ppo"].run.display_name.startswith("ppo-")
    assert list(runs["ppo"].run.tags) == ["ppo"]
    assert runs["ppo"].config["network.width"] == 8
    assert "env_step" in runs["ppo"].axes


@wine.imports_wandb
def test_a_resumed_run_keeps_its_id_and_never_doubles_back(tmp_path, caplog):
    for resume, steps in ((False, (100, 200, 300)), (True, (200, 300, 400))):
        metrics = RunMetrics(tmp_path, "id", resume=resume, wandb=WandbSettings(project="p"))
        writer = metrics.open("team/red?#", "bridge_ppo", {})
        for step in steps:
            writer.add_scalar(schema.TRAIN_LR, resume, step)
        metrics.close()
    assert caplog.text.count("wandb sync --append") == 1
    before, after = reading.wandb_runs(tmp_path)
    assert before.run.run_id == after.run.run_id
    assert reading.steps(before.scalars["train/lr"] + after.scalars["train/lr"]) == [100, 200, 300, 400]
    curve = reading.scalars(tmp_path / "team%2Fred%3F#" / "canonical")["train/lr"]
    assert curve == [(100, 0), (200, 1), (300, 1), (400, 1)]


def staged_by(tmp_path, monkeypatch, wandb):
    """Offer W&B all that a run has. Returns its run, and the files that `wandb sync` would upload beside that."""
    for name, value in (
        ("API_KEY", KEY),
        ("HOST", "my-laptop"),
        ("SAVE_CODE", "true"),
        ("DATA_DIR", tmp_path / "data"),
    ):
        monkeypatch.setenv(f"WANDB_{name}", str(value))
    (model := tmp_path / "Ball.onnx").write_bytes(b"weights")
    Image.new("RGB", (2, 2)).save(gif := io.BytesIO(), "GIF")
    paths = {"init_path": "my-old.pt", "gail": {"demo_path": "my-demos/a.demo"}, "maps": ["C:\\my-maps", "~/my-maps"]}
    metrics = RunMetrics(tmp_path, "id", wandb=wandb)
    metrics.open("Ball", "bridge_ppo", {"rate": 0.5, "sensor": "Eye/Left", **paths}).add_scalar(schema.TRAIN_LR, 1, 5)
    for shown in (ModelFile(model, "The best."), Clip(gif.getvalue(), 2, 2), Lines([("verdict", "learned")])):
        metrics.show("Ball", type(shown).__name__, shown, 5)
    metrics.close()
    (run,) = reading.wandb_runs(tmp_path)
    files = [*tmp_path.glob("wandb/offline-run-*/files/**/*"), *tmp_path.glob("data/**/*")]
    return run, [each.name for each in files if each.is_file()]


@wine.imports_wandb
def test_a_key_alone_sends_curves_and_settings_and_nothing_else(tmp_path, monkeypatch):
    run, files = staged_by(tmp_path, monkeypatch, None)
    assert (run.scalars, run.config["rate"], run.config["sensor"]) == ({"train/lr": [(5, 1)]}, 0.5, "Eye/Left")
    assert run.kinds <= {"header", "run", "telemetry", "metric", "history", "summary", "exit", "final", "footer"}
    assert not (files or run.media or run.run.host or run.run.HasField("git"))
    (log,) = tmp_path.glob("wandb/offline-run-*/*.wandb")
    for private in ("my-", tmp_path.name, sys.prefix, "wandb_process"):
        assert private.encode() not in log.read_bytes()


@wine.imports_wandb
def test_upload_adds_only_what_it_names(tmp_path, monkeypatch):
    run, files = staged_by(tmp_path, monkeypatch, WandbSettings(upload=["machine", "findings"]))
    assert (run.run.host, run.config["init_path"], list(run.media)) == ("my-laptop", "my-old.pt", ["Lines"])
    assert "requirements.txt" in files
    assert "model" not in dict(run.artifacts)


@pytest.mark.parametrize(
    ("variable", "setting", "reason"),
    [
        ("WANDB_API_KEY", None, "WANDB_API_KEY is set"),
        ("WANDB_PROJECT", None, "WANDB_PROJECT is set"),
        ("UNRELATED", WandbSettings(), "bridge: wandb"),
        ("WANDB_API_KEY", False, None),
        ("UNRELATED", None, None),
    ],
)
def test_one_line_says_why_it_is_on(tmp_path, monkeypatch, caplog, variable, setting, reason):
    monkeypatch.setenv(variable, "x")
    RunMetrics(tmp_path, "id", wandb=setting)
    assert [reason in message for message in caplog.messages] == [True] if reason else not caplog.messages


@wine.imports_wandb
def test_with_no_key_and_no_terminal_it_warns_once_and_goes_offline(tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("WANDB_MODE")
    assert wandb_settings.choose_mode() == "offline"
    assert len(caplog.records) == 1
    (tmp_path / ".netrc").write_text(f"machine api.wandb.ai login user password {KEY}", encoding="utf-8")
    assert wandb_settings.choose_mode() == "online"


@pytest.mark.parametrize("mode", ["offline", "disabled"])
@wine.imports_wandb
def test_wandbs_own_switch_is_obeyed_although_there_is_a_key(tmp_path, monkeypatch, mode):
    monkeypatch.delenv("WANDB_MODE")
    subprocess.run([sys.executable, "-m", "wandb", mode], check=True, capture_output=True)
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    assert RunMetrics(tmp_path, "id")._wandb_mode == {"offline": "offline", "disabled": None}[mode]


@wine.imports_wandb
def test_a_self_hosted_servers_stored_key_is_found(tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")
    (folder := tmp_path / ".config" / "wandb").mkdir(parents=True)
    (folder / "settings").write_text("[default]\nbase_url = http://localhost:8080\n", encoding="utf-8")
    (tmp_path / ".netrc").write_text(f"machine localhost:8080 login user password {KEY}", encoding="utf-8")
    assert wandb_settings.choose_mode() == "online"  # which starts no run


@pytest.mark.parametrize(
    ("source", "warning"),
    [("import time; time.sleep(600)", "did not finish"), ("raise OSError('broken')", "has failed")],
)
def test_a_hanging_or_broken_wandb_costs_no_tensorboard_point(tmp_path, monkeypatch, caplog, source, warning):
    stand_in_for_wandb(tmp_path, monkeypatch, source)
    monkeypatch.setattr(wandb_sink, "CLOSE_SECONDS", 3.0)
    with MetricWriter(tmp_path / "log", wandb_project="p") as writer:
        for step in range(3000):  # far more than a pipe holds
            writer.add_scalar(schema.ROLLOUT_EPISODE_REWARD, step, step)
    assert len(reading.scalars(tmp_path / "log")[schema.ROLLOUT_EPISODE_REWARD]) == 3000
    assert warning in caplog.text


def test_a_wandb_that_is_down_logs_offline_instead(tmp_path, monkeypatch):
    source = """
from unittest.mock import Mock
def teardown(): pass
def init(mode, **arguments):
    if mode == "online":
        raise ConnectionError("down")
    return Mock(log=lambda row: open(mode + ".txt", "a").write(str(row)))
"""
    stand_in_for_wandb(tmp_path, monkeypatch, source)
    with MetricWriter(sinks=[wandb_sink.WandbSink(wandb_sink.WandbRun("p", "n", mode="online"))]) as writer:
        writer.add_scalar(schema.TRAIN_LR, 1, 5)
    assert (tmp_path / "offline.txt").read_text("utf-8") == "{'env_step': 5, 'train/lr': 1.0}"
