"""Stock trainers under the real `mlagents-learn`, with the plugin translating."""

import numpy as np
import torch
from mlagents.trainers.demo_loader import write_demo
from mlagents_envs.communicator_objects.agent_info_action_pair_pb2 import AgentInfoActionPairProto
from mlagents_envs.communicator_objects.brain_parameters_pb2 import BrainParametersProto
from mlagents_envs.communicator_objects.demonstration_meta_pb2 import DemonstrationMetaProto

from tests.support import reading
from tests.support.commands import Learn, behavior
from tests.support.experience import random_observations, spec_of
from tests.support.running import make_run, started
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.metrics import schema

MEMORY_NETWORK = {"hidden_units": 16, "normalize": True, "memory": {"sequence_length": 4, "memory_size": 8}}


def both(run, name="Scripted"):
    """The canonical curves, after checking that they hold every point of the host's own."""
    hosts, ours = reading.scalars(run.folder / name), reading.scalars(run.folder / name / "canonical")
    assert set(schema.MANDATORY) < set(ours)
    for key, curve in hosts.items():
        expected = {(step, np.float32(value + (key == "Environment/Episode Length")).round(3)) for step, value in curve}
        if "Entropy Coeff" not in key:
            assert any(expected <= {(step, np.float32(v).round(3)) for step, v in each} for each in ours.values()), key
    assert all(tag.startswith("diagnostics/env/scripted") for tag in ours if tag.startswith("diagnostics/env"))
    return ours


def test_ppo_is_exact_with_three_players(tmp_path):
    players = 3
    # With two agents every episode is a short one, wherever the host cuts its windows.
    config = {"behaviors": {"Scripted": behavior("ppo")}}
    run = Learn(tmp_path, config, "--env", "mock:Scripted", "--num-envs", players, "--env-args", "--agents", 2).finish()
    found = both(run)
    known = {
        "rollout/episode_reward": 1,
        "rollout/episode_length": 4,
        "diagnostics/env/scripted_average": 2,
        "diagnostics/env/scripted_most_recent": 3,
        "diagnostics/env/scripted_histogram": 2,
    }
    assert {tag: set(reading.values(found[tag])) for tag in known} == {tag: {value} for tag, value in known.items()}
    (twin,) = (tag for tag in found if tag.startswith("diagnostics/env/scripted_average_"))
    assert set(reading.values(found[twin])) == {7}
    assert "diagnostics/env/scripted_histogram/histogram" in reading.histograms(run.folder / "Scripted" / "canonical")
    checkpoint = torch.load(run.folder / "Scripted" / "checkpoint.pt")
    last = int(checkpoint["global_step"]["_GlobalSteps__global_step"])
    assert reading.steps(found["train/updates"]) == [400, 800, last]
    assert found["train/updates"][-1][1] == 4 * 12  # four buffers, each three epochs of four batches
    assert sum(reading.values(found["rollout/episodes"])) * 4 == last
    assert 0 <= sum(reading.values(found["diagnostics/env/scripted_sum"])) - last <= 8 * players
    assert (run.folder / "Scripted.onnx").is_file()


def test_a_stock_trainer_is_told_of_a_reward_that_never_comes(tmp_path):
    settings = behavior(
        "ppo", max_steps=7000, summary_freq=3000, hyperparameters={"batch_size": 500, "buffer_size": 2000}
    )
    flags = ("--env", "mock:Forage", "--env-args", "--mistake", "no-reward", "--agents", 64)
    run = Learn(tmp_path, {"behaviors": {"Forage": settings}}, *flags).finish()
    assert run.output.count("[WARNING] Forage: every reward has been 0") == 1
    assert "[INFO] Forage: never learned." in run.output
    assert "bottleneck" not in run.output


