"""Two teams of two run for coins on a square field. The first to three wins, or the leader when time is up.

A coin pays the group 0.2; the win pays 1, and the loss costs 1. With `asymmetric: 1`, the second team is one quicker
agent of another behaviour.
"""

from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents, end_together, vector
from unity_bridge.mock.world import World

COINS, DECISIONS, REACH = 3, 60, 0.15


class Runners(Agents):
    """One team's runners on all fields."""

    sensors = (vector(10),)
    continuous_size = 2

    def __init__(self, world: World, fields: "Fields", team: int, behavior: str, size: int, speed: float) -> None:
        self.behavior, self.fields, self.size, self.speed = behavior, fields, size, speed
        super().__init__(world, fields.count * size, team)
        self.field = self.all // size
        self.group = 1 + self.field + team * fields.count
        self.place = np.zeros((self.count, 2))

    def begin(self, rows: np.ndarray) -> None:
        """Put these runners at random places, and restart their fields."""
        self.place[rows] = self.random.uniform(-1, 1, (len(rows), 2))
        self.fields.begin(np.unique(self.field[rows]))

    def to_coin(self) -> np.ndarray:
        """Return the vector from each runner to its field's coin, with the shape [fields, size, 2]."""
        return self.fields.coin[:, None] - self.place.reshape(-1, self.size, 2)

    def observe(self, rows: np.ndarray) -> list[Any]:
        """Return each runner's view of its game.

        That is its position, its own and its teammate's vectors to the coin, the nearest rival's distance from the
        coin, the score and the time.
        """
        fields, field, own = self.fields, self.field[rows], self.to_coin().reshape(-1, 2)
        rivals = np.linalg.norm(fields.teams[1 - self.team].to_coin(), axis=2).min(axis=1)
        mate = own[rows ^ 1] if self.size > 1 else own[rows]
        score = fields.score[field][:, [self.team, 1 - self.team]] / COINS
        return [
            np.column_stack([self.place[rows], own[rows], mate, rivals[field], score, fields.age[field] / DECISIONS])
        ]

    def act(self, rows: np.ndarray) -> None:
        """Move the runners, keeping them within the field."""
        self.place = (self.place + self.speed * self.continuous.clip(-1, 1)).clip(-1, 1)

    def physics(self) -> None:
        """Advance the games if this is the last team, unless the scene was reset in this tick."""
        if self.team == 1 and self.step_count.any():
            self.fields.advance()


class Fields:
    """The coins, scores and clocks of all games, which the two teams share."""

    def __init__(self, world: World, count: int) -> None:
        self.count, self._random = count, world.random
        self.coin, self.score, self.age = np.zeros((count, 2)), np.zeros((count, 2), int), np.zeros(count, int)
        runner = ("Runner", 2, 0.15)
        second = ("Sprinter", 1, 0.2) if world.parameter("asymmetric", 0) > 0 else runner
        self.teams = [Runners(world, self, 0, *runner), Runners(world, self, 1, *second)]

    def begin(self, fields: np.ndarray) -> None:
        """Clear these fields' scores and clocks, and drop new coins."""
        self.score[fields], self.age[fields] = 0, 0
        self._drop_coins(fields)

    def _drop_coins(self, fields: np.ndarray) -> None:
        self.coin[fields] = self._random.uniform(-0.8, 0.8, (len(fields), 2))

    def advance(self) -> None:
        """Give each coin in reach to the nearer team, pay the groups, and end the games that are over."""
        self.age += 1
        distance = np.column_stack([np.linalg.norm(team.to_coin(), axis=2).min(axis=1) for team in self.teams])
        taken = (distance < REACH) & (distance < distance[:, ::-1])
        self.score += taken
        self._drop_coins(np.flatnonzero(taken.any(axis=1)))
        over = (self.score.max(axis=1) == COINS) | (self.age == DECISIONS)
        pay = 0.2 * taken + np.sign(self.score - self.score[:, ::-1]) * over[:, None]
        for team in self.teams:
            team.group_reward += pay[team.field, team.team]
        if over.any():
            end_together(self.teams, [np.flatnonzero(over[team.field]) for team in self.teams])


def scramble(world: World, count: int) -> list[Agents]:
    """Build the scene with a field for every four agents."""
    return list(Fields(world, max(count // 4, 1)).teams)
