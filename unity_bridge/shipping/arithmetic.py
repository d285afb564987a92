"""The arithmetic that one decision of a model costs."""

import math

import onnx

from unity_bridge.export.onnx_model import OnnxModel


def multiply_adds(model: bytes) -> int:
    """Return the multiplications in a model's matrix products and convolutions, for one decision of one agent.

    The model is run to learn its tensors' shapes, because ONNX cannot infer those in ML-Agents' graphs.
    """
    proto = onnx.load_from_string(model)
    nodes = [node for node in proto.graph.node if node.op_type in ("Gemm", "MatMul", "Conv", "LSTM")]
    names = {name for node in nodes for name in (*node.input[:3], *node.output[:1]) if name}
    names -= {each.name for each in proto.graph.output}
    proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(names))
    values, total = OnnxModel(proto.SerializeToString()).on_zeros, 0
    for node in nodes:
        if node.op_type == "LSTM":
            total += values[node.input[1]].size + values[node.input[2]].size
            continue
        first, second, result = (values[name] for name in (*node.input[:2], node.output[0]))
        if node.op_type == "Conv":
            total += result.size * math.prod(second.shape[1:])
        else:
            total += result.size * (first.shape[-1] if node.op_type == "MatMul" else first.size // len(result))
    return total
