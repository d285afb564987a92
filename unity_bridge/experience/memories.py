"""This module keeps each agent's recurrent state from one decision to the next."""

import itertools

import numpy as np

from unity_bridge.experience.idle_agents import MOST_BYTES
from unity_bridge.experience.steps import CONTINUES, player_of


class Memories:
    """This store holds the recurrent state of each agent by its id. An unknown agent's state is zeros."""

    def __init__(self, size: int) -> None:
        self._size, self._blank = size, bytes(4 * size)
        self._states: dict[int, bytes] = {}  # The agent that has been idle longest comes first.
        self._most = MOST_BYTES // (4 * size + 200)  # A limit is needed, as agents may vanish with no ending.
        self._deciding: set[int] = set()  # These agents were recalled, and have not ended since.

    def recall(self, agents: np.ndarray, ending: np.ndarray) -> np.ndarray:
        """Return the state before each entry.

        An ending erases the agent's state, even if the same message holds other entries of that agent.
        """
        found = []
        for agent, end in zip(agents.tolist(), ending.tolist(), strict=True):
            found.append(self._states.get(agent, self._blank))
            if end == CONTINUES:
                self._deciding.add(agent)
            else:
                self._states.pop(agent, None)
                self._deciding.discard(agent)
        return np.frombuffer(bytearray().join(found), np.float32).reshape(len(agents), self._size)

    def store(self, agents: np.ndarray, states: np.ndarray) -> None:
        """Save the new states of the recalled agents, except those whose episode has since ended."""
        for agent, state in zip(agents.tolist(), states, strict=True):
            if agent in self._deciding:
                self._states.pop(agent, None)
                self._states[agent] = state.tobytes()
        self._deciding.clear()
        if len(self._states) > self._most:
            self._states = dict(itertools.islice(self._states.items(), len(self._states) - self._most // 2, None))

    def forget(self, player: int) -> None:
        """Erase the states of all agents of one player."""
        agents = np.fromiter(self._states, np.int64)
        for agent in agents[player_of(agents) == player].tolist():
            del self._states[agent]
