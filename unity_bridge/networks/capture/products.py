"""Giving a capture's large matrix products to oneDNN, on CPUs where that is about twice as fast.

On x86, torch multiplies float32 matrices with Intel's MKL, which is slow on AMD's CPUs with AVX-512. torch also holds
oneDNN, which is not. It compiles a kernel for each new shape, so it pays only where shapes recur, as in a capture.
The choice goes by the CPU's flags and not by a timing, so that a seed still fixes a run.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from unity_bridge.networks.capture.operations import Operation

# Below these sizes a call to oneDNN costs more than it saves, above all once a player has emptied the CPU's cache.
MIN_MULTIPLICATIONS, MIN_SIDE = 6_000_000, 16


@functools.cache
def prefers_onednn() -> bool:
    """Return whether this is an AMD CPU with AVX-512, and oneDNN's operator, which is private, works in a trial."""
    try:
        flags = torch.cpu.get_capabilities()  # Older versions of torch lack this, and so keep to MKL.
        if not (flags.get("avx512_f") and flags.get("sse4a")):  # Only AMD's CPUs have SSE4a.
            return False
        x = torch.arange(6.0, device="cpu").view(2, 3)
        operator, arguments, _ = _as_linear(x.T, x, x[0], [])
        return torch.equal(operator(**arguments), x.T @ x + x[0])
    except Exception:
        return False


def _as_linear(left: Tensor, right: Tensor, bias: Tensor | None, results: list[Tensor | None]) -> Operation:
    arguments: dict[str, Any] = {"X": left, "W": right.T, "B": bias, "attr": "none", "scalars": [], "algorithm": ""}
    return Operation(torch.ops.mkldnn._linear_pointwise.default, arguments, results)


def with_faster_product(operation: Operation) -> Operation:
    """Return oneDNN's form of the operation if it is a matrix product that gains by that, or else the operation."""
    operator, arguments, results = operation
    if operator is torch.ops.aten.mm.default:
        left, right, bias = arguments["self"], arguments["mat2"], None
    elif operator is torch.ops.aten.addmm.default and arguments.keys() == {"self", "mat1", "mat2"}:
        left, right, bias = arguments["mat1"], arguments["mat2"], arguments["self"]
    else:
        return operation
    (rows, inner), columns = left.shape, right.shape[1]
    gains = rows * inner * columns >= MIN_MULTIPLICATIONS and min(rows, inner, columns) >= MIN_SIDE
    # oneDNN falls back on a very slow kernel for a matrix with gaps, and it takes only one row as a bias.
    is_dense = right.is_contiguous() or right.T.is_contiguous()
    fits = (
        is_dense and left.dtype == torch.float32 and (bias is None or (bias.shape, bias.stride()) == ((columns,), (1,)))
    )
    return _as_linear(left, right, bias, results) if gains and fits and prefers_onednn() else operation
