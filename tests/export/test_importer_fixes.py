"""The graph forms that Unity's importers need, and what `check` says of models without them."""

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, numpy_helper

from tests.export.test_export import EMPTY, ONE_ENTITY, opinionated_actor
from tests.export.test_unity_rules import checked, rename
from tests.support.experience import BUFFER, VECTOR, random_observations, spec_of
from unity_bridge.experience.specs import ActionSpec, SensorSpec
from unity_bridge.export import exporter
from unity_bridge.export.graph_patterns import readers_of
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.unity_rules import check_model
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.attention import EntityEncoder
from unity_bridge.networks.q_head import QHead
from unity_bridge.networks.settings import NetworkSettings

CPU = torch.device("cpu")
CONTINUOUS = ActionSpec(3)
TABLE = SensorSpec("table", (2, 3))


def exported(actor):
    return onnx.load_from_string(exporter.export_onnx(actor))


def without_fixes(actor):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exporter, "fix_for_importers", lambda model, inputs: None)
        return exported(actor)


def verdict_of(model):
    return check_model(model.SerializeToString())


def writer_of(model, name):
    return next(node for node in model.graph.node if name in node.output)


def attributes_of(node):
    return {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}


def dqn_actor():
    return Actor(spec_of(), NetworkSettings(), lambda size, actions: QHead(size, actions, 5, False, 0.1))


def actions_in_barracuda(model, spec, observations):
    """Barracuda has only floats and imports Cast as nothing. It reads a flat [rows, columns] as [columns, rows]."""
    stored = {tensor.name for tensor in model.graph.initializer}
    for node in readers_of(model.graph, stored):
        if node.op_type == "Cast":
            node.op_type = "Identity"
            del node.attribute[:]
    sensors = [x.reshape(len(x), *x.shape[:0:-1]).swapaxes(1, 2) if x.ndim == 3 else x for x in observations.sensors]
    played = OnnxModel(model.SerializeToString())
    return played.act(spec, observations._replace(sensors=tuple(sensors)), deterministic=True)[0].continuous


@pytest.mark.parametrize(
    "sensors",
    [(BUFFER,), (VECTOR, BUFFER, SensorSpec("square", (3, 3), "entities"), ONE_ENTITY), (TABLE,)],
    ids=["one buffer", "three buffers", "a table"],
)
def test_a_sensor_with_two_axes_gives_the_same_actions_in_barracuda(sensors):
    actor = opinionated_actor(spec := spec_of(*sensors, actions=CONTINUOUS))
    observations = random_observations(spec, 20, np.random.default_rng(0))
    expected = actor.act(observations, CPU, "best").for_unity.continuous
    onnx.checker.check_model(model := exported(actor))
    assert not verdict_of(model).objections
    np.testing.assert_allclose(actions_in_barracuda(model, spec, observations), expected, atol=1e-5)
    assert np.abs(actions_in_barracuda(without_fixes(actor), spec, observations) - expected).max() > 0.01


def test_the_test_for_barracuda_has_the_form_that_all_importers_run():
    model = exported(opinionated_actor(spec_of(BUFFER)))
    doubling = writer_of(model, "in_barracuda")
    to_float = writer_of(model, doubling.input[0])
    to_integer = writer_of(model, to_float.input[0])
    (half,) = (tensor for tensor in model.graph.initializer if tensor.name in to_integer.input)
    assert (doubling.op_type, doubling.input[1]) == ("Add", doubling.input[0])
    assert [attributes_of(node)["to"] for node in (to_integer, to_float)] == [TensorProto.INT64, TensorProto.FLOAT]
    assert numpy_helper.to_array(half).tolist() == [0.5]


def test_an_empty_sensor_is_declared_in_its_place_and_never_read():
    model = exported(opinionated_actor(spec_of(EMPTY[0], VECTOR, *EMPTY[1:])))
    assert [value.name for value in model.graph.input] == ["obs_0", "obs_1", "obs_2", "obs_3", "action_masks"]
    assert not readers_of(model.graph, ["obs_0", "obs_2", "obs_3"])


def test_an_argmax_becomes_a_float_by_way_of_int32():
    model = exported(dqn_actor())
    (first,) = (node for node in model.graph.node if node.op_type == "Cast" and "ArgMax" in node.input[0])
    (second,) = readers_of(model.graph, first.output)
    assert [attributes_of(node)["to"] for node in (first, second)] == [TensorProto.INT32, TensorProto.FLOAT]


