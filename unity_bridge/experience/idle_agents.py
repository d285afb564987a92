"""The open decisions of idle agents are set aside here, so that the assembler does not copy them at every take."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Generic

import numpy as np

from unity_bridge.experience import tables
from unity_bridge.experience.steps import player_of
from unity_bridge.experience.tables import Table

MOST_BYTES = 256 * 2**20
_INDEX_BYTES = 200  # Python needs about this much to index each agent.


@dataclass(eq=False)
class _Block(Generic[Table]):
    agents: list[int]
    table: Table
    size: int  # This is in bytes.
    left: int  # This counts the rows that have not been fetched.


class IdleAgents(Generic[Table]):
    """This store keeps one table row for each agent that has decided and not reported since.

    An agent that was destroyed with no ending looks like one that waits for its turn. So every row is kept until the
    store exceeds `MOST_BYTES`, and then the oldest are dropped.
    """

    def __init__(self) -> None:
        self._blocks: dict[_Block[Table], None] = {}  # The oldest block comes first.
        self._places: dict[int, tuple[_Block[Table], int]] = {}  # This maps an agent to its block and row.
        self._size = 0

    def __len__(self) -> int:
        return len(self._places)

    def put(self, agents: np.ndarray, table: Table) -> None:
        """Store the table, which has one row for each of the agents."""
        block = _Block(agents.tolist(), table, tables.bytes_in(table) + _INDEX_BYTES * len(agents), len(agents))
        self._places.update((agent, (block, row)) for row, agent in enumerate(block.agents))
        self._blocks[block] = None
        self._size += block.size
        while self._size > MOST_BYTES and (oldest := next(iter(self._blocks))) is not block:
            self._remove([agent for agent in oldest.agents if self._places.get(agent, [None])[0] is oldest])

    def fetch(self, agents: np.ndarray) -> Table | None:
        """Remove and return the rows of those agents that are stored, or return None if none is."""
        found = self._remove(sorted(self._places.keys() & agents.tolist()))
        return tables.concatenate([tables.take(block.table, rows) for block, rows in found.items()]) if found else None

    def forget(self, player: int) -> None:
        """Drop the rows of all agents of one player."""
        agents = np.fromiter(self._places, np.int64)
        self._remove(agents[player_of(agents) == player].tolist())

    def _remove(self, agents: list[int]) -> dict[_Block[Table], list[int]]:
        found = defaultdict(list)
        for block, row in map(self._places.pop, agents):
            found[block].append(row)
            block.left -= 1
            if not block.left:
                del self._blocks[block]
                self._size -= block.size
        return found
