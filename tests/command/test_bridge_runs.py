"""Bridge agents under the real `mlagents-learn`."""

import json
import select
import shutil
import socket

import pytest
import torch
import yaml

from tests.running.test_direct_loop import assert_only_whole_scripted_episodes
from tests.support import reading, wine
from tests.support.commands import ROOT, Learn, behavior
from tests.support.optional import needs_mlagents
from tests.support.running import api_train, train_command
from unity_bridge import BridgeError
from unity_bridge.cli.main import main
from unity_bridge.common.ml_agents import training_command
from unity_bridge.metrics import schema

HOST_LOOP = {"UNITY_BRIDGE_LOOP": "host"}
SHORT_PLAYOFF = {"playoff": {"min_seconds": 5}}
PAY_RISES = {
    "pay": {
        "curriculum": [
            {
                "name": "low",
                "value": 0.25,
                "completion_criteria": {
                    "behavior": "Scripted",
                    "measure": "reward",
                    "threshold": 1,
                    "min_lesson_length": 100,
                    "require_reset": True,
                },
            },
            {"name": "high", "value": 1.0},
        ]
    }
}


def scripted(**changes):
    return {"behaviors": {"Scripted": behavior(**changes)}}


def test_the_readmes_first_command_balances_the_ball(tmp_path, capsys):
    config = yaml.safe_load((ROOT / "trainer_configs" / "3dball" / "ppo.yaml").read_bytes())
    run = Learn(tmp_path, config | {"bridge": SHORT_PLAYOFF}, "--env", "mock:3DBall", "--seed", 1).finish()
    for text in (
        "the direct loop runs",
        "3DBall-best.onnx. It scored",
        "3DBall.onnx",
        "tensorboard --logdir results",
        "of the time waiting for Unity",
    ):
        assert text in run.output
    assert "\r" not in run.output
    found = reading.scalars(run.folder / "3DBall" / "canonical")
    assert max(reading.values(found["rollout/episode_reward"])) >= 95
    assert {*schema.MANDATORY, schema.PPO.APPROX_KL, schema.PPO.REWARD_P90} < set(found)
    hosts = reading.scalars(run.folder / "3DBall")["Environment/Cumulative Reward"]
    assert reading.values(hosts) == pytest.approx(reading.values(found["rollout/episode_reward"]))
    status = json.loads((run.folder / "run_logs" / "training_status.json").read_bytes())
    assert status["3DBall"]["final_checkpoint"]["steps"] == 60_000
    assert (run.folder / "run_logs" / "timers.json").is_file()
    models = [str(run.folder / f"3DBall{end}.onnx") for end in ("", "-best")]
    main(["eval", *models, "--env", "mock:3DBall", "--json", "--env-args", "--agents", "100"])
    assert min(each["mean_reward"] for each in json.loads(capsys.readouterr().out)) >= 95


@needs_mlagents
def test_both_loops_deliver_the_same_episodes_and_resume_each_other(tmp_path, caplog):
    # With a rate too small to matter and no sampling, both see the very same balls fall.
    frozen = {"learning_rate": 1e-30, "batch_size": 50, "buffer_size": 200}
    direct, host = tmp_path / "direct", tmp_path / "host"

    def config(steps, summary_freq=1):
        settings = behavior(hyperparameters=frozen, time_horizon=5, summary_freq=summary_freq, max_steps=steps)
        return {"behaviors": {"3DBall": settings}}

    def episodes_in(folder):
        found = reading.scalars(folder / "results" / "run" / "3DBall" / "canonical")
        return list(zip(*(reading.values(found[f"rollout/episode_{x}"]) for x in ("reward", "length")), strict=True))

    api_train(direct, config(12), "mock:3DBall", seed=3, deterministic=True)
    shutil.copytree(direct, host)
    api_train(direct, config(412), "mock:3DBall", seed=3, deterministic=True, resume=True)
    assert "direct loop runs" in caplog.text
    flags = ("--env", "mock:3DBall", "--seed", 3, "--deterministic", "--resume")
    output = Learn(host, config(412), *flags, env=HOST_LOOP).finish().output
    assert "host loop runs" in output and "resuming from step 12" in output
    assert len(episodes := episodes_in(direct)) >= 8
    assert episodes_in(host)[: len(episodes)] == episodes

    result = api_train(host, config(700, summary_freq=100), "mock:3DBall", resume=True)
    assert "resuming from step 412" in caplog.text
    assert torch.load(result.folder / "3DBall" / "checkpoint.pt")["step"] == 700


