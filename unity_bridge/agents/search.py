"""A search for a rare reward, which ends by itself once the scene has paid often enough to be learned from.

While it lasts, actions are held over several decisions, and observations that are new earn a bonus (RND).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import Agent
from unity_bridge.agents.rewards.rnd import RND, RNDSettings
from unity_bridge.common.settings import setting
from unity_bridge.experience.steps import CONTINUES, TERMINATED
from unity_bridge.experience.transitions import Transitions
from unity_bridge.networks.holding import Holding
from unity_bridge.networks.settings import NetworkSettings

PENALTY_WORTH = 0.25  # A penalty counts as this much of a find, since avoiding those may be the whole task.
LAST_PROGRESS = 0.75  # Whatever has been found, the rest of the run is left to the policy that is exported.
RECENT = 256  # The usual reward is the median of at least this many.
HORIZON = 100  # A reward that comes at every decision adds up to about this many times its size.
UNKNOWN_SIZE = 1000  # A reward that has not been found is taken to be worth the time penalty of this many decisions.
# An observation counts as at most this many times as new as the mean of its batch. Otherwise staring at a rare sight,
# such as the goal, would pay more than reaching it.
MOST_NOVEL = 3.0


@dataclass(frozen=True)
class SearchSettings:
    """These keys turn the search on, and say how long it lasts."""

    search_for_reward: bool = setting(False, "Hold actions and seek out what is new, until rewards come regularly.")
    search_finds: int = setting(100, "The search fades out over this many rewards.", at_least=1)


class Search(nn.Module):
    """Counts what the scene has paid, and sets the `strength` of the agent's exploration by that, from 1 down to 0.

    It gives no bonus where the config has a learned reward of its own.
    """

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        blueprint, network = agent.blueprint, agent.blueprint.network
        agent.actor.holding = Holding(blueprint.spec.actions).to(agent.device)
        self._chance, self._enough = agent.actor.holding.chance, agent.settings.search_finds
        small = NetworkSettings(hidden_units=64, num_layers=1, vis_encode_type=network.vis_encode_type)
        settings = RNDSettings(learning_rate=3e-4, network_settings=small)
        self.novelty = RND(agent, settings) if len(blueprint.signals) == 1 else None
        self.strength, self._finds, self._sizes, self._usual = 1.0, 0.0, 0.0, 0.0
        self._recent = np.zeros(0, np.float32)

    @property
    def gives_bonus(self) -> bool:
        """Whether new observations still earn anything."""
        return self.novelty is not None and self.strength > 0

    @property
    def reward_size(self) -> float:
        """The mean size of the finds. Until there is one, this is a guess from the time penalty."""
        if not self._finds:
            return UNKNOWN_SIZE * abs(self._usual) or 1.0
        return max(self._sizes / self._finds, HORIZON * abs(self._usual)) or 1.0

    def notice(self, data: Transitions) -> None:
        """Count the rewards that say more than a constant time penalty does."""
        if not self.strength:
            return
        reward = data.scene_reward
        self._recent = np.append(self._recent[-RECENT:], reward)
        self._usual = usual = float(np.median(self._recent))
        # An episode's first and last decisions may last fewer physics steps, and so pay less of a time penalty.
        is_whole, margin = (data.step > 0) & (data.ending == CONTINUES), 0.01 * abs(usual)
        ends_penalties = (data.ending == TERMINATED) & (usual < 0) & (reward >= usual - margin)
        is_find = (reward > 0) | ends_penalties | (is_whole & (reward > usual + margin))
        worth = np.where(is_find, 1, PENALTY_WORTH * (reward < min(usual, 0) - margin))
        self._finds += float(worth.sum())
        self._sizes += float(worth @ np.abs(reward))
        self._limit(1 - self._finds / self._enough)

    def follow(self, progress: float) -> None:
        """Fade out over the quarter of the run before `LAST_PROGRESS`, at the latest."""
        self._limit(4 * (LAST_PROGRESS - progress))

    def end(self) -> None:
        """Stop searching, as for a policy that has been trained already."""
        self._limit(0)

    def _limit(self, strength: float) -> None:
        if self.strength > max(strength, 0):
            self.strength = max(strength, 0.0)
            self._chance.fill_(self.strength)

    def bonus(self, sensors: Sequence[Tensor], batch_size: int) -> Tensor:
        """Return how new each of these normalised observations is, and make them less so.

        The bonus has a mean of 0, so that it neither rewards nor punishes the end of an episode.
        """
        assert self.novelty is not None
        rows = len(sensors[0])
        parts = torch.arange(rows, device=sensors[0].device).split(batch_size)
        with torch.no_grad():
            errors = torch.cat([self.novelty.errors(tuple(x[part] for x in sensors)) for part in parts])
        for _ in range(math.ceil(rows / batch_size)):
            chosen = torch.randint(rows, (batch_size,), device=errors.device)
            self.novelty.fit(tuple(x[chosen] for x in sensors))
        relative = (errors / (errors.mean() + 1e-20)).clamp(max=MOST_NOVEL)
        return self.strength * (relative - relative.mean())

    def get_extra_state(self) -> Tensor:
        """Return the strength and the counts, for a checkpoint."""
        return torch.tensor([self.strength, self._finds, self._sizes], dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore the strength and the counts from a checkpoint."""
        self.strength, self._finds, self._sizes = state.tolist()
        self._chance.fill_(self.strength)
