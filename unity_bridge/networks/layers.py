"""Building blocks. Those of an actor use only operators that every Unity importer reads."""

import itertools
import math
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

# The optimiser keeps all weights in one vector of its own, so cuDNN copies the LSTM's few at each call, and says so.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


def hidden_layers(inputs: int, width: int, depth: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for index in range(depth):
        layers += [linear(width if index else inputs, width), nn.SiLU()]
    return nn.Sequential(*layers)


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """CUDA takes its own copy of ordinary memory at once, so there is no need to wait for the work queued before."""
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def parts_of(x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Consecutive columns. Split has the quicker gradient, but Barracuda cannot import it."""
    if len(sizes) == 1:
        return [x]
    if torch.jit.is_tracing():
        return [x[:, end - size : end] for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]
    return list(x.split(list(sizes), dim=1))


def one_hot(discrete: Tensor, branches: tuple[int, ...]) -> Tensor:
    """[rows, branches] indices as [rows, sum of branches] of 0 and 1."""
    choices = discrete.new_zeros(len(discrete), sum(branches), dtype=torch.float32)
    for index, own in enumerate(choices.split(list(branches), dim=1) if branches else ()):
        own.scatter_(1, discrete[:, index : index + 1], 1.0)
    return choices


def standardize(x: Tensor) -> Tensor:
    """Layer normalisation, written out because opset 9 has no operator for it."""
    centred = x - x.mean(dim=-1, keepdim=True)
    return centred / ((centred * centred).mean(dim=-1, keepdim=True) + 1e-5).sqrt()


class HyperLayer(nn.Module):
    """A layer whose weights a goal generates (Ha et al. 2017): W(g) = sum_k c_k(g) W_k.

    ML-Agents' generator has as many codes as hidden units. A few serve as well and cost a small part of it.
    """

    CODES = 4

    def __init__(self, inputs: int, goal_size: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.code = nn.Sequential(hidden_layers(goal_size, 32, 1), linear(32, self.CODES, gain=2.0))
        self.bases = linear(inputs, self.CODES * width, gain=1 / math.sqrt(self.CODES))

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        code = self.code(goal).reshape(-1, self.CODES, 1)
        return nn.functional.silu((self.bases(x).reshape(-1, self.CODES, self.width) * code).sum(dim=1))


class Memory(nn.Module):
    """An LSTM whose state is one vector, its output and then its cell, as Unity stores it."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.width = size // 2
        self.lstm = nn.LSTM(inputs, self.width, batch_first=True)
        nn.init.constant_(self.lstm.get_parameter("bias_ih_l0")[self.width : 2 * self.width], 1.0)  # begin by keeping

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """One decision. Written out, so that the export leans on no importer's handling of the LSTM operator."""
        input_weight, state_weight, input_bias, state_bias = self.lstm.parameters()
        output, cell = state[:, : self.width], state[:, self.width : 2 * self.width]
        gates = nn.functional.linear(x, input_weight, input_bias)
        gates = gates + nn.functional.linear(output, state_weight, state_bias)
        admit, keep, content, show = (gates[:, i * self.width : (i + 1) * self.width] for i in range(4))
        cell = keep.sigmoid() * cell + admit.sigmoid() * content.tanh()
        output = show.sigmoid() * cell.tanh()
        return output, torch.cat([output, cell], dim=1)

    def forward(self, sequences: Tensor, state: Tensor) -> Tensor:
        """[sequences, time, inputs] to [sequences, time, width]."""
        output, cell = state[None, :, : self.width], state[None, :, self.width : 2 * self.width]
        return self.lstm(sequences, (output.contiguous(), cell.contiguous()))[0]
