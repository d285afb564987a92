"""Our actors in ML-Agents' own networks."""

from pathlib import Path

import numpy as np
import pytest
import torch
from mlagents.trainers.settings import EncoderType, NetworkSettings
from mlagents.trainers.torch_entities.networks import SimpleActor
from mlagents_envs import base_env

from tests.support.commands import behavior
from tests.support.experience import CAMERA, VECTOR, random_observations, spec_of
from tests.support.running import make_run
from unity_bridge.checkpoints.stock_weights import to_stock
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience import tables
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.learning.learner import Learner
from unity_bridge.running.takeover import Takeover

SPEC = spec_of(CAMERA, VECTOR, actions=ActionSpec(2, (3, 2)))
NETWORK = {"hidden_units": 8, "num_layers": 2, "normalize": True}


def stock_actor(is_sac, **changes):
    properties = {1: (1,), 3: (1, 2, 2)}
    sensors = [
        base_env.ObservationSpec(
            each.shape,
            tuple(map(base_env.DimensionProperty, properties[len(each.shape)])),
            base_env.ObservationType.DEFAULT,
            each.name,
        )
        for each in SPEC.sensors
    ]
    network = NetworkSettings(**NETWORK | changes)
    return SimpleActor(sensors, network, base_env.ActionSpec(2, (3, 2)), conditional_sigma=is_sac, tanh_squash=is_sac)


@pytest.mark.parametrize("trainer", ["bridge_ppo", "bridge_sac"])
def test_stock_acts_as_we_did(tmp_path, trainer):
    actor = Learner(SPEC, make_run(tmp_path, behavior(trainer, network_settings=NETWORK))).agent.actor
    observations = random_observations(SPEC, 16, np.random.default_rng(0))
    actor.normalizer.update([each * 3 for each in observations.sensors], np.arange(16))
    with torch.no_grad():
        for parameter in actor.head.parameters():
            parameter.normal_()
    stock = stock_actor(is_sac=trainer == "bridge_sac")
    stock.load_state_dict(to_stock(Path("ours.pt"), actor.state_dict(), stock.state_dict()))
    inputs = [torch.from_numpy(tables.as_floats(each)) for each in observations.sensors]
    outputs = stock(inputs, torch.from_numpy(observations.mask).float())
    ours = actor.act(observations, torch.device("cpu"), "best")
    # Stock's deterministic output leaves SAC's tanh out.
    expected = ours.action.continuous if trainer == "bridge_sac" else ours.for_unity.continuous
    np.testing.assert_allclose(outputs[4].detach(), expected, atol=1e-4)
    np.testing.assert_array_equal(outputs[7], ours.for_unity.discrete)

    for other in (stock_actor(trainer != "bridge_sac"), stock_actor(trainer == "bridge_sac", hidden_units=9)):
        with pytest.raises(BridgeError, match="does not fit"):
            to_stock(Path("ours.pt"), actor.state_dict(), other.state_dict())


@pytest.mark.parametrize("encoder", ["simple", "resnet"])
def test_a_stock_model_starts_a_run_in_a_grown_scene(tmp_path, encoder):
    """Its weights are carried or, as our resnet is another, its exported model teaches."""
    stock = stock_actor(False, vis_encode_type=EncoderType(encoder))
    stand_in = Learner(SPEC, make_run(tmp_path, behavior(network_settings=NETWORK))).agent.actor
    (tmp_path / "old" / "Test").mkdir(parents=True)
    torch.save({"Policy": stock.state_dict()}, tmp_path / "old" / "Test" / "checkpoint.pt")
    (tmp_path / "old" / "Test.onnx").write_bytes(export_onnx(stand_in))
    grown = spec_of(CAMERA, SensorSpec("vector", (4,)), actions=ActionSpec(3, (3, 2)))
    run = make_run(tmp_path / "new", behavior(network_settings=NETWORK), initialize_from=tmp_path / "old")
    (takeover := Takeover(learner := Learner(grown, run), run)).begin()
    assert takeover.is_teaching == (encoder == "resnet")
    if encoder == "simple":
        seen = random_observations(grown, 16, np.random.default_rng(0))
        inputs = [torch.from_numpy(tables.as_floats(each)) for each in (seen.sensors[0], seen.sensors[1][:, :3])]
        ours = learner.agent.actor.act(seen, torch.device("cpu"), "best").for_unity.continuous
        np.testing.assert_allclose(
            ours[:, :2], stock(inputs, torch.from_numpy(seen.mask).float())[4].detach(), atol=1e-5
        )
