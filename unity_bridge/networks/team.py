"""Networks that read a team as a set: any number of members, in any order (Zaheer et al. 2017, Deep Sets)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.body import ObservationEncoder
from unity_bridge.networks.layers import hidden_layers
from unity_bridge.networks.settings import NetworkSettings


def sums_by_team(values: Tensor, team: Tensor, teams: int) -> Tensor:
    """Sum the rows of `values` into one row per team. `team` gives each row's team index."""
    return values.new_zeros(teams, *values.shape[1:]).index_add_(0, team, values)


class Pool(nn.Module):
    """Summarises a team by the mean of its members' embeddings and the logarithm of its size."""

    def __init__(self, inputs: int, network: NetworkSettings) -> None:
        super().__init__()
        self.embed = hidden_layers(inputs, network.hidden_units, network.num_layers)
        self.size = network.hidden_units + 1

    @staticmethod
    def _pooled(sums: Tensor, count: Tensor) -> Tensor:
        return torch.cat([sums / count.clamp(min=1), count.log1p()], dim=1)

    def forward(self, members: Tensor, team: Tensor, teams: int) -> Tensor:
        """Return one summary per team. `team` gives each member's team index."""
        terms = self.embed(members), members.new_ones(len(members), 1)
        return self._pooled(*(sums_by_team(each, team, teams) for each in terms))

    def of_the_others(self, members: Tensor, team: Tensor, teams: int) -> Tensor:
        """Return one summary per member, of its team without that member."""
        terms = self.embed(members), members.new_ones(len(members), 1)
        return self._pooled(*(sums_by_team(each, team, teams)[team] - each for each in terms))


class TeamBody(nn.Module):
    """Encodes a whole team. It has no LSTM, and knows the past only through the memory of each member's actor."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings) -> None:
        super().__init__()
        self.senses = ObservationEncoder(spec, network)
        self.pool = Pool(self.senses.size + network.memory_size, network)
        self.layers = hidden_layers(self.pool.size, network.hidden_units, 1)
        self.size = network.hidden_units

    def forward(self, sensors: Sequence[Tensor], memory: Tensor, team: Tensor, teams: int) -> Tensor:
        """Return one row of features per team, from its members' sensors and memories."""
        members = self.senses(sensors)[0]
        if memory.shape[1]:
            members = torch.cat([members, memory.tanh()], dim=1)  # tanh bounds the LSTM's cell.
        return self.layers(self.pool(members, team, teams))
