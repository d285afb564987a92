"""Checks for graphs that only some versions of Unity's package fail to import, or compute wrongly."""

from collections.abc import Hashable, Iterator

import numpy as np
import onnx
from onnx import TensorProto

from unity_bridge.export import graph_patterns
from unity_bridge.export.graph_patterns import readers_of
from unity_bridge.export.onnx_model import DRAWS

CANNOT_IMPORT = "cannot import"  # Every problem that keeps a model from loading has these words.
_FOLDED = ("Constant", "Identity")  # The importer removes these before it merges equal nodes.
_STOCK_WEIGHTS = "network_body."  # The names of ML-Agents' own weights begin with this.
_AGAIN = "A bridge trainer exports that form: resume the run, or initialise one from it."


def _merged_outputs(graph: onnx.GraphProto) -> Iterator[tuple[str, str]]:
    """Yield the pairs of outputs that equal nodes write: the same operator and attributes, on equal inputs."""
    outputs = {value.name for value in graph.output}
    first_by_content: dict[Hashable, str] = {}
    same_as: dict[str, str] = {}
    written: dict[str, str] = {}
    for node in graph.node:
        inputs = tuple(same_as.get(name, name) for name in node.input)
        attributes = tuple(sorted(each.SerializeToString() for each in node.attribute))
        for place, name in enumerate(node.output):
            if node.op_type.startswith(DRAWS):  # Equal nodes of these kinds give different values.
                continue
            same = same_as[name] = first_by_content.setdefault((node.op_type, inputs, attributes, place), name)
            if name in outputs and node.op_type not in _FOLDED and written.setdefault(same, name) != name:
                yield written[same], name


def _barracuda_tests(graph: onnx.GraphProto) -> set[str]:
    """Return the tensors that tell Barracuda from other importers, because they come from Casts of a stored value."""
    stored = {tensor.name for tensor in graph.initializer}
    stored |= {name for node in graph.node if node.op_type == "Constant" for name in node.output}
    casts = [node for node in readers_of(graph, stored) if graph_patterns.is_cast_to(node, TensorProto.INT64)]
    return graph_patterns.derived_from(graph, [name for node in casts for name in node.output], ("Cast", "Add", "Sub"))


def _misread_matrices(graph: onnx.GraphProto) -> Iterator[str]:
    tests = _barracuda_tests(graph)
    for name, shape in graph_patterns.matrix_inputs(graph).items():
        readers = readers_of(graph, [name])
        transposed = [output for node in readers if node.op_type == "Transpose" for output in node.output]
        is_reordered = any(node.op_type == "Reshape" for node in readers_of(graph, transposed))
        as_given = [node for node in readers if node.op_type != "Transpose"]
        if is_reordered and not as_given:
            yield (
                f"It always reorders '{name}' {list(shape)}, as packages 2.x (Barracuda) need. In 3.0 and later, and "
                "in `eval`, it acts on scrambled values without an error."
            )
        elif readers and not (is_reordered and all(tests.intersection(node.input) for node in as_given)):
            yield (
                f"Packages 2.x (Barracuda) give it '{name}' {list(shape)} transposed, so there it acts on scrambled "
                "values without an error; 3.0 and later are right."
            )


def _attends_to_one_entity(graph: onnx.GraphProto) -> bool:
    """Return whether the graph attends over one entity. Attention shows in its [batch, 1, 1, entities] mask."""
    if not any(len(shape) == 2 and shape[0] == 1 for shape in graph_patterns.observation_shapes(graph).values()):
        return False
    targets = {name for node in graph.node if node.op_type == "Reshape" for name in node.input[1:]}
    shapes = [tensor for tensor in graph.initializer if tensor.name in targets]
    shapes += [each.t for node in graph.node if targets.intersection(node.output) for each in node.attribute]
    mask = np.array([-1, 1, 1, 1], "<i8")
    return any(shape.raw_data == mask.tobytes() or list(shape.int64_data) == mask.tolist() for shape in shapes)


def _faults_in_play(graph: onnx.GraphProto) -> Iterator[str]:
    yield from _misread_matrices(graph)
    for name, shape in graph_patterns.observation_shapes(graph).items():
        if 0 in shape and readers_of(graph, [name]):
            yield f"Packages 2.x (Barracuda) throw at the first decision, because it reads '{name}', which has size 0."
    if graph_patterns.float_casts_of_argmax(graph):
        yield "Package 3.0.0-exp.1 (Sentis 1.2) throws, because it drops a Cast from an ArgMax straight to float."
    if _attends_to_one_entity(graph):
        yield "Package 2.3 (Barracuda 3.0.0) fails in its attention over a buffer of one entity."


def _is_stock(graph: onnx.GraphProto) -> bool:
    """Return whether ML-Agents exported the graph. Its models are right in the packages of the same release."""
    return any(tensor.name.startswith(_STOCK_WEIGHTS) for tensor in graph.initializer)


def package_problems(graph: onnx.GraphProto) -> Iterator[str]:
    """Describe each part of the graph that fails in some versions of Unity's package, and works in others."""
    if any(node.op_type == "Split" for node in graph.node):
        yield f"Packages 2.x (Barracuda) {CANNOT_IMPORT} its Split; 3.0 and later can. Slice imports in all. {_AGAIN}"
    for first, second in _merged_outputs(graph):
        yield (
            f"Package 3.0.0 (Sentis 2.1) {CANNOT_IMPORT} it, because equal nodes write '{first}' and '{second}'; 2.x "
            f"and 4.x can. With one an Identity of the other it imports in all. {_AGAIN}"
        )
    if not _is_stock(graph):
        yield from (f"{fault} Another form works in all packages. {_AGAIN}" for fault in _faults_in_play(graph))


def package_notes(graph: onnx.GraphProto) -> Iterator[str]:
    """Describe the differences between packages that Unity's own models have too, and that do not fail the check."""
    if _is_stock(graph):
        yield from _faults_in_play(graph)
    if graph_patterns.whole_normal_draws(graph):
        yield "In package 2.3 (Barracuda 3.0.0), the first agent's first sampled action is biased."
