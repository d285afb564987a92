"""Rock, paper, scissors over ten rounds. Each of two players sees the other's last move.

A round pays its winner 0.1 and costs its loser as much, and so does the match with 1. With `teams: 1` the two are one
group, which also earns 0.1 for each round that they play alike. With `sensors: 4`, three larger sensors show the match
so far: as a list of rounds, as a grid, and as a vector.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, Sensor, end_together, vector
from unity_bridge.mock.world import World

ROUNDS, MOVES = 10, 3
_LARGER = (Sensor("BufferSensor", (ROUNDS, 2 * MOVES)), Sensor("GridSensor", (3, 20, 20)), Sensor("History", (60,)))


class Players(Agents):
    """One team's players at all tables. `sides` lists the sides of a table at which this team sits."""

    behavior = "RockPaperScissors"
    branches = (MOVES,)

    def __init__(self, world: World, tables: "Tables", sides: tuple[int, ...], team: int) -> None:
        self.tables = tables
        self.table, self.side = np.repeat(np.arange(tables.count), len(sides)), np.tile(sides, tables.count)
        self.sensors = (*_LARGER * (world.parameter("sensors", 1) > 1), vector(MOVES + 1))
        super().__init__(world, len(self.table), team)
        if len(sides) > 1:
            self.group = 1 + self.table

    def begin(self, rows: np.ndarray) -> None:
        """Start a new match at every table."""
        self.tables.round, self.tables.played[:] = 0, 0

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return the opponent's last move and the match's progress, after the larger sensors if there are any."""
        played, table, side, now = self.tables.played, self.table[rows], self.side[rows], self.tables.round
        past = np.concatenate([played[table, side], played[table, 1 - side]], axis=2)
        last = np.column_stack([past[:, max(now - 1, 0), MOVES:], np.full(len(rows), now / ROUNDS)])
        if len(self.sensors) == 1:
            return [last]
        grid = np.zeros((len(rows), *_LARGER[1].shape))
        grid[:, :, :ROUNDS, :2] = past.reshape(-1, ROUNDS, 2, MOVES).transpose(0, 3, 1, 2)
        return [past, grid, past.reshape(len(rows), -1), last]

    def act(self, rows: np.ndarray) -> None:
        """Note each player's move. The round is played once all teams have moved."""
        self.tables.chosen[self.table, self.side] = self.discrete[:, 0]

    def physics(self) -> None:
        """Play the round if this is the last team, unless the scene was reset in this tick."""
        if self is self.tables.players[-1] and self.step_count.any():
            self.tables.play_round()


class Tables:
    """The state of all matches, which the teams share. All tables are always in the same round."""

    def __init__(self, world: World, count: int) -> None:
        self.count, self.round = count, 0
        self.chosen, self.played = np.zeros((count, 2), int), np.zeros((count, 2, ROUNDS, MOVES))
        seatings = [(0,), (1,)] if world.parameter("teams", 2) > 1 else [(0, 1)]
        self.players = [Players(world, self, sides, team) for team, sides in enumerate(seatings)]

    def play_round(self) -> None:
        """Score the chosen moves, and end the matches after the last round."""
        self.played[:, :, self.round] = np.eye(MOVES)[self.chosen]
        self.round += 1
        moves = self.played.argmax(axis=3)
        leads = (moves[:, 0] - moves[:, 1] + 1) % MOVES - 1  # This is 1 where the first side won the round.
        pay = 0.1 * leads[:, self.round - 1] + np.sign(leads.sum(axis=1)) * (self.round == ROUNDS)
        for players in self.players:
            players.reward += pay[players.table] * (1 - 2 * players.side)
            players.group_reward += 0.1 * (leads[players.table, self.round - 1] == 0) * (players.group > 0)
        if self.round == ROUNDS:
            end_together(self.players)


def rock_paper_scissors(world: World, count: int) -> list[Agents]:
    """Build the scene with a table for every two agents."""
    return list(Tables(world, max(count // 2, 1)).players)
