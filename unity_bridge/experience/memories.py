"""Each agent's recurrent state, from one decision to the next."""

import itertools

import numpy as np

from unity_bridge.experience.idle_agents import MOST_BYTES
from unity_bridge.experience.steps import CONTINUES, player_of


class Memories:
    def __init__(self, size: int) -> None:
        self._size, self._blank = size, bytes(4 * size)
        self._states: dict[int, bytes] = {}  # by agent, the longest silent first
        self._most = MOST_BYTES // (4 * size + 200)  # agents may vanish with no ending
        self._deciding: set[int] = set()  # recalled, and not ended since

    def recall(self, agents: np.ndarray, ending: np.ndarray) -> np.ndarray:
        """The state before each entry. An ending wipes it, whatever else of that agent is in the same message."""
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
        """The states after all decisions that were recalled."""
        for agent, state in zip(agents.tolist(), states, strict=True):
            if agent in self._deciding:
                self._states.pop(agent, None)
                self._states[agent] = state.tobytes()
        self._deciding.clear()
        if len(self._states) > self._most:
            self._states = dict(itertools.islice(self._states.items(), len(self._states) - self._most // 2, None))

    def forget(self, player: int) -> None:
        agents = np.fromiter(self._states, np.int64)
        for agent in agents[player_of(agents) == player].tolist():
            del self._states[agent]
