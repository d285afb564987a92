"""Runs on the wire of each of Unity's packages."""

import json
import sys

import numpy as np
import torch
import yaml

from tests.support import wine
from tests.support.commands import ROOT, Learn
from tests.support.optional import needs_mlagents
from tests.support.running import make_run, train
from unity_bridge.cli.main import main
from unity_bridge.diagnosis.record import read_record
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import Observations
from unity_bridge.export.onnx_model import OnnxModel

SETTINGS = yaml.safe_load((ROOT / "trainer_configs" / "lookout" / "ppo.yaml").read_bytes())["behaviors"]["Lookout"]
SPAWNING = [
    sys.executable,
    "-c",
    "import multiprocessing as m; m.set_start_method('spawn'); from mlagents.trainers.learn import main; main()",
]
SHAPES = [(3, 2, 4), (1, 2, 2), (8, 2, 2), (0,)]
SPEC = BehaviorSpec("Lookout", tuple(SensorSpec("", shape) for shape in SHAPES), ActionSpec(0, (3, 3, 5)))


def right_answers(model):
    """Their share per question, on pictures drawn here as Unity gives them to a model."""
    random, rows = np.random.default_rng(0), np.arange(300)
    answers = random.integers([3, 3, 5], size=(len(rows), 3))
    camera, crowd, tags, empty = (np.zeros((len(rows), *shape), np.float32) for shape in SHAPES)
    camera[rows, answers[:, 0], rows % 2, rows // 2 % 4] = 1
    crowd[:] = random.permuted(np.arange(4) <= answers[:, 1:2], axis=1).reshape(crowd.shape)
    tags[rows, np.maximum(answers[:, 2] - 1, 0), rows // 3 % 2, rows // 7 % 2] = answers[:, 2] > 0
    tags[rows, random.integers(4, 8, len(rows)), rows // 5 % 2, rows // 11 % 2] = 1
    observations = Observations((camera, crowd, tags, empty), np.ones((len(rows), 11), bool), np.zeros((len(rows), 0)))
    return (OnnxModel(model.read_bytes()).act(SPEC, observations, deterministic=True)[0].discrete == answers).mean(
        axis=0
    )


def run_on(folder, package, settings=SETTINGS, **fields):
    run = make_run(folder / "run", settings, **fields)
    train(folder, "Lookout", None, run=run, env_args=["--package-version", package])
    return run.folder / "Lookout.onnx"


def test_every_packages_wire_gives_the_same_model(tmp_path, caplog):
    """The next test shows that this model picks rightly, once it has trained for longer."""
    models = set()
    for count, package in enumerate(["4.0.0", "2.0.1", "3.0.0", "4.0.1", "4.1.0"], 1):
        (tmp_path / package).mkdir()
        models.add(run_on(tmp_path / package, package, SETTINGS | {"max_steps": 1100}).read_bytes())
        assert caplog.text.count("That is corrected") == count
    assert len(models) == 1
    assert "WARNING" not in caplog.text


def test_an_older_run_is_told_once_of_its_images_and_learns_to_pick_rightly_on_true_ones(tmp_path, caplog):
    run_on(tmp_path, "4.0.0", SETTINGS | {"max_steps": 10})
    for path in (tmp_path / "run" / "Lookout").glob("*.pt"):
        torch.save(torch.load(path) | {"format": 3}, path)
    (tmp_path / "next").mkdir()
    run_on(tmp_path / "next", "4.0.0", SETTINGS | {"max_steps": 10}, initialize_from=tmp_path / "run")
    assert caplog.text.count("must learn to see anew") == 1
    for steps in (SETTINGS["max_steps"] - 100, SETTINGS["max_steps"]):  # The second resumes what the first saved.
        model = run_on(tmp_path, "4.0.0", SETTINGS | {"max_steps": steps}, resume=True)
    assert caplog.text.count("must learn to see anew") == 2
    assert right_answers(model).min() > 0.95


def test_a_recording_with_an_empty_sensor_is_played_and_imitated(tmp_path, capsys, caplog):
    model, demo = run_on(tmp_path, "1.0.8", SETTINGS | {"max_steps": 600}), tmp_path / "a.demo"
    assert caplog.text.count("1.0.8, which cannot load the model") == 1
    (tmp_path / "next").mkdir()
    scene = ["--env", "mock:Lookout", "--env-args", "--package-version", "3.0.0"]
    main(["record", str(model), "--out", str(demo), *scene])
    capsys.readouterr()
    main(["eval", str(model), "--json", *scene])
    assert 0.2 < json.loads(capsys.readouterr().out)["mean_reward"] < 1
    network = {"network_settings": SETTINGS["network_settings"]}
    signals = {"gail": {"demo_path": str(demo), **network}, "curiosity": network, "rnd": network}
    with_auxiliaries = SETTINGS | {
        "max_steps": 600,
        "reward_signals": signals,
        "behavioral_cloning": {"demo_path": str(demo)},
    }
    assert torch.load(run_on(tmp_path / "next", "3.0.0", with_auxiliaries).with_suffix("") / "checkpoint.pt")["updates"]


@needs_mlagents
def test_a_stock_trainer_is_warned_of_images_that_it_cannot_correct(tmp_path):
    config = {"default_settings": SETTINGS | {"trainer_type": "ppo", "max_steps": 40}, "behaviors": {"Lokout": {}}}
    flags = ["--timeout-wait", "0", "--env", "mock:Lookout", "--env-args", "--agents", "2"]
    output = Learn(tmp_path, config, *flags).finish().output
    assert output.count("A stock trainer cannot correct") == 1
    assert "'Crowd-OneHot' has its one tag in red alone" in output
    assert "red alone" in read_record(tmp_path / "results" / "run" / "Lookout").setup.image_faults
    assert "'Lookout' trains on default_settings. config.yaml has settings for 'Lokout'" in output


@needs_mlagents
@wine.lists_sockets
def test_beside_a_stock_trainer_spawned_workers_listen_on_loopback_and_correct_the_pictures(tmp_path):
    config = {"behaviors": {"Lookout": SETTINGS, "Other": {"trainer_type": "ppo"}}}
    run = Learn(
        tmp_path,
        config,
        "--seed",
        1,
        "--env",
        "mock:Lookout",
        "--env-args",
        "--package-version",
        "4.0.0",
        command=SPAWNING,
    )
    sockets = [
        each for process in run.wait_for("That is corrected").descendants() for each in process.net_connections()
    ]
    addresses = {each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN"}
    assert "WARNING" not in run.finish().output
    assert {"127.0.0.1"} <= addresses <= {"127.0.0.1", "::1"}
    assert right_answers(run.folder / "Lookout.onnx").min() > 0.95
