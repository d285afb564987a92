"""This updater serves a DQN that plays both sides of a turn-based game."""

from unity_bridge.agents.dqn import DQN
from unity_bridge.agents.off_policy import ReplayBatch
from unity_bridge.experience.replay import ReplaySample
from unity_bridge.experience.turns import TurnReplay
from unity_bridge.learning.updaters.base import Record
from unity_bridge.learning.updaters.replay import ReplayUpdater


class TurnReplayUpdater(ReplayUpdater):
    """This updater tells the agent, with each replayed move, how well the rival answered it."""

    buffer_type = TurnReplay
    _agent: DQN
    _replay: TurnReplay

    def _batch(self, sample: ReplaySample, progress: float, record: Record) -> ReplayBatch:
        replies = self._agent.judged(self._replay.replies(sample.slots), len(sample.slots))
        return super()._batch(sample, progress, record)._replace(replies=replies)
