"""Checks of what Unity's loaders demand of a model. What only warns in the Inspector fails later, so it is an error."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from unity_bridge.common.errors import BridgeError
from unity_bridge.export import tensor_names as names
from unity_bridge.export.onnx_model import OLD_IMAGE, OLD_VECTORS, OnnxModel, fed_outputs
from unity_bridge.export.package_rules import package_notes, package_problems
from unity_bridge.export.unity_operators import UNITY_OPERATORS

OPSETS = range(7, 16)
MAX_RANK = 8
MAX_INPUT_VALUES = 2**26
_FLOAT = onnx.TensorProto.FLOAT
_UNREADABLE = (onnx.TensorProto.STRING, onnx.TensorProto.COMPLEX64, onnx.TensorProto.COMPLEX128)
_CONSTANTS = (names.VERSION, names.MEMORY_SIZE, names.CONTINUOUS_SHAPE, names.DISCRETE_SHAPE)
_OTHER_INPUTS = (names.MASKS, names.MEMORY_IN, "prev_action", "epsilon", "sequence_length")
_OBSERVATION = re.compile(rf"obs_\d+|{OLD_VECTORS}|{OLD_IMAGE}\d+")


class Verdict(NamedTuple):
    """Holds what `check_model` found, as sentences for the user."""

    problems: list[str]  # These break the model in every version of Unity's package.
    notes: list[str]
    in_some_packages: Sequence[str] = ()
    not_run: str | None = None  # This tells why onnxruntime could not run it. Unity may still be able to.

    @property
    def objections(self) -> list[str]:
        """All reasons why the model fails the check. It passes if there are none."""
        return [*self.problems, *self.in_some_packages, *filter(None, [self.not_run])]


def check_model(content: bytes, needs_trial: bool = True) -> Verdict:
    """Check an ONNX file against Unity's rules, and run it once on zeros as Unity does.

    If onnxruntime is not installed, that fails the check only when `needs_trial` is true.
    """
    try:
        proto = onnx.load_from_string(content)
    except DecodeError:
        return Verdict(["The file is not an ONNX model, or it is cut off."], [])
    if not proto.graph.output:
        return Verdict(["The file is not an ONNX model: it holds no graph."], [])
    problems = [*_operator_problems(proto), *_tensor_problems(proto.graph), *_input_problems(proto.graph)]
    problems += _constant_problems(proto.graph)
    in_some_packages = list(package_problems(proto.graph))
    if problems:
        return Verdict(problems, [], in_some_packages)
    try:
        model = OnnxModel(content)
    except BridgeError as error:  # onnxruntime is not installed.
        return Verdict([], [], in_some_packages, str(error) if needs_trial else None)
    except Exception as error:  # onnxruntime's errors share no base class.
        why = f"onnxruntime, which plays models here, cannot run it on all-zero inputs: {error}"
        return Verdict(
            [], ["Unity makes the same trial with an importer of its own, which may differ."], in_some_packages, why
        )
    for name in (names.VERSION, names.MEMORY_SIZE):
        if np.size(model.on_zeros[name]) != 1:
            problems.append(f"'{name}' must hold one value, not {np.size(model.on_zeros[name])}.")
    problems += [
        f"'{name}' is not finite." for name in _CONSTANTS if not np.isfinite(model.on_zeros.get(name, 0)).all()
    ]
    problems = problems or [*_version_problems(model), *_action_problems(model), *_memory_problems(model)]
    notes = []
    if not problems and not model.can_be_deterministic:
        notes.append("It has no deterministic outputs, so Deterministic Inference must stay off.")
    notes += package_notes(proto.graph)
    return Verdict(problems, notes, in_some_packages)


def _operator_problems(proto: onnx.ModelProto) -> Iterator[str]:
    for opset in proto.opset_import:
        if opset.domain in ("", "ai.onnx") and opset.version not in OPSETS:
            yield f"Opset {opset.version} is outside {OPSETS[0]} to {OPSETS[-1]}. Export with opset 9."
    used = {
        node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}" for node in proto.graph.node
    }
    if unknown := sorted(used - UNITY_OPERATORS):
        yield f"Not every Unity importer has these operators: {', '.join(unknown)}."


def _tensor_problems(graph: onnx.GraphProto) -> Iterator[str]:
    if graph.sparse_initializer:
        yield "Sentis reads no sparse tensors."
    stored = [(tensor.name, tensor) for tensor in graph.initializer]
    stored += [(node.output[0], each.t) for node in graph.node for each in node.attribute if each.HasField("t")]
    described = [(name, tensor.data_type, len(tensor.dims)) for name, tensor in stored]
    for value in (*graph.input, *graph.output, *graph.value_info):
        described.append((value.name, value.type.tensor_type.elem_type, len(value.type.tensor_type.shape.dim)))
    for name, data_type, rank in described:
        if data_type in _UNREADABLE:
            yield f"'{name}' is a string or complex tensor, which Sentis does not read."
        if rank > MAX_RANK:
            yield f"'{name}' has {rank} axes; Sentis takes at most {MAX_RANK}."
    for name, tensor in stored:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            yield f"'{name}' is stored outside the file. Export the weights inside it."
        elif (
            tensor.data_type == _FLOAT
            and np.isnan(np.frombuffer(tensor.raw_data, "<f4", len(tensor.raw_data) // 4)).any()
        ):
            yield f"'{name}' holds NaN: training had diverged. Use an earlier checkpoint."


def _input_problems(graph: onnx.GraphProto) -> Iterator[str]:
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {value.name: value.type.tensor_type for value in graph.input if value.name not in weights}
    if not any(_OBSERVATION.fullmatch(name) for name in inputs):
        yield "There is no observation input: obs_0, obs_1, ..."
    for name, tensor in inputs.items():
        is_observation = _OBSERVATION.fullmatch(name)
        sizes = [axis.dim_value for axis in tensor.shape.dim]
        is_fixed = [axis.HasField("dim_value") for axis in tensor.shape.dim]
        if not is_observation and name not in _OTHER_INPUTS:
            yield f"Unity cannot fill the input '{name}'. It knows obs_<n>, {', '.join(_OTHER_INPUTS)}."
        elif np.prod([max(size, 1) for size in sizes], dtype=float) > MAX_INPUT_VALUES:
            yield f"'{name}' takes more than {MAX_INPUT_VALUES:,} values."
        elif is_observation or name in (names.MASKS, names.MEMORY_IN):
            if tensor.elem_type != _FLOAT:
                yield f"'{name}' must be float32."
            if not 2 <= len(sizes) <= 4:
                yield f"'{name}' must have a batch axis and one to three more, not {len(sizes)} in all."
            elif sizes[0] > 0 or not all(is_fixed[1:]) or min(sizes[1:]) < 0:
                yield f"'{name}' must have a dynamic batch axis, and fixed sizes on its other axes."


def _constant_problems(graph: onnx.GraphProto) -> Iterator[str]:
    outputs = {value.name: value.type.tensor_type.elem_type for value in fed_outputs(graph)}
    stored = {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" or (node.op_type == "Identity" and stored.issuperset(node.input)):
            stored.update(node.output)
    for name in _CONSTANTS:
        if name not in outputs:
            if name in (names.VERSION, names.MEMORY_SIZE):
                yield f"The output '{name}' is missing: this is not a model for ML-Agents."
        elif outputs[name] != _FLOAT:
            yield f"'{name}' must be float32."
        elif name not in stored:
            yield f"'{name}' must be a stored constant; Barracuda does not compute it."
    if names.OLD_ACTION in outputs and not {names.CONTINUOUS, names.DISCRETE} & set(outputs):
        for name in sorted({names.OLD_ACTION_SHAPE, names.OLD_IS_CONTINUOUS} - set(outputs)):
            yield f"The output '{names.OLD_ACTION}' needs '{name}' beside it."


def _version_problems(model: OnnxModel) -> Iterator[str]:
    if model.version not in (2, 3):
        yield f"version_number is {model.version}; Unity loads 2 and 3."
    elif model.version == 2 and model.memory_size > 0:
        yield "Unity refuses a version 2 model with memory. Train it again with a current ML-Agents."
    elif model.version == 3:
        found = {name for name in model.inputs if _OBSERVATION.fullmatch(name)}
        if found != {names.observation(index) for index in range(len(found))}:
            yield f"Observation inputs must be obs_0, obs_1, ... without gaps, not {', '.join(sorted(found))}."


def _output_problems(model: OnnxModel, name: str, kind: str, shape: tuple[int, ...]) -> Iterator[str]:
    result = model.on_zeros[name]
    if not (np.issubdtype(result.dtype, np.signedinteger) if kind == "an integer" else result.dtype == np.float32):
        yield f"'{name}' must be {kind} tensor, not {result.dtype}."
    if result.shape[1:] != shape:
        yield f"'{name}' must be {['batch', *shape]}, not {['batch', *result.shape[1:]]}."


def _action_problems(model: OnnxModel) -> Iterator[str]:
    actions, outputs = model.actions, model.outputs
    if names.CONTINUOUS not in outputs and names.DISCRETE not in outputs:
        yield f"There is neither '{names.CONTINUOUS}' nor '{names.DISCRETE}' among the outputs."
    discrete = ("an integer", len(actions.branches)) if model.version > 2 else ("a float32", actions.mask_size)
    for drawn, best, shape_name, (kind, width) in (
        (names.CONTINUOUS, names.DETERMINISTIC_CONTINUOUS, names.CONTINUOUS_SHAPE, ("a float32", actions.continuous)),
        (names.DISCRETE, names.DETERMINISTIC_DISCRETE, names.DISCRETE_SHAPE, discrete),
    ):
        if (drawn in outputs) != (width > 0):
            yield f"'{drawn}' and '{shape_name}' must come together."
            continue
        for name in (drawn, best):
            if name in outputs:
                yield from _output_problems(model, name, kind, (width,))
    if actions.branches and model.inputs.get(names.MASKS) != (actions.mask_size,):
        yield f"Discrete actions need the input '{names.MASKS}' {['batch', actions.mask_size]}."


def _memory_problems(model: OnnxModel) -> Iterator[str]:
    shape = (1, model.memory_size)
    if model.memory_size > 0:
        if model.inputs.get(names.MEMORY_IN) != shape:
            yield f"memory_size {model.memory_size} needs the input '{names.MEMORY_IN}' {['batch', *shape]}."
        if names.MEMORY_OUT not in model.outputs:
            yield f"memory_size {model.memory_size} needs the output '{names.MEMORY_OUT}'."
        else:
            yield from _output_problems(model, names.MEMORY_OUT, "a float32", shape)
