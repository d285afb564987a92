"""DQN's head, which gives a value to each choice. A continuous action becomes a branch over a grid of values."""

import torch
from torch import Tensor
from torch.nn.functional import multi_margin_loss, pad

from unity_bridge.experience.specs import ActionSpec
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.distributions import ActionDistribution, Branches, Certain
from unity_bridge.networks.heads import LAST_LAYER_GAIN, Head
from unity_bridge.networks.layers import join, linear, parts_of

MARGIN = 0.8


class Greedy(Certain):
    """Holds the best actions and the scores behind them. `scores` has the grid's branches first, then the scene's."""

    def __init__(self, actions: Actions, scores: list[Tensor], state_value: Tensor | None, mask: Tensor) -> None:
        super().__init__(actions)
        self.scores, self.state_value, self.mask = scores, state_value, mask


class QHead(Head):
    """Estimates Q as the mean of the branches' values, so each branch chooses alone (Tavakoli et al. 2018).

    With a `temperature`, training chooses by a softmax of the scores where it would take the best.
    """

    has_chance = False

    epsilon: Tensor

    def __init__(
        self, features: int, actions: ActionSpec, bins: int, dueling: bool, epsilon: float, temperature: float = 0.0
    ) -> None:
        super().__init__()
        self._actions, self._bins, self._temperature = actions, bins, temperature
        self._sizes = [bins] * actions.continuous + list(actions.branches)
        self.scores = linear(features, sum(self._sizes), LAST_LAYER_GAIN)
        self.state_value = linear(features, 1, LAST_LAYER_GAIN) if dueling else None
        self.register_buffer("epsilon", torch.tensor(epsilon))

    def _best(self, scores: Tensor, mask: Tensor) -> Actions:
        count, grid_size = self._actions.continuous, self._actions.continuous * self._bins
        continuous = scores.detach()[:, :0]
        discrete = continuous.long()
        if count:
            cells = scores[:, :grid_size].reshape(-1, count, self._bins).argmax(dim=2)
            continuous = cells.float() * (2 / (self._bins - 1)) - 1
        if self._actions.branches:
            discrete = Branches(scores[:, grid_size:] if count else scores, mask, self._actions.branches).mode()
        return Actions(continuous, discrete)

    def forward(self, features: Tensor, mask: Tensor) -> Greedy:
        """Score every choice, and return the greedy policy over the allowed ones."""
        scores = self.scores(features)
        state_value = None if self.state_value is None else self.state_value(features)
        return Greedy(self._best(scores, mask), parts_of(scores, self._sizes), state_value, mask)

    def _chosen(self, actions: Actions) -> Tensor:
        cells = ((actions.continuous + 1) * ((self._bins - 1) / 2)).round().long()
        return torch.cat([cells, actions.discrete], dim=1)

    def imitation_loss(self, policy: ActionDistribution, shown: Actions) -> Tensor:
        """Return how far the demonstrated choice is from leading the others by a margin (Hester et al. 2018).

        Unlike cross-entropy, this loss lets the scores remain Q values.
        """
        assert isinstance(policy, Greedy)
        pairs = zip(policy.scores, self._chosen(shown).unbind(dim=1), strict=True)
        return torch.stack([multi_margin_loss(scores, chosen, margin=MARGIN) for scores, chosen in pairs]).sum()

    def value(self, policy: Greedy, actions: Actions) -> Tensor:
        """Return the Q value of each row's action, as [rows]."""
        chosen = self._chosen(actions)
        return self._combined(
            policy, [scores.gather(1, chosen[:, i : i + 1]) for i, scores in enumerate(policy.scores)]
        )

    def soft_value(self, policy: Greedy) -> Tensor:
        """Return the mean Q value of each row when choosing by the softmax at `temperature`, as [rows]."""
        allowed = pad(policy.mask, (self._actions.continuous * self._bins, 0), value=1.0)
        softmax = Branches(join(policy.scores) / self._temperature, allowed, tuple(self._sizes))
        pairs = zip(softmax.logits, policy.scores, strict=True)
        return self._combined(policy, [(x.softmax(dim=1) * scores).sum(dim=1, keepdim=True) for x, scores in pairs])

    def _combined(self, policy: Greedy, by_branch: list[Tensor]) -> Tensor:
        values = join(by_branch)
        if policy.state_value is not None:  # In a dueling network, the scores are advantages (Wang et al. 2016).
            values = policy.state_value + values - join([scores.mean(dim=1, keepdim=True) for scores in policy.scores])
        return values.mean(dim=1)

    def explore(self, policy: ActionDistribution, state: Tensor) -> tuple[Actions, Tensor]:
        """Return epsilon-greedy actions: with probability epsilon, each branch takes a random allowed choice."""
        assert isinstance(policy, Greedy)
        scores, usual = join(policy.scores), policy.actions
        chance = self._best(torch.rand_like(scores), policy.mask)
        if self._temperature:  # The best score under Gumbel noise is a draw from the softmax.
            noise = -(-torch.rand_like(scores).clamp(min=1e-20).log()).log()
            usual = self._best(scores + self._temperature * noise, policy.mask)
        mixed = (
            torch.where(torch.rand_like(best, dtype=torch.float32) < self.epsilon, other, best)
            for best, other in zip(usual, chance, strict=True)
        )
        return Actions(*mixed), state
