import numpy as np
import onnx
import pytest
import torch

from tests.support.experience import BUFFER, CAMERA, GOAL, HYBRID, VECTOR, random_observations, spec_of
from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.experience.tables import take
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.unity_operators import UNITY_OPERATORS
from unity_bridge.export.unity_rules import Verdict, check_model
from unity_bridge.networks.actor import Actor, Snapshot
from unity_bridge.networks.heads import GaussianHead
from unity_bridge.networks.images import SMALLEST_SIDE
from unity_bridge.networks.settings import MemorySettings, NetworkSettings

CPU = torch.device("cpu")
MEMORY = MemorySettings(4, 12)
EMPTY = (SensorSpec("none", (0,), goal=True), SensorSpec("no entities", (0, 0)), SensorSpec("no tags", (0, 9, 9)))
ONE_ENTITY = SensorSpec("one entity", (1, 4), "entities")
NETWORKS = {
    "continuous": (spec_of(actions=ActionSpec(3)), {}),
    "one branch": (spec_of(actions=ActionSpec(0, (3,))), {}),
    "hybrid": (spec_of(VECTOR, SensorSpec("table", (2, 3))), {}),
    "memory": (spec_of(), {"memory": MEMORY}),
    "normalised skip": (spec_of(), {"memory": MEMORY, "memory_skip": True, "layer_norm": True}),
    "goal": (spec_of(VECTOR, GOAL), {"num_layers": 1}),
    "plain goal": (spec_of(VECTOR, GOAL), {"goal_conditioning_type": "none"}),
    "entities": (spec_of(BUFFER), {}),
    "one entity": (spec_of(VECTOR, ONE_ENTITY), {}),
    "empty sensors": (spec_of(*EMPTY, BUFFER), {}),
    "everything": (spec_of(BUFFER, CAMERA, VECTOR, GOAL, BUFFER, CAMERA), {"memory": MEMORY}),
    **{kind: (spec_of(CAMERA), {"vis_encode_type": kind}) for kind in SMALLEST_SIDE},
}


def opinionated_actor(spec, **network):
    """Return an actor whose normaliser has seen data, and whose policy depends on what it sees."""
    actor = Actor(spec, NetworkSettings(normalize=True, hidden_units=18, **network), GaussianHead)
    actor.normalizer.update(random_observations(spec, 50, np.random.default_rng(1)).sensors, np.arange(50))
    with torch.no_grad():
        for parameter in actor.head.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
    return actor


def assert_export_equals(actor, device=CPU):
    spec, content = actor.spec, export_onnx(actor)
    assert check_model(content) == Verdict([], [], [])
    assert onnx.load_from_string(content).opset_import[0].version == 9
    model, random = OnnxModel(content, seed=0), np.random.default_rng(0)
    model.require_fit(spec)
    for rows in (1, 7):
        observations = random_observations(spec, rows, random, actor.state_size)
        expected = actor.act(observations, device, "best")
        actions, memory = model.act(spec, observations, deterministic=True)
        np.testing.assert_allclose(actions.continuous, expected.for_unity.continuous, atol=1e-5, rtol=0)
        np.testing.assert_array_equal(actions.discrete, expected.for_unity.discrete)
        size = actor.network.memory_size
        np.testing.assert_allclose(memory[:, :size], expected.memory[:, :size], atol=1e-5, rtol=0)
    return model


def assert_allowed(spec, observations, discrete):
    offsets = np.cumsum((0, *spec.actions.branches))[:-1].astype(int)
    assert np.take_along_axis(observations.mask, discrete + offsets, axis=1).all()


def largest_gap(first, second):
    """Return the Kolmogorov-Smirnov distance between two samples."""
    points = np.concatenate([first, second])
    return np.abs(np.subtract(*(np.searchsorted(np.sort(x), points, "right") / len(x) for x in (first, second)))).max()


@pytest.mark.parametrize("name", NETWORKS)
def test_the_export_equals_the_actor_and_samples_alike(name):
    spec, network = NETWORKS[name]
    actor = opinionated_actor(spec, **network)
    model = assert_export_equals(actor)
    count = 300 if CAMERA in spec.sensors else 4000
    same = take(random_observations(spec, 1, np.random.default_rng(2), actor.state_size), np.zeros(count, int))
    ours, exported = actor.act(same, CPU).for_unity, model.act(spec, same)[0]
    for first, second in zip(np.column_stack(ours).T, np.column_stack(exported).T, strict=True):
        assert largest_gap(first, second) < 2.2 * np.sqrt(2 / count)  # Equal distributions fail 1 time in 8,000.
    varied = random_observations(spec, 200, np.random.default_rng(3), actor.state_size)
    assert_allowed(spec, varied, actor.act(varied, CPU).for_unity.discrete)
    assert_allowed(spec, varied, model.act(spec, varied)[0].discrete)


def test_a_deterministic_network_exports_no_sampling():
    content = export_onnx(opinionated_actor(spec_of(), deterministic=True))
    assert check_model(content) == Verdict([], [], [])
    nodes = onnx.load_from_string(content).graph.node
    assert not {"Multinomial", "RandomNormalLike"} & {node.op_type for node in nodes}
    # Package 3.0.0 merges equal nodes, and would then miss an output.
    for output in ("continuous_actions", "discrete_actions"):
        pair = {output, f"deterministic_{output}"}
        assert any(node.op_type == "Identity" and {*node.input, *node.output} == pair for node in nodes)


@pytest.mark.parametrize("name", ["hybrid", "memory", "entities", "everything"])
def test_an_actors_copy_acts_as_the_actor_and_follows_snapshots_only(name):
    spec, network = NETWORKS[name]
    first, second = opinionated_actor(spec, **network), opinionated_actor(spec, **network)
    copy = TorchPolicy(first, 0, CPU)
    copy.act(random_observations(spec, 1, np.random.default_rng(0), first.state_size))
    observations = random_observations(spec, 6, np.random.default_rng(0), first.state_size)
    for version, actor in enumerate((first, second)):
        copy.load(Snapshot(version, actor.tensors()))
        torch.manual_seed(1)
        expected = actor.act(observations, CPU)
        actor.head.log_std.data += 1
        torch.manual_seed(1)
        np.testing.assert_equal(copy.act(observations), expected)


def test_entities_are_a_set():
    actor = opinionated_actor(spec_of(BUFFER, actions=ActionSpec(2)))
    observations = random_observations(actor.spec, 20, np.random.default_rng(0))
    shuffled = observations._replace(sensors=(observations.sensors[0][:, [4, 2, 0, 3, 1]],))
    first, second = (actor.act(each, CPU, "best").action.continuous for each in (observations, shuffled))
    np.testing.assert_allclose(first, second, atol=1e-5)
    assert first.std(axis=0).min() > 1e-3  # This is far above the tolerance.


def test_a_sensor_too_small_for_its_encoder_names_those_that_fit():
    with pytest.raises(SceneError, match=r"'Test'.*'grid' \[2, 9, 9\].*\[2, 20, 20\].*match3, board, fully_connected"):
        Actor(spec_of(SensorSpec("grid", (2, 9, 9), "image"), actions=HYBRID), NetworkSettings(), GaussianHead)


def test_the_operators_are_those_that_all_importers_document(shared):
    assert set((shared.parent / "reference" / "onnx-operators.txt").read_text("utf-8").split()) == UNITY_OPERATORS