@pytest.mark.parametrize("context_size", [0, 3])
def test_one_entity_is_encoded_as_attention_would(context_size):
    single = EntityEncoder([ONE_ENTITY], context_size, 16)
    general = EntityEncoder([SensorSpec("two", (2, 4), "entities")], context_size, 16)
    general.load_state_dict(single.state_dict())
    entities, context = torch.randn(6, 1, 4), torch.randn(6, context_size) if context_size else None
    entities[0] = 0
    padded = torch.cat([entities, torch.zeros(6, 1, 4)], dim=1)
    torch.testing.assert_close(single([entities], context), general([padded], context))


def test_one_entity_is_exported_without_attention():
    model = exported(opinionated_actor(spec_of(VECTOR, ONE_ENTITY, actions=CONTINUOUS)))
    assert [node.op_type for node in readers_of(model.graph, ["obs_1"])] == ["Reshape"]
    assert not {"Softmax", "MatMul", "Transpose"} & {node.op_type for node in model.graph.node}


def test_the_first_half_of_a_normal_draw_is_discarded():
    model = exported(opinionated_actor(spec_of(actions=CONTINUOUS)))
    (draw,) = (node for node in model.graph.node if node.op_type == "RandomNormalLike")
    (half,) = readers_of(model.graph, draw.output)
    assert (half.op_type, attributes_of(half)) == ("Slice", {"axes": [1], "starts": [3], "ends": [6]})


def test_a_graph_that_needs_no_fix_is_left_as_it_is():
    actor = opinionated_actor(spec_of(VECTOR, SensorSpec("column", (4, 1), "entities"), actions=ActionSpec(0, (3, 2))))
    assert exported(actor) == without_fixes(actor)


def reading_an_empty_sensor():
    model = exported(opinionated_actor(spec_of(VECTOR, EMPTY[0])))
    for node in readers_of(model.graph, ["obs_0"]):
        node.input[0] = "joined"
    model.graph.node.insert(0, onnx.helper.make_node("Concat", ["obs_0", "obs_1"], ["joined"], axis=1))
    return model


def attending_to_one_entity():
    class Count(int):
        """A count of 1 that the encoder does not notice, so that it takes its general form."""

        def __eq__(self, other):
            return False

    actor = opinionated_actor(spec_of(ONE_ENTITY))
    actor.body.senses.entities._count = Count(1)
    return exported(actor)


def with_the_test_for_barracuda_folded():
    model = exported(opinionated_actor(spec_of(BUFFER)))
    model.graph.node.remove(writer_of(model, "in_barracuda"))
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(1, np.float32), "in_barracuda"))
    return model


def always_reordering():
    model = exported(opinionated_actor(spec_of(BUFFER)))
    writer_of(model, "obs_0_elsewhere").input[1] = "obs_0_reordered"
    return model


FAULTY = {
    "transposed": (lambda: without_fixes(opinionated_actor(spec_of(BUFFER))), "'obs_0' [5, 4] transposed"),
    "folded": (with_the_test_for_barracuda_folded, "'obs_0' [5, 4] transposed"),
    "always reordered": (always_reordering, "In 3.0 and later"),
    "empty": (reading_an_empty_sensor, "'obs_1', which has size 0"),
    "argmax": (lambda: without_fixes(dqn_actor()), "Sentis 1.2"),
    "one entity": (attending_to_one_entity, "a buffer of one entity"),
}


@pytest.mark.parametrize("name", FAULTY)
def test_check_names_the_packages_that_a_model_fails_in(name, tmp_path, capsys):
    make, expected = FAULTY[name]
    verdict = verdict_of(model := make())
    (problem,) = verdict.objections
    assert expected in problem
    assert verdict.in_some_packages == [problem]
    assert "does not work in every version" in checked(model, tmp_path, capsys)


def test_what_unitys_own_models_have_too_is_only_noted():
    model = without_fixes(opinionated_actor(spec_of(BUFFER)))
    bias = next(tensor.name for tensor in model.graph.initializer if tensor.name.endswith("bias"))
    rename(model, bias, "network_body.bias")
    verdict = verdict_of(model)
    assert not verdict.objections
    assert ["transposed" in verdict.notes[0], "biased" in verdict.notes[1]] == [True, True]
