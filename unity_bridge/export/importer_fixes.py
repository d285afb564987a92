"""Rewrite an exported graph so that every version of Unity's package computes the same actions from it.

Each form here gave the right values in the code of Barracuda 2.0.0 and 3.0.0, Sentis 1.2 and 2.1, and Inference Engine
2.2.1 and 2.4.0. An equivalent form may not. They are written after the export, because torch's exporter would
fold their constants and drop their unread inputs.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node, make_tensor_value_info

from unity_bridge.export import graph_patterns

_IN_BARRACUDA, _ELSEWHERE = "in_barracuda", "not_in_barracuda"  # Each of these tensors holds 1 or 0.


def fix_for_importers(model: onnx.ModelProto, inputs: Mapping[str, Sequence[int]]) -> None:
    """Rewrite the model in place. `inputs` has the shape, without a batch axis, of each input that Unity fills."""
    _discard_first_draws(model)
    _cast_indices_through_int32(model.graph)
    _reorder_matrices_in_barracuda(model.graph)
    _declare_unread_inputs(model.graph, inputs)


def _replace(graph: onnx.GraphProto, old: onnx.NodeProto, new: Sequence[onnx.NodeProto]) -> None:
    nodes = [each for node in graph.node for each in (new if node.output == old.output else [node])]
    _set_nodes(graph, nodes)


def _set_nodes(graph: onnx.GraphProto, nodes: Sequence[onnx.NodeProto]) -> None:
    copies = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(copies.node)


def _discard_first_draws(model: onnx.ModelProto) -> None:
    """Draw twice as many normal values and keep the second half, as Barracuda 3.0.0's first draw is biased."""
    if not (draws := graph_patterns.whole_normal_draws(model.graph)):
        return
    inferred = onnx.shape_inference.infer_shapes(model).graph
    axes = {value.name: value.type.tensor_type.shape.dim for value in (*inferred.value_info, *inferred.output)}
    for node in draws:
        (like,), (result,) = node.input, node.output
        if len(axes.get(like, ())) < 2 or not (width := axes[like][1].dim_value):
            continue  # Only another package's head draws in such a shape.
        doubled = make_node(node.op_type, [f"{result}_like"], [f"{result}_doubled"])
        doubled.attribute.extend(node.attribute)
        widen = make_node("Concat", [like, like], doubled.input, axis=1)
        halve = make_node("Slice", doubled.output, [result], axes=[1], starts=[width], ends=[2 * width])
        _replace(model.graph, node, [widen, doubled, halve])


def _cast_indices_through_int32(graph: onnx.GraphProto) -> None:
    """Cast an ArgMax's result to float through int32. Sentis 1.2 takes it for a float, and drops a direct Cast."""
    for node in graph_patterns.float_casts_of_argmax(graph):
        to_int = make_node("Cast", node.input, [f"{node.output[0]}_int32"], to=TensorProto.INT32)
        _replace(graph, node, [to_int, make_node("Cast", to_int.output, node.output, to=TensorProto.FLOAT)])


def _reorder_matrices_in_barracuda(graph: onnx.GraphProto) -> None:
    """Correct for packages 2.x, which write [entity, feature] where Barracuda reads [feature, entity].

    The graph finds out where it runs. Barracuda imports Cast as nothing, so only there does 0.5 survive a Cast to an
    integer. The network then reads the input reordered in Barracuda, and as it is everywhere else.
    """
    if not (matrices := graph_patterns.matrix_inputs(graph)):
        return
    for name, value in (("one_half", 0.5), ("one", 1.0)):
        graph.initializer.append(numpy_helper.from_array(np.array([value], np.float32), name))
    nodes = [
        make_node("Cast", ["one_half"], ["half_as_integer"], to=TensorProto.INT64),
        make_node("Cast", ["half_as_integer"], ["half_or_zero"], to=TensorProto.FLOAT),
        make_node("Add", ["half_or_zero", "half_or_zero"], [_IN_BARRACUDA]),
        make_node("Sub", ["one", _IN_BARRACUDA], [_ELSEWHERE]),
    ]
    for name, shape in matrices.items():
        nodes += [
            make_node("Transpose", [name], [f"{name}_transposed"], perm=[0, 2, 1]),
            make_node("Constant", [], [f"{name}_shape"], value=numpy_helper.from_array(np.array([-1, *shape], "i8"))),
            make_node("Reshape", [f"{name}_transposed", f"{name}_shape"], [f"{name}_reordered"]),
            make_node("Mul", [_IN_BARRACUDA, f"{name}_reordered"], [f"{name}_in_barracuda"]),
            make_node("Mul", [_ELSEWHERE, name], [f"{name}_elsewhere"]),
            make_node("Add", [f"{name}_in_barracuda", f"{name}_elsewhere"], [f"{name}_in_order"]),
        ]
    for node in graph.node:
        node.input[:] = [f"{name}_in_order" if name in matrices else name for name in node.input]
    _set_nodes(graph, [*nodes, *graph.node])


def _declare_unread_inputs(graph: onnx.GraphProto, inputs: Mapping[str, Sequence[int]]) -> None:
    """Declare the inputs that no node reads. Unity demands one for an empty sensor, but Barracuda cannot read it."""
    declared = {value.name for value in graph.input}
    for place, (name, shape) in enumerate(inputs.items()):
        if name not in declared:
            graph.input.insert(place, make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape]))
