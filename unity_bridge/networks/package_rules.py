"""What only some versions of Unity's package fail to import."""

from collections.abc import Hashable, Iterator

import onnx

_DRAWS = ("Random", "Multinomial")  # equal nodes, but other values
_FOLDED = ("Constant", "Identity")  # gone before equal nodes are merged


def _merged_outputs(graph: onnx.GraphProto) -> Iterator[tuple[str, str]]:
    """Pairs of outputs that equal nodes write: the same operator and attributes, on inputs that are equal too."""
    outputs = {value.name for value in graph.output}
    first_by_content: dict[Hashable, str] = {}
    same_as: dict[str, str] = {}
    written: dict[str, str] = {}
    for node in graph.node:
        inputs = tuple(same_as.get(name, name) for name in node.input)
        attributes = tuple(sorted(each.SerializeToString() for each in node.attribute))
        for place, name in enumerate(node.output):
            if node.op_type.startswith(_DRAWS):
                continue
            same = same_as[name] = first_by_content.setdefault((node.op_type, inputs, attributes, place), name)
            if name in outputs and node.op_type not in _FOLDED and written.setdefault(same, name) != name:
                yield written[same], name


def package_problems(graph: onnx.GraphProto) -> Iterator[str]:
    again = "A bridge trainer exports that form: resume the run, or initialise one from it."
    if any(node.op_type == "Split" for node in graph.node):
        yield f"Packages 2.x (Barracuda) cannot import its Split; 3.0 and later can. Slice imports in all. {again}"
    for first, second in _merged_outputs(graph):
        yield (
            f"Package 3.0.0 (Sentis 2.1) cannot import it, because equal nodes write '{first}' and '{second}'; 2.x "
            f"and 4.x can. With one an Identity of the other it imports in all. {again}"
        )
