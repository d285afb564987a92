"""The report, the board, and what a run shows in TensorBoard and W&B beside its numbers."""

import contextlib
import html
import io
import json
import re
import shutil
import urllib.request
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from tensorboard.plugin_util import markdown_to_safe_html
from tensorboard.plugins.hparams.metadata import SESSION_START_INFO_TAG, parse_session_start_info_plugin_data

import unity_bridge
from tests.diagnosis.test_mistakes import forager
from tests.support import reading, wine
from tests.support.commands import behavior
from tests.support.running import api_train
from unity_bridge.cli.main import main
from unity_bridge.common.files import safe_name
from unity_bridge.diagnosis.record import read_record, record_path
from unity_bridge.metrics.clips import clip_of
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.report import board

NAME = "<img src=x onerror=1> *a* [b](c) {{7*7}} 名"


def reported(capsys, *runs):
    capsys.readouterr()
    main(["report", *map(str, runs), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Two runs of one behaviour. The first has a mistake, and was copied while it was live."""
    folder = tmp_path_factory.mktemp("runs")

    class Copy(unity_bridge.Callback):
        def on_summary(self, learner, scalars):
            if learner.step == 7000:
                shutil.copytree(folder / "results" / "far", folder / "live", ignore=shutil.ignore_patterns(".lock"))

    arguments = ["--behavior-name", NAME]
    far = {"run_id": "far", "env_args": [*arguments, "--mistake", "far-away"], "callbacks": [Copy()]}
    api_train(folder, {"behaviors": {NAME: forager()}}, "mock:Forage", seed=1, **far)
    api_train(folder, {"behaviors": {NAME: forager(2000)}}, "mock:Forage", seed=1, run_id="near", env_args=arguments)
    return folder / "results"


def test_json_has_the_findings_of_finished_and_live_runs(results, capsys):
    finished, live = reported(capsys, results), reported(capsys, results.parent / "live")
    (finding,) = [each for each in finished["findings"] if each["level"] == "warning"]
    assert finding == {
        "code": "large-observations",
        "level": "warning",
        "behavior": NAME,
        "message": finding["message"],
    }
    assert live["findings"] == [finding]
    far, near = finished["runs"]
    assert (far["run"], far["step"], far["verdict"]) == ("far", 7000, "never learned")
    assert near["verdict"] == "too early to tell"
    assert Path(far["model"]["file"]).is_file()
    assert (live["runs"][0]["step"], live["runs"][0]["model"]) == (6000, None)
    assert [(each["kind"], round(sum(each["shares"]), 2)) for each in far["actions"][1:]] == [
        ("continuous", 1),
        ("branch", 1),
    ]
    assert 0.5 < sum(far["time_shares"].values()) <= 1


def test_the_page_stands_alone_and_names_stay_text(results, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["report", str(results / "far"), str(results / "near")])
    page = (tmp_path / "unity-bridge-report.html").read_text("utf-8")
    assert f"<h1>{html.escape(NAME)}</h1>" in page
    assert NAME not in page and "<script" not in page
    assert set(re.findall(r'(?:src|href)="([^,"]*)', page)) == {"data:image/svg+xml;base64"}
    assert re.search(r"max_steps</code></td><td>7000</td><td>2000</td>", page)
    assert "summary_freq" not in page
    for words in ("Never learned", "reaches 85", "RayPerceptionSensor", "branch 0", "waiting for Unity", "Entropy"):
        assert words in page


def test_among_many_runs_only_the_longest_get_charts_of_their_sensors(results, tmp_path, monkeypatch):
    monkeypatch.setattr("unity_bridge.report.page.MOST_RUNS_DRAWN", 1)
    main(["report", str(results / "near"), str(results / "far"), "--out", str(tmp_path / "page.html")])
    _, *parts = (tmp_path / "page.html").read_text("utf-8").split(": observations, actions and time")
    assert ["The range of each value" in part for part in parts] == [False, True]
    assert all("RayPerceptionSensor" in part for part in parts)


def test_tensorboard_gets_the_layout_the_settings_and_the_findings(results):
    folder = results / "far" / safe_name(NAME)
    shown = reading.others(folder / "canonical")
    assert "custom_scalars__config__" in shown
    trial = parse_session_start_info_plugin_data(shown[SESSION_START_INFO_TAG][0].metadata.plugin_data.content)
    assert trial.hparams["hyperparameters.buffer_size"].number_value == 2048
    text = markdown_to_safe_html(shown["diagnostics/findings"][-1].tensor.string_val[0])
    assert set(re.findall(r"<(\w+)", text)) == {"p", "strong"}
    assert read_record(folder).findings[0].message in html.unescape(text)


def test_the_reward_per_step_and_the_stock_names_of_signals(tmp_path):
    signals = {"extrinsic": {"strength": 2.0}}
    for run, more in (("plain", {}), ("curious", {"curiosity": {}})):
        config = {"behaviors": {"Scripted": behavior(reward_signals=signals | more)}}
        folder = api_train(tmp_path, config, run_id=run, env_args=["--agents", "2"]).folder / "Scripted"
        stock = reading.scalars(folder)
        assert set(reading.values(reading.scalars(folder / "canonical")["rollout/reward_per_step"])) == {0.75}
        assert set(reading.values(stock["Policy/Extrinsic Reward"])) == {6}
        assert ("Policy/Curiosity Reward" in stock) == bool(more)


def test_a_clip_shows_the_picture_upright_and_in_its_colours():
    frames = np.zeros((2, 6, 4, 8), np.float32)  # two stacked pictures, of which the second is the newer
    frames[0, 3, 0, 7] = frames[1, 5, 3, 0] = frames[0, 1] = 1
    gif = Image.open(io.BytesIO(clip_of(frames, is_camera=True).gif))
    assert (gif.size, gif.n_frames, gif.info["loop"]) == ((160, 80), 2, 0)
    assert [gif.convert("RGB").getpixel(at) for at in ((159, 0), (0, 79))] == [(255, 0, 0), (0, 0, 0)]
    gif.seek(1)
    assert gif.convert("RGB").getpixel((0, 79)) == (0, 0, 255)


@wine.imports_wandb
def test_clips_reach_tensorboard_and_wandb_with_the_findings_and_the_model(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    network = {"hidden_units": 16, "vis_encode_type": "fully_connected"}
    bridge = {"wandb": {"upload": ["model", "clips", "findings"]}}
    config = {"behaviors": {"Lookout": behavior(max_steps=1500, network_settings=network)}, "bridge": bridge}
    folder = api_train(tmp_path, config, "mock:Lookout").folder
    clips = {tag: x for tag, x in reading.others(folder / "Lookout" / "canonical").items() if "/clip/" in tag}
    assert len(clips) == 3
    (camera,) = clips["rollout/clip/camera_sensor"]
    assert Image.open(io.BytesIO(camera.image.encoded_image_string)).n_frames > 30
    (run,) = reading.wandb_runs(folder)
    assert run.media["rollout/clip/camera_sensor"][0].read_bytes() == camera.image.encoded_image_string
    assert json.loads(run.media["diagnostics/findings"][-1].read_bytes())["data"][0][0] == "verdict"
    assert ("model", "Lookout.onnx") in run.artifacts


def test_the_board_has_each_run_once_and_the_overview_first(results, tmp_path):
    shutil.copytree(results, tmp_path, dirs_exist_ok=True)
    shutil.rmtree(tmp_path / "near" / safe_name(NAME) / "canonical")  # A run without this package has none.
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with board.serving(tmp_path, port=0) as address:

        def get(route):
            with opener.open(f"{address}data/{route}") as answer:
                return json.load(answer)

        tags = get("plugin/scalars/tags")
        assert next(iter(get("plugins_listing").values()))["tab_name"] == "Overview"
        assert get("plugin/custom_scalars/layout")["category"][0]["title"] == "Is it learning?"
    assert sorted(tags) == [f"{run}/{safe_name(NAME)}" for run in ("far", "near")]
    assert all("rollout/episode_reward" in each and "Losses/Policy Loss" not in each for each in tags.values())
    assert not (tmp_path / "near" / safe_name(NAME) / "canonical").exists()


def test_the_board_drops_the_points_that_force_and_resume_take_away(tmp_path):
    def write(steps, resume):
        with contextlib.closing(RunMetrics(tmp_path / "run", "run", resume=resume)) as metrics:
            writer = metrics.open("Ball", "bridge_ppo", {})
            for step in steps:
                writer.add_scalar("train/lr", 1, step)
        runs.refresh()
        return [each.step for each in runs.Tensors("run/Ball", "train/lr")]

    runs = board._Runs(tmp_path, tmp_path)
    assert write([1, 2, 3], resume=False) == [1, 2, 3]
    assert write([2], resume=True) == [1, 2]
    shutil.rmtree(tmp_path / "run")
    assert write([7], resume=False) == [7]


def test_a_record_of_format_1_opens_and_a_damaged_one_costs_only_itself(results, tmp_path, capsys):
    shutil.copytree(results / "far", tmp_path, dirs_exist_ok=True)
    path = record_path(tmp_path / safe_name(NAME))
    shutil.copy(Path(__file__).parents[1] / "fixtures" / "diagnosis_1.json", path)
    (run,) = reported(capsys, tmp_path)["runs"]
    assert (run["behavior"], run["findings"][0]["code"], len(run["sensors"])) == ("Forage", "large-observations", 2)
    path.write_bytes(path.read_bytes()[:100])
    (run,) = reported(capsys, tmp_path)["runs"]
    assert (run["step"], run["sensors"]) == (7000, [])
