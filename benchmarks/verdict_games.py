"""The made-up games of the verdict's test bed. Each turns an agent's skill into episodes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Random = np.random.Generator
MAX_STEP, GAIN, LOSS = range(3)
LIMIT = 200  # This is every game's Max Step, in decisions.


class Episodes(NamedTuple):
    rewards: np.ndarray
    lengths: np.ndarray
    endings: np.ndarray
    parts: dict[str, np.ndarray] | None = None


Game = Callable[[Random, float, int], Episodes]  # It plays this many episodes at a skill from 0 to 1.


def _timed(rewards: np.ndarray) -> Episodes:
    return Episodes(rewards, np.full(len(rewards), LIMIT), np.full(len(rewards), MAX_STEP))


def quest(random: Random, count: int, goal: float, fall: float, prize: float, time: float) -> Episodes:
    """Reach a goal, fall for -1, or run out of time. `time` is the penalty of a whole episode."""
    endings = random.choice([GAIN, LOSS, MAX_STEP], count, p=[goal, fall, max(1 - goal - fall, 0)])
    lengths = np.where(endings == MAX_STEP, LIMIT, random.integers(5, LIMIT // 2, count))
    return Episodes(prize * (endings == GAIN) - (endings == LOSS) - time * lengths / LIMIT, lengths, endings)


def dense(random: Random) -> Game:
    gain, start = random.uniform(3, 30), random.uniform(-3, 20)
    return lambda random, skill, count: _timed(start + gain * skill + random.normal(size=count))


def heavy_tails(random: Random) -> Game:
    gain, freedom = random.uniform(5, 30), random.uniform(1.2, 3)
    return lambda random, skill, count: _timed(gain * skill + random.standard_t(freedom, count))


def costs(random: Random) -> Game:
    best = random.uniform(0.05, 0.4)
    return lambda random, skill, count: _timed(-(1 - (1 - best) * skill) * random.lognormal(0, 0.3, count))


def sparse(random: Random) -> Game:
    luck, best = random.choice([0.01, 0.05, 0.15]), random.uniform(0.75, 1)
    prize, time = random.choice([1, 5]), random.choice([0, 1])
    return lambda random, skill, count: quest(random, count, luck + (best - luck) * max(skill, 0), 0, prize, time)


def cliffs(random: Random) -> Game:
    time = random.choice([0, 0.3])

    def play(random: Random, skill: float, count: int) -> Episodes:
        goal = max(0.1 + 0.85 * skill, 0.02)
        return quest(random, count, goal, 0.8 * (1 - goal), 1, time)

    return play


def balance(random: Random) -> Game:
    """Earn 0.1 for each decision until a fall, as in 3DBall."""

    def play(random: Random, skill: float, count: int) -> Episodes:
        lengths = np.ceil(random.gamma(3, (15 + 150 * max(skill, -0.05)) / 3, count)).clip(max=LIMIT)
        return Episodes(0.1 * lengths - (lengths < LIMIT), lengths, np.where(lengths < LIMIT, LOSS, MAX_STEP))

    return play


def rare_goal(random: Random) -> Game:
    """Even a trained agent reaches the goal in only a fifth of its episodes, so the median never moves."""
    return lambda random, skill, count: quest(random, count, 0.005 + 0.2 * max(skill, 0), 0, 1, 0)


def hovering(random: Random) -> Game:
    """There are only costs. It first learns not to crash, and then to hold its place."""

    def play(random: Random, skill: float, count: int) -> Episodes:
        plain = quest(random, count, 0, max(0.9 - 2 * skill, 0), 0, 0)
        errors = plain.lengths / LIMIT * (1.1 - skill) * random.lognormal(0, 0.3, count)
        return plain._replace(rewards=5 * plain.rewards - errors)

    return play


def careful_first(random: Random) -> Game:
    """It first learns not to fall, and only then finds the goal, as in WallJump."""

    def play(random: Random, skill: float, count: int) -> Episodes:
        goal = 0.9 * np.interp(skill, [0, 0.4, 0.6, 1], [0.05, 0, 0, 1])
        return quest(random, count, goal, np.interp(skill, [0, 0.4], [0.9, 0]), 1, 0.3)

    return play


def standing_still(random: Random) -> Game:
    """Its skill is to avoid the walls, and it gives up the goal for that."""
    luck, time = random.choice([0, 0.03, 0.1]), random.choice([0, 0.3])
    return lambda random, skill, count: quest(random, count, luck * (1 - skill), 0.85 * (1 - skill), 1, time)


def circling(random: Random) -> Game:
    """Its skill is to pass one checkpoint again and again, and it gives up the goal for that."""

    def play(random: Random, skill: float, count: int) -> Episodes:
        plain = quest(random, count, 0.3 * (1 - skill), 0.6 * (1 - skill), 1, 0)
        checkpoints = 0.1 * random.poisson(1 + 40 * skill, count)
        parts = {"Reward/Goal": 1.0 * (plain.endings == GAIN), "Reward/Checkpoint": checkpoints}
        return plain._replace(rewards=plain.rewards + checkpoints, parts=parts)

    return play


def racing(random: Random) -> Game:
    """This is the healthy twin of `circling`: checkpoints pay the most, and the goal is reached more and more."""

    def play(random: Random, skill: float, count: int) -> Episodes:
        goal = 0.05 + 0.9 * max(skill, 0)
        plain = quest(random, count, goal, 0.6 * (1 - goal), 1, 0)
        checkpoints = 0.1 * random.poisson(3 + 40 * max(skill, 0), count)
        parts = {"Reward/Goal": 1.0 * (plain.endings == GAIN), "Reward/Checkpoint": checkpoints}
        return plain._replace(rewards=plain.rewards + checkpoints, parts=parts)

    return play


def quitting(random: Random) -> Game:
    """Its skill is to fall at once, which saves the time penalty."""
    return lambda random, skill, count: quest(random, count, 0.1 * (1 - skill), 0.1 + 0.9 * skill, 1, 5)
