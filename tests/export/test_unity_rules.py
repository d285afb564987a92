import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.export.test_export import MEMORY, opinionated_actor
from tests.support.experience import GOAL, VECTOR, random_observations, spec_of
from unity_bridge.cli.main import main
from unity_bridge.experience.specs import ActionSpec
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.export.unity_rules import check_model


@pytest.fixture(scope="module")
def good():
    return export_onnx(opinionated_actor(spec_of(VECTOR, GOAL), memory=MEMORY))


def named(values, name):
    return next(value for value in values if value.name == name)


def rename(model, old, new):
    for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        value.name = new if value.name == old else value.name
    for node in model.graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
        node.output[:] = [new if name == old else name for name in node.output]


def drop(model, output):
    model.graph.output.remove(named(model.graph.output, output))


def replace(model, output, operator, inputs=("old",), data_type=TensorProto.FLOAT, **attributes):
    rename(model, output, "old")
    drop(model, "old")
    model.graph.node.append(helper.make_node(operator, inputs, [output], **attributes))
    model.graph.output.append(helper.make_tensor_value_info(output, data_type, None))


def constant(model, output, value, dtype=np.float32):
    tensor = numpy_helper.from_array(np.array(value, dtype))
    replace(model, output, "Constant", (), tensor.data_type, value=tensor)


def axis(model, name, index):
    return named(model.graph.input, name).type.tensor_type.shape.dim[index]


def store(model, array):
    model.graph.initializer.append(numpy_helper.from_array(array, "extra"))


BREAKAGES = {
    "'version_number' is missing": lambda m: drop(m, "version_number"),
    "'memory_size' is missing": lambda m: drop(m, "memory_size"),
    "'version_number' must be float32": lambda m: constant(m, "version_number", [3], np.int64),
    "must hold one value": lambda m: constant(m, "memory_size", [12, 12]),
    "version_number is 4": lambda m: constant(m, "version_number", [4]),
    "version 2 model with memory": lambda m: constant(m, "version_number", [2]),
    "without gaps": lambda m: rename(m, "obs_0", "obs_2"),
    "'obs_0' must be float32": lambda m: setattr(
        named(m.graph.input, "obs_0").type.tensor_type, "elem_type", TensorProto.DOUBLE
    ),
    "cannot fill the input 'goal'": lambda m: rename(m, "obs_1", "goal"),
    "'continuous_actions' and 'continuous_action_output_shape'": lambda m: drop(m, "continuous_action_output_shape"),
    "'continuous_actions' must be ['batch', 5]": lambda m: constant(m, "continuous_action_output_shape", [5]),
    "'discrete_actions' must be an integer": lambda m: replace(m, "discrete_actions", "Cast", to=TensorProto.FLOAT),
    "'discrete_actions' must be ['batch', 1]": lambda m: constant(m, "discrete_action_output_shape", [[7]]),
    "need the input 'action_masks'": lambda m: rename(m, "action_masks", "epsilon"),
    "'deterministic_discrete_actions' must be an integer": lambda m: replace(
        m, "deterministic_discrete_actions", "Cast", to=TensorProto.FLOAT
    ),
    "needs the output 'recurrent_out'": lambda m: drop(m, "recurrent_out"),
    "needs the input 'recurrent_in'": lambda m: constant(m, "memory_size", [64]),
    "'obs_0' must have a dynamic batch": lambda m: setattr(axis(m, "obs_0", 0), "dim_value", 1),
    "'obs_1' must have a dynamic batch axis, and fixed": lambda m: setattr(axis(m, "obs_1", 1), "dim_param", "n"),
    "must be a stored constant": lambda m: replace(m, "memory_size", "ReduceMax", ("obs_0",)),
    "Opset 17": lambda m: setattr(m.opset_import[0], "version", 17),
    "operators: Erf": lambda m: replace(m, "continuous_actions", "Erf"),
    "has 9 axes": lambda m: store(m, np.zeros((1,) * 9, np.float32)),
    "string or complex": lambda m: store(m, np.zeros(1, np.complex64)),
    "no sparse": lambda m: m.graph.sparse_initializer.add(),
    "holds NaN": lambda m: store(m, np.full(2, np.nan, np.float32)),
}


@pytest.mark.parametrize("expected", BREAKAGES)
def test_each_way_of_breaking_a_model_is_named(good, expected):
    model = onnx.load_from_string(good)
    BREAKAGES[expected](model)
    assert expected in " ".join(check_model(model.SerializeToString()).problems)