def test_poca_with_self_play_and_a_curriculum(tmp_path):
    settings = behavior("poca", self_play={"save_steps": 200, "swap_steps": 200, "team_change": 10_000}, max_steps=1600)
    settings["hyperparameters"] = {"batch_size": 200, "buffer_size": 400, "num_epoch": 1}
    config = {"behaviors": {"Scripted": settings}, "environment_parameters": {"teams": 2}}
    config["environment_parameters"]["pay"] = {
        "curriculum": [
            {
                "name": "low",
                "value": 0.25,
                "completion_criteria": {"behavior": "Scripted", "measure": "progress", "threshold": 0.3},
            },
            {"name": "high", "value": 1.0},
        ]
    }
    found = both(Learn(tmp_path, config, "--env", "mock:Scripted", "--env-args", "--agents", 2).finish())
    assert set(reading.values(found["rollout/group_reward"])) == {2}
    assert set(reading.values(found["rollout/episode_length"])) == {4}
    rewards = np.abs(reading.values(found["rollout/episode_reward"]))  # the host picks which team learns first
    assert (rewards[0], rewards[-1]) == (1, 4)
    assert reading.values(found["train/lesson/pay"])[:2] == [0, 1]
    assert {"diagnostics/elo", "loss/baseline", "value/baseline_mean/extrinsic"} < set(found)
    assert found["train/updates"][-1][1] > 0


def test_sac_with_every_reward_signal_and_cloning(tmp_path):
    entry = {"observations": [{"shape": [20], "float_data": {"data": np.eye(20)[10]}}]}
    records = [
        AgentInfoActionPairProto(
            agent_info=entry, action_info={"discrete_actions": [2], "vector_actions_deprecated": [2]}
        )
    ] * 60
    brain = BrainParametersProto(action_spec={"num_discrete_actions": 1, "discrete_branch_sizes": [3]})
    write_demo(str(tmp_path / "made.demo"), DemonstrationMetaProto(api_version=1, number_steps=60), brain, records)
    signals = {"extrinsic": {}, "curiosity": {}, "rnd": {}, "gail": {"demo_path": "made.demo", "use_vail": True}}
    settings = behavior("sac", reward_signals=signals, behavioral_cloning={"demo_path": "made.demo"}, time_horizon=8)
    settings |= {"max_steps": 400, "summary_freq": 150}
    settings["hyperparameters"] = {"batch_size": 16, "buffer_size": 500, "steps_per_update": 40}
    found = both(
        Learn(tmp_path, {"behaviors": {"Basic": settings}}, "--env", "mock:Basic", "--seed", 1).finish(), "Basic"
    )
    expected = (
        "loss/policy loss/value loss/q1 loss/q2 value/mean loss/cloning loss/rnd loss/curiosity_forward "
        "loss/curiosity_inverse loss/discriminator loss/vail_kl rollout/signal_reward/gail value/signal_mean/rnd"
    )
    assert set(expected.split()) < set(found)
    assert not {"loss/actor", "policy/alpha_discrete"} & set(found)
    assert len(set(reading.values(found["policy/alpha"]))) > 1  # the branches', which moves, and not the unused one


def test_a_resumed_stock_run_counts_on_and_its_actor_can_be_taken_over(tmp_path):
    settings = behavior("ppo", network_settings=MEMORY_NETWORK, max_steps=300, summary_freq=100)
    Learn(tmp_path, {"behaviors": {"Scripted": settings}}, "--env", "mock:Scripted").finish()
    run = Learn(
        tmp_path, {"behaviors": {"Scripted": {**settings, "max_steps": 700}}}, "--env", "mock:Scripted", "--resume"
    ).finish()
    curve = both(run)["train/updates"]
    assert curve[0] == (100, 0)
    assert reading.steps(curve) == sorted(set(reading.steps(curve)))
    assert reading.values(curve) == sorted(reading.values(curve))

    spec = spec_of(SensorSpec("v", (2,)), actions=ActionSpec(1, (2,)), name="Scripted")
    agent = started(
        spec, make_run(tmp_path / "new", behavior(network_settings=MEMORY_NETWORK), initialize_from=run.folder)
    ).learner.agent
    observations = random_observations(spec, 1, np.random.default_rng(0), 8)
    ours = agent.actor.act(observations, agent.device, "best")
    actions, memory = OnnxModel((run.folder / "Scripted.onnx").read_bytes()).act(spec, observations, deterministic=True)
    np.testing.assert_allclose(
        np.column_stack([*ours.for_unity, ours.memory]), np.column_stack([*actions, memory]), atol=1e-5
    )
