"""Defines the Learner of a run whose gradient steps are made by A3C's workers."""

from collections.abc import Iterator

import torch

from unity_bridge.agents.auxiliaries import Auxiliaries
from unity_bridge.agents.base import Agent, Update
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.updaters.base import Record, Updater


class _NormalizerUpdater(Updater):
    """Updates only the normalisers, which the workers copy."""

    def __init__(self, agent: Agent, auxiliaries: Auxiliaries) -> None:
        self._normalizer, self._auxiliaries = agent.actor.normalizer, auxiliaries

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        self._normalizer.update(data.observations.sensors, data.obs_index)
        self._auxiliaries.notice(data)
        return iter(())


class SharedLearner(Learner):
    """Holds the weights that the workers share. It counts and reports what they do."""

    def _choose_device(self) -> torch.device:
        return torch.device("cpu")  # Processes can share only the CPU's memory.

    def _make_updater(self) -> Updater:
        return _NormalizerUpdater(self.agent, self.auxiliaries)