def checked(model, tmp_path, capsys):
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(tmp_path / "model.onnx")])
    return capsys.readouterr().out


def test_onnxruntimes_error_is_given_as_its_own(good, tmp_path, capsys):
    model = onnx.load_from_string(good)
    replace(model, "recurrent_out", "MatMul", ("old", "old"))
    assert "could not be checked in full.\n- onnxruntime" in checked(model, tmp_path, capsys)
    with pytest.raises(SystemExit, match=r"model\.onnx: onnxruntime"):
        main(["eval", str(tmp_path / "model.onnx")])


def small_model(nodes, inputs, **constants):
    """Its outputs are the constants, all that the nodes write under Unity's names, and one that nothing feeds."""
    constants = {"version_number": 3, "memory_size": 0, **constants}
    written = [name for node in nodes for name in node.output if "action" in name]
    graph = helper.make_graph(
        nodes,
        "small",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size]) for name, size in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in (*constants, *written, "unfed")],
        [numpy_helper.from_array(np.float32([value]), name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=6)


def test_what_only_some_packages_refuse_names_them_and_still_plays(tmp_path, capsys):
    def twice(operator):
        return [
            helper.make_node(*arguments)
            for prefix in ("", "deterministic_")
            for arguments in (
                (operator, ["obs_0"], [f"{prefix}x"]),
                ("Neg", [f"{prefix}x"], [f"{prefix}continuous_actions"]),
            )
        ]

    split = [helper.make_node("Split", ["obs_0"], ["continuous_actions", "rest"], axis=1, split=[2, 6])]
    for nodes, size, expected in ((twice("Tanh"), 8, "Package 3.0.0"), (split, 2, "Packages 2.x")):
        model = small_model(nodes, {"obs_0": 8}, continuous_action_output_shape=size)
        assert f"not load in every version of Unity's package.\n- {expected}" in checked(model, tmp_path, capsys)
    main(["eval", str(tmp_path / "model.onnx"), "--env", "mock:3DBall", "--episodes", "2"])
    assert "Packages 2.x" in capsys.readouterr().err
    drawn = small_model(twice("RandomNormalLike"), {"obs_0": 8}, continuous_action_output_shape=8)
    assert not check_model(drawn.SerializeToString()).objections


@pytest.mark.parametrize("is_continuous", [0, 1])
def test_the_old_action_output_is_checked_and_played(is_continuous):
    inputs = {"vector_observation": 3} | ({} if is_continuous else {"action_masks": 3})
    constants = {"version_number": 2, "action_output_shape": 3, "is_continuous_control": is_continuous}
    model = small_model([helper.make_node("Neg", ["vector_observation"], ["action"])], inputs, **constants)
    assert not check_model(model.SerializeToString()).objections
    spec = spec_of(VECTOR, actions=ActionSpec(3) if is_continuous else ActionSpec(0, (3,)))
    observations = random_observations(spec, 9, np.random.default_rng(0))
    played = OnnxModel(model.SerializeToString())
    played.require_fit(spec)
    actions = played.act(spec, observations, deterministic=not is_continuous)[0]
    if is_continuous:
        np.testing.assert_array_equal(actions.continuous, -observations.sensors[0])
    else:
        np.testing.assert_array_equal(actions.discrete[:, 0], observations.sensors[0].argmin(axis=1))
    drop(model, "is_continuous_control")
    assert "needs 'is_continuous_control'" in check_model(model.SerializeToString()).problems[0]


def test_missing_deterministic_outputs_are_only_noted(good):
    model = onnx.load_from_string(good)
    drop(model, "deterministic_discrete_actions")
    problems, notes, *_ = check_model(model.SerializeToString())
    assert not problems
    assert "Deterministic Inference" in notes[0]


def test_the_command_exits_with_0_or_1(good, tmp_path, capsys):
    path = tmp_path / "model.onnx"
    path.write_bytes(good)
    main(["check", str(path)])
    for content in (good[: len(good) // 2], b"", b"behaviors:"):
        path.write_bytes(content)
        with pytest.raises(SystemExit, match="1"):
            main(["check", str(path)])
    assert capsys.readouterr().out.count("not an ONNX model") == 3


def test_unitys_own_models_pass_but_for_the_obsolete_one(shared):
    verdicts = {path.name: check_model(path.read_bytes()) for path in (shared / "unity" / "models").glob("*.onnx")}
    assert len(verdicts) == 10
    ((name, problems),) = ((name, verdict.problems) for name, verdict in verdicts.items() if verdict.objections)
    assert "obsolete" in name
    assert "version 2 model with memory" in problems[0]
