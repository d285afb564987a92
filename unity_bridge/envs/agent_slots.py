"""A behaviour's agents in fixed slots, each with what has happened to it since its last action."""

import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.reports import Team
from unity_bridge.experience.steps import CONTINUES, player_of
from unity_bridge.experience.tables import as_floats

IDLE = -1  # This stands in place of a slot for an agent that is sent idle actions.


class AgentSlots:
    """Keeps each agent of one behaviour at a fixed index, as Gymnasium and PettingZoo need.

    The agents that ask for a decision in `first` get the slots. Unless `restarts_agents` is set, an agent whose episode
    ends is inactive until the next reset.
    """

    def __init__(self, first: list[Team], restarts_agents: bool) -> None:
        self.spec, self._restarts_agents = first[0].spec, restarts_agents
        deciding = [(team.wire_name, team.steps.agent[team.steps.ending == CONTINUES]) for team in first]
        self._ids = np.concatenate([ids for _, ids in deciding])
        self._wire_names = np.array([name for name, ids in deciding for _ in ids])
        self._slots = {agent: slot for slot, agent in enumerate(self._ids.tolist())}
        self.size, self.players = len(self._ids), player_of(self._ids)
        self.sensors = [np.zeros((self.size, *sensor.shape), np.float32) for sensor in self.spec.sensors]
        # These hold the last observations of the episodes that have just ended.
        self.last_sensors = [each.copy() for each in self.sensors]
        self.mask = np.ones((self.size, self.spec.actions.mask_size), bool)
        self.reward, self.ending = np.zeros(self.size), np.zeros(self.size, np.int8)
        self.is_active, self.is_deciding = np.ones(self.size, bool), np.zeros(self.size, bool)
        self._is_resetting = True

    def begin_step(self, is_reset: bool = False) -> None:
        """Clear the last step's rewards and endings. A reset also makes every slot active again."""
        self.reward[:], self.ending[:], self.is_deciding[:], self._is_resetting = 0, CONTINUES, False, is_reset
        self.is_active |= is_reset

    def record(self, team: Team) -> np.ndarray:
        """Store a team's entries in their slots. Return the slot of each entry that asks for a decision, or IDLE."""
        if team.spec != self.spec:
            self.spec.require_layout_of(team.spec, "another team or player")
        steps, deciding, sensors = team.steps, [], list(map(as_floats, team.steps.observations.sensors))
        rewards, asking = (steps.reward + steps.group_reward).tolist(), steps.agent[steps.ending == CONTINUES]
        for row, (agent, ending) in enumerate(zip(steps.agent.tolist(), steps.ending.tolist(), strict=True)):
            slot = self._slots.get(agent, IDLE) if ending else self._slot_for(agent, team.wire_name, asking)
            if slot != IDLE and self.is_active[slot] and not (self._is_resetting or self.ending[slot]):
                self.reward[slot] += rewards[row]
                if ending:
                    self.ending[slot], self.is_active[slot] = ending, self._restarts_agents
                    for own, values in zip(self.last_sensors, sensors, strict=True):
                        own[slot] = values[row]
            if not ending:
                deciding.append(slot if self.is_active[slot] else IDLE)
        slots = np.array(deciding, np.int64)
        rows, used = np.flatnonzero(steps.ending == CONTINUES)[slots != IDLE], slots[slots != IDLE]
        for own, values in zip((*self.sensors, self.mask), (*sensors, steps.observations.mask), strict=True):
            own[used] = values[rows]
        self.is_deciding[used] = True
        return slots

    def _slot_for(self, agent: int, wire_name: str, deciding: np.ndarray) -> int:
        """Return the agent's slot. A new agent takes the slot of one whose episode has ended."""
        if agent not in self._slots:
            has_ended = (self.ending != CONTINUES) | ~self.is_active | self._is_resetting
            is_like = (self.players == agent >> 32) & (self._wire_names == wire_name)
            if not len(free := np.flatnonzero(has_ended & is_like & ~np.isin(self._ids, deciding))):
                raise SceneError(
                    f"Behaviour '{self.spec.name}' began with {self.size} agents, and now another asks for a decision. "
                    "These interfaces have a fixed number, who decide together. unity_bridge.train has no such limit."
                )
            del self._slots[int(self._ids[free[0]])]
            self._slots[agent], self._ids[free[0]] = int(free[0]), agent
        return self._slots[agent]
