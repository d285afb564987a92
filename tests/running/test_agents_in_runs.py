"""Each agent through the Learner and its loop."""

import sys

import pytest
import torch

from tests.running.test_direct_loop import assert_only_whole_scripted_episodes
from tests.running.test_learner import trained
from tests.support import reading
from tests.support.commands import ROOT, Learn, behavior, on_path
from tests.support.experience import spec_of
from tests.support.optional import needs_mlagents
from tests.support.running import api_train, read_config
from unity_bridge.agents.registry import agent_types
from unity_bridge.cli.main import main
from unity_bridge.common.errors import ConfigError
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.metrics import schema


def small(name, **hyperparameters):
    keys = {"buffer_size": 1000, "batch_size": 16, "steps_per_update": 20}
    if not hasattr(agent_types()[name].Settings, "steps_per_update"):
        keys = (
            {"buffer_size": 50, "batch_size": 25}
            if hasattr(agent_types()[name].Settings, "batch_size")
            else {"buffer_size": 50}
        )
    if hasattr(agent_types()[name].Settings, "warmup_updates"):
        keys |= {"warmup_updates": 2}
    if name == "bridge_auto":
        keys |= {"buffer_init_steps": 0, "critic_units": 16}
        return behavior(name, hyperparameters={}, overrides={"hyperparameters": keys | hyperparameters})
    return behavior(name, hyperparameters=keys | hyperparameters)


@pytest.mark.parametrize(
    "name", [name for name, agent in agent_types().items() if not (agent.asynchronous or agent.needs_signal)]
)
def test_it_writes_tier_1_and_histograms_and_resumes_whole(tmp_path, name):
    spec = spec_of(actions=ActionSpec(2))
    first = trained(tmp_path, spec=spec, settings=small(name), bridge={"histograms": True})
    assert set(schema.MANDATORY) < set(reading.scalars(tmp_path / "Test" / "canonical"))
    assert any(tag.startswith("grads/") for tag in reading.histograms(tmp_path / "Test" / "canonical"))
    again = trained(tmp_path, 0, spec, small(name), resume=True)
    assert (again.step, again.updates) == (first.step, first.updates)
    assert first.updates > 0
    torch.testing.assert_close(again.agent.state_dict(), first.agent.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("saved", [True, False])
def test_replay_is_kept_on_request_and_its_size_is_told(tmp_path, caplog, saved):
    settings = small("bridge_sac", save_replay_buffer=saved, prioritized_replay=True)
    first = trained(tmp_path, 2, settings=settings)
    again = trained(tmp_path, 1, settings=settings, resume=True)
    sizes = reading.values(reading.scalars(tmp_path / "Test" / "canonical")[schema.TRAIN_REPLAY_SIZE])
    assert sizes[-1] == (again.step if saved else again.step - first.step)
    assert "replay holds 1,000 observations, 0.1 MiB when full" in caplog.text
    if saved:
        (tmp_path / "Test" / "replay.npz").write_bytes(b"PK")
        assert trained(tmp_path, 1, settings=settings, resume=True).step > again.step
        assert "Replay starts empty" in caplog.text


def test_a_changed_trainer_type_lists_every_key_to_change():
    text = """behaviors:
  B:
    trainer_type: bridge_dqn
    hyperparameters:
      beta: 1
      num_epoch: 3
      tau: 7
"""
    with pytest.raises(
        ConfigError,
        match=r"5: bridge_dqn has no 'beta'.*\n.*6: .* 'num_epoch'.*bridge_ppo.*\n.*7: tau must be at most 1",
    ):
        read_config(text)


def test_a3cs_workers_all_write_to_the_one_model(tmp_path):
    config = {"behaviors": {"Scripted": {**small("bridge_a3c"), "max_steps": 6000, "summary_freq": 2000}}}
    config["behaviors"]["Scripted"]["reward_signals"] = {"extrinsic": {}, "rnd": {}}
    config["bridge"] = {"evaluation": {"episodes": 10}}
    run = api_train(tmp_path, config, num_envs=2, env_args=["--step-ms", 5])
    found = reading.scalars(run.folder / "Scripted" / "canonical")
    assert set(schema.MANDATORY) < set(found)
    assert_only_whole_scripted_episodes(found)
    updates = [found[f"train/updates/worker_{number}"][-1][1] for number in (0, 1)]
    assert min(updates) > 10
    assert sum(updates) == found["train/updates"][-1][1]
    assert {"loss/actor/worker_1", "rollout/episode_reward/worker_0"} < set(found)
    checkpoint = torch.load(run.folder / "Scripted" / "checkpoint.pt")
    assert checkpoint["agent"]["optimizer._extra_state"][0] > max(updates)  # the shared optimiser counted both
    assert checkpoint["aids"]["parts.rnd.optimizer._extra_state"][0] > max(updates)
    assert len(found["eval/episode_reward"]) == 3
    main(["check", str(run.folder / "Scripted.onnx")])


@needs_mlagents
def test_off_policy_agents_and_another_packages_train_on_the_host_loop(tmp_path):
    # The docs' example, installed as far as an entry point needs.
    (tmp_path / "my_agents.py").write_text(
        (ROOT / "docs" / "adding-an-algorithm.md").read_text("utf-8").split("```python")[1].split("```")[0], "utf-8"
    )
    metadata = tmp_path / "my_agents-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: my-agents\nVersion: 1\n", "utf-8")
    (metadata / "entry_points.txt").write_text("[unity_bridge.agents]\nbridge_awr = my_agents:AWR\n", "utf-8")
    crane = {**small("bridge_dqn"), "network_settings": {"memory": {"sequence_length": 4, "memory_size": 8}}}
    config = {
        "behaviors": {
            "Tug": behavior("bridge_awr", hyperparameters={"buffer_size": 200}, max_steps=3000),
            "Crane": crane,
        }
    }
    env = on_path(tmp_path) | {"UNITY_BRIDGE_LOOP": "host"}
    run = Learn(
        tmp_path, config, "--env", "mock:Harbor", env=env, command=[sys.executable, "-m", "mlagents.trainers.learn"]
    ).finish()
    assert "loss/awr_weight" in reading.scalars(run.folder / "Tug" / "canonical")
    assert schema.DQN.LOSS_Q in reading.scalars(run.folder / "Crane" / "canonical")
