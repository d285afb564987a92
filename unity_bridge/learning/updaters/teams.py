"""These updaters serve agents that learn from whole team steps."""

from collections.abc import Iterator, Mapping

import numpy as np

from unity_bridge.agents.base import Update
from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.experience.joint import TeamAssembler, joint_spec
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.updaters.base import Record, Updater, UpdaterWrapper
from unity_bridge.learning.updaters.replay import ReplayUpdater


class JointUpdater(UpdaterWrapper):
    """This wrapper lets one policy control a fixed team: the inner updater sees each team as a single agent."""

    def __init__(self, inner: Updater, team_size: int) -> None:
        super().__init__(inner)
        self._assembler = TeamAssembler(team_size, one_policy=True)

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Join the members' rows into team steps, and pass the complete ones to the inner updater."""
        joint = self._assembler.add(data)
        return iter(()) if joint is None else self.inner.learn(joint, progress, record)


class TeamReplayUpdater(ReplayUpdater):
    """This updater replays whole team steps. Its buffer has as many slots as the largest team so far."""

    def __init__(self, agent: OffPolicyAgent, random: np.random.Generator) -> None:
        self._assembler = TeamAssembler(max(agent.blueprint.spec.group_size, 1), one_policy=False)
        super().__init__(agent, random)

    def _stored(self) -> tuple[BehaviorSpec, int]:
        (spec, memory_size), self._team_size = super()._stored(), self._assembler.team_size
        return joint_spec(spec, self._team_size, member_ids=True), memory_size * self._team_size

    def _store(self, data: Transitions) -> None:
        joint = self._assembler.add(data)
        if self._assembler.team_size > self._team_size:
            self._restore(self._replay.get_state())
        if joint is not None:
            self._add(joint)

    def _restore(self, state: Mapping[str, np.ndarray]) -> None:
        """Load `state` into a new buffer that has enough slots for both its teams and the current ones."""
        self._assembler.team_size = max(self._assembler.team_size, state["sensor_0"].shape[1])
        self._replay = self._new_replay()
        filled, widened = len(state["reward"]), dict(state)
        for name, blank in self._replay.get_state().items():
            if name not in state and name.startswith("sensor_"):
                widened[name] = np.zeros((filled, *blank.shape[1:]), blank.dtype)
            elif name in ("sensor_0", "mask", "memory", "continuous", "discrete"):
                widened[name] = np.pad(state[name], ((0, 0), (0, max(blank.shape[1] - state[name].shape[1], 0))))
        self._replay.set_state(widened)
