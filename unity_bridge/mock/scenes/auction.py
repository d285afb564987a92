"""A buffer sensor lists a varying number of bids in any order. Name the bidder of the highest."""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor

MOST_BIDS, BIDDERS = 8, 3


class Auction(Agents):
    """Agents that see a list of bids, and have one decision to name the highest bidder."""

    behavior = "Auction"
    sensors = (Sensor("BufferSensor", (MOST_BIDS, 1 + BIDDERS)),)
    branches = (BIDDERS,)

    def set_up(self) -> None:
        """Create each agent's table of bids."""
        self.bids = np.zeros((self.count, MOST_BIDS, 1 + BIDDERS))

    def begin(self, rows: np.ndarray) -> None:
        """Draw distinct bids, each from a random bidder. The parameter `bids` limits their number."""
        self.bids[rows] = 0
        for row in rows:
            most = min(max(int(self.world.parameter("bids", MOST_BIDS)), 1), MOST_BIDS)
            count = self.random.integers((most + 1) // 2, most + 1)
            self.bids[row, :count, 0] = (1 + self.random.permutation(10)[:count]) / 10
            self.bids[row, np.arange(count), 1 + self.random.integers(BIDDERS, size=count)] = 1

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return a row for each bid, with its amount and its one-hot bidder. Unused rows are zeros."""
        return [self.bids[rows]]

    def act(self, rows: np.ndarray) -> None:
        """Pay 1 for the right bidder, and end the episodes."""
        highest = self.bids[:, :, 0].argmax(axis=1)
        self.reward += self.bids[rows, highest, 1 + self.discrete[:, 0]]
        self.end(rows)
