"""Layers and small tensor functions. Those that an actor uses need only operators that every Unity importer reads."""

import itertools
import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

# The optimiser keeps all weights in one vector of its own, so cuDNN copies the LSTM's few at each call, and says so.
warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")

LONGEST_SPAN = 200  # With long spans, the slowest cell of a new LSTM remembers for about this many decisions.


def linear(inputs: int, outputs: int, gain: float = 1.0) -> nn.Linear:
    """Return a linear layer with zero biases, and normal weights whose deviation is gain / sqrt(inputs)."""
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=gain / math.sqrt(inputs))
    nn.init.zeros_(layer.bias)
    return layer


class NormalizedSiLU(nn.Module):
    """Applies layer normalisation without weights of its own, and then SiLU."""

    def forward(self, x: Tensor) -> Tensor:
        """Return the activations."""
        normalized = standardize(x) if torch.jit.is_tracing() else nn.functional.layer_norm(x, x.shape[-1:])
        return nn.functional.silu(normalized)


def hidden_layers(inputs: int, width: int, depth: int, layer_norm: bool = False) -> nn.Sequential:
    """Return `depth` linear layers of `width` units, each followed by SiLU."""
    layers: list[nn.Module] = []
    for index in range(depth):
        layers += [linear(width if index else inputs, width), NormalizedSiLU() if layer_norm else nn.SiLU()]
    return nn.Sequential(*layers)


def on_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Return the array as a tensor on the device. On the CPU the two share their memory.

    CUDA takes its own copy of ordinary memory at once, so there is no need to wait for the work queued before.
    """
    return torch.from_numpy(array).to(device, non_blocking=device.type == "cuda")


def join(parts: list[Tensor]) -> Tensor:
    """Concatenate tensors along axis 1. A single tensor is returned without a copy."""
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def parts_of(x: Tensor, sizes: Sequence[int]) -> list[Tensor]:
    """Split the columns into parts of these sizes. An export uses slices, because Barracuda cannot import Split."""
    if len(sizes) == 1:
        return [x]
    if torch.jit.is_tracing():
        return [x[:, end - size : end] for size, end in zip(sizes, itertools.accumulate(sizes), strict=True)]
    return list(x.split(list(sizes), dim=1))


def one_hot(discrete: Tensor, branches: tuple[int, ...]) -> Tensor:
    """Turn indices of shape [rows, branches] into one-hot vectors of shape [rows, sum of the branches' sizes]."""
    choices = discrete.new_zeros(len(discrete), sum(branches), dtype=torch.float32)
    for index, own in enumerate(choices.split(list(branches), dim=1) if branches else ()):
        own.scatter_(1, discrete[:, index : index + 1], 1.0)
    return choices


def standardize(x: Tensor) -> Tensor:
    """Apply layer normalisation, which is written out because opset 9 has no operator for it."""
    centred = x - x.mean(dim=-1, keepdim=True)
    return centred / ((centred * centred).mean(dim=-1, keepdim=True) + 1e-5).sqrt()


class HyperLayer(nn.Module):
    """Applies a layer whose weights are generated from a goal (Ha et al. 2017): W(g) = sum_k c_k(g) W_k.

    ML-Agents' generator has as many codes c_k as hidden units. A few serve as well, at a small part of the cost.
    """

    CODES = 4

    def __init__(self, inputs: int, goal_size: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.code = nn.Sequential(hidden_layers(goal_size, 32, 1), linear(32, self.CODES, gain=2.0))
        self.bases = linear(inputs, self.CODES * width, gain=1 / math.sqrt(self.CODES))

    def forward(self, x: Tensor, goal: Tensor) -> Tensor:
        """Return the layer's activations for `x`, with each row's weights generated from its goal."""
        code = self.code(goal).reshape(-1, self.CODES, 1)
        return nn.functional.silu((self.bases(x).reshape(-1, self.CODES, self.width) * code).sum(dim=1))


class Sequences(NamedTuple):
    """Arranges a batch's rows in time for an LSTM, and picks the places whose features are output."""

    layout: Tensor  # This holds the row at each [sequence, time], and an arbitrary row after a sequence's end.
    pick: Tensor  # These are the places in the flattened layout whose features are output.

    def picked_rows(self) -> Tensor:
        """Return the row at each of the picked places."""
        return self.layout.flatten()[self.pick]


class Memory(nn.Module):
    """Wraps an LSTM so that its state is one vector, as Unity stores it: the output and then the cell."""

    def __init__(self, inputs: int, size: int, has_long_spans: bool = False) -> None:
        super().__init__()
        self.width = size // 2
        self.lstm = nn.LSTM(inputs, self.width, batch_first=True)
        in_bias, forget_bias = self.lstm.get_parameter("bias_ih_l0").detach().view(4, -1)[:2]
        if has_long_spans:
            # Each cell starts as a running mean over its own span of time (Tallec and Ollivier 2018), so that a cue
            # lasts until a reward can teach a gate to keep it. Such cells are too slow to carry the present as well.
            forget_bias.copy_(torch.rand(self.width) * math.log(LONGEST_SPAN))
            in_bias.copy_(-forget_bias)
        else:
            forget_bias.fill_(1.0)  # Such a gate starts out keeping most of the cell's content.

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Return the output for one decision, and the state after it.

        The gates are written out, so that the export does not depend on any importer's LSTM operator.
        """
        input_weight, state_weight, input_bias, state_bias = self.lstm.parameters()
        output, cell = state[:, : self.width], state[:, self.width : 2 * self.width]
        gates = nn.functional.linear(x, input_weight, input_bias)
        gates = gates + nn.functional.linear(output, state_weight, state_bias)
        in_gate, forget_gate, content, out_gate = (gates[:, i * self.width : (i + 1) * self.width] for i in range(4))
        cell = forget_gate.sigmoid() * cell + in_gate.sigmoid() * content.tanh()
        output = out_gate.sigmoid() * cell.tanh()
        return output, torch.cat([output, cell], dim=1)

    def _halves(self, state: Tensor) -> tuple[Tensor, Tensor]:
        return state[None, :, : self.width].contiguous(), state[None, :, self.width : 2 * self.width].contiguous()

    def forward(self, rows: Tensor, sequences: Sequences, state: Tensor) -> Tensor:
        """Run the LSTM from `state` along the sequences of these rows, and return its output at the picked places."""
        layout, pick = sequences
        # The gradient of `index_select` takes a fraction of the time that the gradient of indexing does.
        inputs = rows.index_select(0, layout.flatten()).unflatten(0, layout.shape)
        return self.lstm(inputs, self._halves(state))[0].flatten(0, 1).index_select(0, pick)

    def follow(self, rows: Tensor, lengths: np.ndarray, state: Tensor) -> tuple[Tensor, Tensor]:
        """Run the LSTM from `state` along consecutive sequences of these lengths.

        Return the output for each row, and the state after each sequence, which padding would overwrite.
        """
        numbers = torch.arange(len(rows), device=rows.device).split(lengths.tolist())
        order = nn.utils.rnn.pack_sequence(list(numbers), enforce_sorted=False)
        outputs, last = self.lstm(order._replace(data=rows[order.data]), self._halves(state))
        return outputs.data[order.data.argsort()], torch.cat(last, dim=2)[0]
