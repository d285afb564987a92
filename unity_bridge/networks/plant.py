"""The smooth networks of the adaptive critic designs, whose derivatives matter as much as their outputs."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from unity_bridge.networks.layers import hidden_layers, linear
from unity_bridge.networks.settings import NetworkSettings


def _smooth(inputs: int, outputs: int, network: NetworkSettings) -> nn.Sequential:
    width = network.hidden_units
    return nn.Sequential(hidden_layers(inputs, width, network.num_layers), linear(width, outputs, gain=0.1))


class Outcome(NamedTuple):
    """Holds a plant model's prediction of one step."""

    change: Tensor  # This is the next state minus the current one, as [rows, state].
    cost: Tensor
    ending_logit: Tensor


class PlantModel(nn.Module):
    """Predicts an action's effect: the change of state, the cost, and the chance that the episode terminates."""

    def __init__(self, state: int, actions: int, network: NetworkSettings) -> None:
        super().__init__()
        self.layers = _smooth(state + actions, state + 2, network)

    def cost_parameters(self) -> list[Tensor]:
        """Return views of the last layer's weights and bias that produce the cost."""
        return [parameter.detach()[:1] for parameter in self.layers[1].parameters()]

    def forward(self, x: Tensor, u: Tensor) -> Outcome:
        """Predict the outcome of taking the actions `u` in the states `x`."""
        out = self.layers(torch.cat([x, u], dim=1))
        return Outcome(out[:, 2:], out[:, 0], out[:, 1] - 4)  # Endings are rare, so it starts by expecting few.


class CostCritic(nn.Module):
    """Estimates the cost-to-go J and its gradient with respect to the inputs.

    With `has_value`, the gradient is derived from the J that it outputs, so the two always agree. Without it, the
    network outputs the gradient alone, and J is 0. A `bounded` critic has layer normalisation, which keeps it from
    promising too much for states that it has not seen.
    """

    def __init__(self, inputs: int, network: NetworkSettings, has_value: bool, bounded: bool) -> None:
        super().__init__()
        self.has_value = has_value
        self.layers = _smooth(inputs, 1 if has_value else inputs, network)
        hidden = self.layers[0]
        assert isinstance(hidden, nn.Sequential)
        for index in range(1, len(hidden), 2) if bounded else ():
            # With biases of 0, layer normalisation would make the network steep around an input of 0.
            nn.init.uniform_(hidden[index - 1].get_parameter("bias"), -0.3, 0.3)
            hidden[index] = nn.Sequential(nn.LayerNorm(network.hidden_units, elementwise_affine=False), nn.SiLU())

    def value(self, z: Tensor) -> Tensor:
        """Return J for each row. This needs a critic with `has_value`."""
        return self.layers(z)[:, 0]

    def forward(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """Return J and its gradient. If autograd is enabled, a loss on either trains the network."""
        if not self.has_value:
            return z.new_zeros(len(z)), self.layers(z)
        trainable = torch.is_grad_enabled()
        with torch.enable_grad():
            z = z.detach().requires_grad_()
            value = self.value(z)
            (slope,) = torch.autograd.grad(value.sum(), z, create_graph=trainable)
        return value if trainable else value.detach(), slope
