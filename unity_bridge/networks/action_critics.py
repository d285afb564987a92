"""Critics that estimate Q(s, a) for the off-policy trainers, and the target networks that slowly follow them."""

import copy
import math
from typing import Generic, TypeVar

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.body import ObservationEncoder, Observed
from unity_bridge.networks.layers import Memory, NormalizedSiLU, hidden_layers
from unity_bridge.networks.settings import NetworkSettings

COSINES = 32
Network = TypeVar("Network", bound=nn.Module)


class _Stacked(nn.Module):
    """Applies one linear layer per critic in one call: [copies, rows, inputs] to [copies, rows, outputs]."""

    def __init__(self, copies: int, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(copies, inputs, outputs) * (gain / math.sqrt(inputs)))
        self.bias = nn.Parameter(torch.empty(copies, 1, outputs).uniform_(-0.3 * gain, 0.3 * gain))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x, self.weight)


class CriticBase(nn.Module):
    """Holds the sensor encoders and the LSTM that several critics share, which give `size` features."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings) -> None:
        super().__init__()
        self.senses = ObservationEncoder(spec, network)
        self.before_memory = hidden_layers(self.senses.size, network.hidden_units, 1) if network.memory else None
        self.memory = Memory(network.hidden_units, network.memory_size) if network.memory else None
        self.size = self.memory.width if self.memory else self.senses.size

    def features(self, observed: Observed) -> Tensor:
        """Return the encoded observations as [rows, size], passed through the LSTM if there is one."""
        x = self.senses(observed.sensors)[0]
        if self.memory is None or self.before_memory is None or observed.sequences is None:
            return x
        # Only the actor's memory is stored, so the critic's starts blank and relies on the burn-in.
        blank = x.new_zeros(len(observed.sequences.layout), 2 * self.memory.width)
        return self.memory(self.before_memory(x), observed.sequences, blank)


class ActionCritic(CriticBase):
    """Estimates Q(s, a) with `copies` critics that share their sensor encoders and memory.

    Continuous actions are inputs. Discrete branches are outputs, which add up: Q = Q0 + sum over branches of A(choice).
    So `choices` may be one-hot, or a policy's probabilities, which gives the exact expectation in one pass.

    With `quantiles` it is an implicit quantile network (Dabney et al. 2018). `context` is the number of extra features
    that the caller appends to the encoded observations.
    """

    def __init__(
        self, spec: BehaviorSpec, network: NetworkSettings, copies: int, quantiles: bool = False, context: int = 0
    ) -> None:
        super().__init__(spec, network)
        width, self._copies = network.hidden_units, copies
        self.first = _Stacked(copies, self.size + context + spec.actions.continuous, width)
        # Layer normalisation bounds a critic's guesses about actions that it has not seen (Ball et al. 2023).
        self.activate = NormalizedSiLU()
        self.fraction = _Stacked(copies, COSINES, width) if quantiles else None
        self.layers = nn.ModuleList(
            _Stacked(copies, width, width) for _ in range(max(network.num_layers - 1, quantiles))
        )
        self.last = _Stacked(copies, width, 1 + spec.actions.mask_size, gain=0.01)

    def forward(self, features: Tensor, continuous: Tensor, choices: Tensor, fractions: Tensor | None = None) -> Tensor:
        """Return Q as [copies, rows, quantiles]. Without quantile `fractions`, the last axis has size 1."""
        copies, rows = self._copies, len(features)
        x = self.activate(self.first(torch.cat([features, continuous], dim=1).expand(copies, -1, -1)))
        if self.fraction is not None and fractions is not None:
            waves = torch.cos(fractions[:, None] * (math.pi * torch.arange(COSINES, device=fractions.device)))
            x = (x[:, :, None] * (1 + self.fraction(waves.expand(copies, -1, -1)))[:, None]).flatten(1, 2)
        for layer in self.layers:
            x = self.activate(layer(x))
        out = self.last(x).view(copies, rows, -1, 1 + choices.shape[1])
        return out[..., 0] + (out[..., 1:] * choices[:, None]).sum(dim=3) if choices.shape[1] else out[..., 0]


def _has_foreach_lerp() -> bool:
    """Try torch's private function that interpolates many tensors in one call."""
    try:
        torch._foreach_lerp_([torch.zeros(1, device="cpu")], [torch.ones(1, device="cpu")], 0.5)
    except Exception:
        return False
    return True


class Target(nn.Module, Generic[Network]):
    """Holds a target network: a copy of `source` that is not trained, and moves only when `follow` is called."""

    def __init__(self, source: Network, with_buffers: bool = False) -> None:
        super().__init__()
        self.network = copy.deepcopy(source).requires_grad_(False)
        self._own, self._sources = (
            [*each.parameters(), *(each.buffers() if with_buffers else ())] for each in (self.network, source)
        )
        self._pair = (source, self.network)
        self._in_one_call = _has_foreach_lerp()

    def with_source(self, layer: str) -> list[Tensor]:
        """Return the parameters of the named layer in both the source network and the target network."""
        return [parameter for network in self._pair for parameter in network.get_submodule(layer).parameters()]

    @torch.no_grad()
    def follow(self, tau: float) -> None:
        """Move the target's weights the fraction `tau` of the way to the source's. A `tau` of 1 copies them."""
        if self._in_one_call:
            torch._foreach_lerp_(self._own, self._sources, tau)
        else:
            for own, source in zip(self._own, self._sources, strict=True):
                own.lerp_(source, tau)
