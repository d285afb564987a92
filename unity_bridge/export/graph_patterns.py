"""Find the parts of an ONNX graph that one of Unity's importers gets wrong.

The export rewrites what these functions find, and `check` reports it in other models.
"""

from collections.abc import Collection

import onnx

_MOVES_VALUES = ("Concat", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")


def observation_shapes(graph: onnx.GraphProto) -> dict[str, tuple[int, ...]]:
    """Return the shape of each observation input, without its batch axis. A dynamic axis counts as -1."""
    return {
        value.name: tuple(
            axis.dim_value if axis.HasField("dim_value") else -1 for axis in value.type.tensor_type.shape.dim[1:]
        )
        for value in graph.input
        if value.name.startswith("obs_")
    }


def readers_of(graph: onnx.GraphProto, tensors: Collection[str]) -> list[onnx.NodeProto]:
    """Return the nodes that take one of these tensors as an input."""
    return [node for node in graph.node if any(name in tensors for name in node.input)]


def derived_from(graph: onnx.GraphProto, tensors: Collection[str], operators: Collection[str]) -> set[str]:
    """Return these tensors, and all that is computed from them by the given operators alone."""
    found = set(tensors)
    for node in graph.node:
        if node.op_type in operators and found.intersection(node.input):
            found.update(node.output)
    return found


def is_cast_to(node: onnx.NodeProto, data_type: int) -> bool:
    """Return whether the node is a Cast to this ONNX data type."""
    return node.op_type == "Cast" and any(each.name == "to" and each.i == data_type for each in node.attribute)


def matrix_inputs(graph: onnx.GraphProto) -> dict[str, tuple[int, ...]]:
    """Return the observation inputs with several rows and columns, which packages 2.x fill in the wrong order."""
    return {name: shape for name, shape in observation_shapes(graph).items() if len(shape) == 2 and min(shape) > 1}


def float_casts_of_argmax(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the Casts that turn an ArgMax's indices straight into floats, which Sentis 1.2 drops."""
    indices = [name for node in graph.node if node.op_type == "ArgMax" for name in node.output]
    readers = readers_of(graph, derived_from(graph, indices, _MOVES_VALUES))
    return [node for node in readers if is_cast_to(node, onnx.TensorProto.FLOAT)]


def whole_normal_draws(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the normal draws whose first value is used. Barracuda 3.0.0 draws that value with a bias."""
    return [
        node
        for node in graph.node
        if node.op_type == "RandomNormalLike" and {each.op_type for each in readers_of(graph, node.output)} != {"Slice"}
    ]
