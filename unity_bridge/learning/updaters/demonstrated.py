"""This updater fills half of each replay batch with demonstrations (Ball et al. 2023)."""

import numpy as np

from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.experience.replay import ReplayBuffer, ReplaySample, join_samples
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.updaters.replay import ReplayUpdater
from unity_bridge.learning.updaters.update_ratio import UpdateRatio

LARGEST_ACTION = 1 - 1e-6  # Replay holds actions before their tanh, which would be infinite for an action of 1.


class DemonstratedReplayUpdater(ReplayUpdater):
    """This updater keeps demonstrations in a second buffer, which is never overwritten and never saved."""

    def __init__(
        self, agent: OffPolicyAgent, expert: Transitions, random: np.random.Generator, ratio: UpdateRatio
    ) -> None:
        super().__init__(agent, random, ratio)
        self._batches_per_draw = 1
        self._unnoticed: Transitions | None = expert
        spec, memory_size = self._stored()
        count = len(expert.observations.mask)
        unsquashed = np.arctanh(expert.action.continuous.clip(-LARGEST_ACTION, LARGEST_ACTION))
        self._demonstrations = ReplayBuffer(spec, count, memory_size)
        self._demonstrations.add(
            expert._replace(
                observations=expert.observations._replace(memory=np.zeros((count, memory_size), np.float32)),
                action=expert.action._replace(continuous=unsquashed),
            )
        )

    def _store(self, data: Transitions) -> None:
        if self._unnoticed is not None:  # This waits for the first data, as a checkpoint loads after `__init__`.
            self._agent.notice_demonstrations(self._unnoticed)
            self._unnoticed = None
        super()._store(data)

    def _sample(self, replay: ReplayBuffer, count: int, progress: float) -> ReplaySample:
        own = super()._sample(replay, count - count // 2, progress)
        return join_samples(own, super()._sample(self._demonstrations, max(count // 2, 1), progress))