@wine.imports_wandb
@needs_mlagents
def test_stock_and_bridge_share_a_scene_with_two_players_and_wandb(tmp_path):
    config = {
        "default_settings": behavior("ppo"),
        "behaviors": {
            "Tug": {"max_steps": 4000},
            "Crane": behavior(network_settings={"memory": {"sequence_length": 4, "memory_size": 8}}),
        },
        "bridge": {"wandb": {"project": "harbor", "tags": ["test"]}},
    }
    run = Learn(tmp_path, config, "--env", "mock:Harbor", "--num-envs", 2).finish()
    assert "host loop runs, because" in run.output
    assert run.output.count("W&B is on") == 1
    stored = {each.config["behavior"]: each for each in reading.wandb_runs(run.folder)}
    for name, trainer in (("Tug", "ppo"), ("Crane", "bridge_ppo")):
        main(["check", str(run.folder / f"{name}.onnx")])
        folder, wandb = run.folder / name / "canonical", stored[name]
        board = reading.scalars(folder)
        assert set(schema.MANDATORY) < set(board) == set(wandb.scalars)
        for tag, curve in board.items():
            assert reading.steps(wandb.scalars[tag]) == reading.steps(curve)
            assert reading.values(wandb.scalars[tag]) == pytest.approx(reading.values(curve), rel=1e-6)
        drawn = {tag: [(step, list(h.bucket)) for step, h in each] for tag, each in reading.histograms(folder).items()}
        assert drawn == wandb.histograms
        assert (wandb.config["trainer_type"], wandb.config["hyperparameters.batch_size"]) == (trainer, 50)
        assert (wandb.run.project, wandb.run.run_group, list(wandb.run.tags)) == ("harbor", "run", ["test"])


@needs_mlagents
def test_the_host_loop_is_exact_with_three_players_that_behave_as_unitys_client_does(tmp_path):
    """They obey a proxy, and miss parameters that come only with the first reset. Each sends one absurd observation."""
    config = scripted(max_steps=3000) | {"bridge": {"playoff": True}, "environment_parameters": {"pay": 0.25}}
    flags = ("--env", "mock:Scripted", "--num-envs", 3, "--env-args", "--fault", "proxy", "--fault", "huge@10")
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        variables = {"grpc_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}", "no_proxy": ""}
        run = Learn(tmp_path, config, *flags, env=HOST_LOOP | variables).finish()
        assert not select.select([proxy], [], [], 0)[0]
    lines = (run.folder / "run_logs" / "Player-0.log").read_text("utf-8").splitlines()
    assert [x for x in lines if x.startswith(("Parameter", "Reset"))] == [*["Parameter pay: 0.25"] * 2, "Reset"]
    assert run.output.count("sensor 'VectorSensor_size2' [2] held") == 1
    found = reading.scalars(run.folder / "Scripted" / "canonical")
    assert_only_whole_scripted_episodes(found)
    assert set(reading.values(found["diagnostics/env/scripted_average"])) == {2}
    assert "Scripted-best.onnx. There was no play-off, because the host loop cannot play one" in run.output


def test_flags_curriculum_force_and_the_saved_configuration(tmp_path):
    config = {**scripted(checkpoint_interval=300), "environment_parameters": PAY_RISES}
    flags = ("--env", "mock:Scripted", "--no-graphics", "--time-scale", 7, "--torch-device", "cpu", "--num-areas", 2)
    run = Learn(tmp_path, config, *flags, command=training_command()).finish()
    player_log = (run.folder / "run_logs" / "Player-0.log").read_text("utf-8")
    saved = yaml.safe_load((run.folder / "configuration.yaml").read_bytes())
    for text in (
        "-nographics -batchmode --mlagents-port",
        "time scale: 7",
        f"seed {saved['env_settings']['seed']}, 8 agents",
    ):
        assert text in player_log
    found = reading.scalars(run.folder / "Scripted" / "canonical")
    assert reading.values(found["train/lesson/pay"]) == [0, 1, 1]
    assert [found[f"rollout/episode_{x}"][-1][1] for x in ("reward", "length")] == pytest.approx([5.3, 5.3], abs=0.3)
    assert found["rollout/episode_reward"][-1] == found["rollout/episode_length"][-1]

    with pytest.raises(BridgeError, match="--resume"):
        api_train(tmp_path, config)
    saved["behaviors"]["Scripted"]["max_steps"] = 250
    train_command(tmp_path, saved, "--force")
    assert sorted(path.name for path in run.folder.rglob("*.pt")) == ["Scripted-250.pt", "checkpoint.pt"]
    assert reading.steps(reading.scalars(run.folder / "Scripted" / "canonical")["train/updates"]) == [250]
    assert reading.steps(reading.scalars(run.folder / "Scripted")["Environment/Episode Length"]) == [250]
