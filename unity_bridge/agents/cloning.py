"""Behavioural cloning gives any agent's actor extra gradient steps toward an expert's actions.

Departure from ML-Agents: actions are compared in Unity's range. Its `ppo` compares them before dividing by 3, and so
clones a third of each.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from unity_bridge.agents.base import Agent, Update
from unity_bridge.agents.rollout import gather
from unity_bridge.common.settings import setting
from unity_bridge.experience import returns, tables
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.networks.body import Observed

DEFAULT_BATCH, DEFAULT_EPOCHS = 256, 3


@dataclass(frozen=True)
class CloningSettings:
    """These are the keys under a behaviour's `behavioral_cloning`."""

    demo_path: str = setting(help="A `.demo` file, or a folder of them.")
    steps: int = setting(0, "Decisions over which its learning rate falls to 0; with 0 it stays.", at_least=0)
    strength: float = setting(1.0, "Its learning rate, as a multiple of the trainer's.", at_least=0)
    samples_per_update: int = setting(0, "The most demonstrated decisions per epoch; 0 is all.", at_least=0)
    num_epoch: int | None = setting(None, "Passes per round. Unset, the trainer's, or 3.", at_least=1, at_most=1000)
    batch_size: int | None = setting(None, "Decisions per gradient step. Unset, the trainer's, or 256.", at_least=1)


class Cloning(nn.Module):
    """Cloning trains an agent's actor to repeat the actions in demonstrations."""

    def __init__(self, agent: Agent, settings: CloningSettings, expert: Transitions) -> None:
        super().__init__()
        self._settings, self._expert = settings, expert
        self._batch_size = settings.batch_size or getattr(agent.settings, "batch_size", DEFAULT_BATCH)
        self._epochs = settings.num_epoch or getattr(agent.settings, "num_epoch", DEFAULT_EPOCHS)
        memory = agent.blueprint.network.memory
        self._pieces = returns.runs_of(expert.followed(), memory.sequence_length) if memory else None
        # Cloning has its own Adam moments for the actor's weights, because the two losses differ in scale and
        # alternate.
        first = next(agent.actor.parameters())
        (actors,) = (optimizer for optimizer in agent.optimizers() if first in optimizer.gradients())
        self.optimizer = agent.blueprint.make_optimizer(actors.gradients(), agent.settings.max_grad_norm)

    def _epoch(self, random: np.random.Generator) -> list[np.ndarray]:
        units, size = len(self._pieces[0] if self._pieces else self._expert.obs_index), self._expert.size
        batches = np.array_split(random.permutation(units), min(max(size // self._batch_size, 1), units))
        return batches[: max((self._settings.samples_per_update or size) // self._batch_size, 1)]

    def round(self, agent: Agent, progress: float, random: np.random.Generator) -> Iterator[Update]:
        """Make `num_epoch` passes over the demonstrations, and yield each gradient step's result."""
        settings, step = self._settings, progress * agent.blueprint.max_steps
        rate = agent.settings.learning_rate * settings.strength * (1 - step / settings.steps if settings.steps else 1)
        if rate > 0:
            for chosen in itertools.chain.from_iterable(self._epoch(random) for _ in range(self._epochs)):
                yield self._update(agent, chosen, rate)

    def _update(self, agent: Agent, chosen: np.ndarray, rate: float) -> Update:
        expert, actor = self._expert, agent.actor
        rows, first_rows, sequences = gather(chosen, self._pieces, agent.device)
        observations = tables.take(expert.observations, expert.obs_index[rows])
        sensors, mask, *_ = actor.observe(observations, agent.device)
        blank = torch.zeros(len(first_rows), actor.network.memory_size, device=agent.device)
        shown = tables.map_arrays(agent.tensor, tables.take(expert.action, rows))
        loss = actor.head.imitation_loss(actor(Observed(sensors, mask, blank, sequences)), shown)
        self.optimizer.step(loss, rate)
        return Update(lambda: {schema.LOSS_CLONING: loss})
