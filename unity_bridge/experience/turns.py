"""Finds out from the ticks whether a scene's agents take turns, and which moves answered which on a board."""

import zlib
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.experience.replay import ReplayBuffer, ReplaySample
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Actions, Observations, player_of
from unity_bridge.experience.transitions import Transitions

REMEMBERED_ENDINGS = 3  # Two agents share a board if they, and no other, ended this many latest games together.
LOWEST_PRIORITY = 0.03  # This is in the unit of the values, in which a win is between 1 and 2.
OPENINGS = 16  # A game has a fixed opening if this many in a row began in one position, or in one for each side.
MOST_AGENTS = 100_000  # Agents that have left the scene are forgotten once there are this many.
TAKING_TURNS = 1.5  # Sides take turns if `exchanges_per_choice` is above this.
_LINKS = ("first_reply", "reply_count", "is_mirrored")


def exchanges_per_choice(own: Transitions, everyone: Sequence[Transitions], branches: int) -> float:
    """Return how many rounds of decisions pass for each choice in `own`: 1 in real time, and 2 where two take turns.

    `everyone` holds the rows of all sides. A decision that allows only one action is a way to wait, and is no choice.
    """

    def moments(data: Transitions, ticks: np.ndarray) -> np.ndarray:
        assert data.agent is not None
        return (player_of(data.agent) << 40) + ticks

    rounds = np.unique(np.concatenate([moments(data, data.group.tick) for data in everyone]))
    first, following = (np.searchsorted(rounds, moments(own, each)) for each in (own.group.tick, own.group.next_tick))
    choices = (own.observations.mask[own.obs_index].sum(axis=1) > branches).sum()
    return float((following - first).sum() / max(choices, 1))


class Game(NamedTuple):
    """Holds one agent's moves in one episode."""

    episode_id: int
    is_whole: bool  # Its first move is among these.
    ticks: list[int]
    serials: list[int]  # These identify the moves in replay.


class Boards:
    """Tells which two agents played each other, which Unity does not send.

    The two end their games in the same message, and never move on the same tick. Where several boards end at once, the
    agents' earlier endings tell them apart. A game that stays in doubt is left unpaired.
    """

    def __init__(self) -> None:
        self._games: dict[int, Game] = {}
        self._endings: dict[int, tuple[int, ...]] = {}

    def finished(self, data: Transitions, serials: np.ndarray) -> Iterator[tuple[Game, Game]]:
        """Take in rows with their serials, and yield both sides of each game that they end."""
        assert data.agent is not None
        ended_together = defaultdict(list)
        columns = (data.agent, data.episode_id, data.step, data.group.tick, data.group.next_tick, data.ending, serials)
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for agent, episode_id, step, tick, next_tick, ending, serial in rows:
            if (game := self._games.get(agent)) is None or game.episode_id != episode_id:
                game = self._games[agent] = Game(episode_id, step == 0, [], [])
            game.ticks.append(tick)
            game.serials.append(serial)
            if ending:
                endings = self._endings[agent] = (*self._endings.pop(agent, ()), next_tick)[-REMEMBERED_ENDINGS:]
                ended_together[agent >> 32, endings].append(self._games.pop(agent))
        if len(self._games) + len(self._endings) > MOST_AGENTS:
            self._games, self._endings = {}, {}
        for games in ended_together.values():
            if len(games) == 2 and set(games[0].ticks).isdisjoint(games[1].ticks):
                yield games[0], games[1]


class ReplySample(NamedTuple):
    """Holds a rival's replies to some replayed moves, one per row."""

    move: np.ndarray  # This is the row of the move that it answers.
    observations: Observations
    action: Actions
    # It is the first reply in a zero-sum game with nothing dealt, so the move is worth the opposite of this position.
    mirrors: np.ndarray


class TurnReplay(ReplayBuffer):
    """This buffer also links each move to the rival's replies, which are its moves until the mover's next turn."""

    def __init__(
        self, spec: BehaviorSpec, capacity: int, memory_size: int, alpha: float | None, floats: Container[int] = ()
    ) -> None:
        super().__init__(spec, capacity, memory_size, alpha, floats)
        self._data |= {name: np.zeros(self._slots, np.int64) for name in ("first_reply", "reply_count")}
        self._data["is_mirrored"] = np.zeros(self._slots, bool)
        self._boards, self._openings = Boards(), deque[int](maxlen=OPENINGS)

    def add(self, data: Transitions) -> np.ndarray:
        """Store transitions, and link the moves of each game that has ended."""
        serials = super().add(data)
        for one, other in self._boards.finished(data, serials) if data.agent is not None else ():
            if min(*one.serials, *other.serials) >= self._oldest:
                is_mirrored = self._has_fixed_opening(one, other) and self._pays_only_the_winner(one, other)
                self._link(one, other, is_mirrored)
                self._link(other, one, is_mirrored)
        return serials

    def set_state(self, state: Mapping[str, np.ndarray]) -> None:
        """Load a saved buffer. One that was saved without `both_sides` has no links, and its moves stay unlinked."""
        super().set_state({name: np.zeros(len(state["reward"]), int) for name in _LINKS} | dict(state))

    def _has_fixed_opening(self, *sides: Game) -> bool:
        """A game that always begins alike has dealt no hidden cards."""
        if all(side.is_whole for side in sides):
            slot = min(sides, key=lambda side: side.ticks[0]).serials[0] % self._slots
            self._openings.append(zlib.crc32(b"".join(self._data[name][slot].tobytes() for name in self._sensors)))
        return len(self._openings) == OPENINGS and len(set(self._openings)) <= len(sides)

    def _pays_only_the_winner(self, *sides: Game) -> bool:
        """Tell whether the only rewards were the last ones, and the loser's was the opposite of the winner's."""
        one, other = (self._data["reward"][np.array(side.serials) % self._slots] for side in sides)
        return bool(one[-1] == -other[-1] and not (one[:-1].any() or other[:-1].any()))

    def _link(self, mover: Game, rival: Game, is_mirrored: bool) -> None:
        first, slots = np.searchsorted(rival.ticks, mover.ticks), np.array(mover.serials) % self._slots
        self._data["first_reply"][slots] = np.take(rival.serials, first, mode="clip")
        self._data["reply_count"][slots] = np.diff(first, append=len(rival.ticks))
        self._data["is_mirrored"][slots] = is_mirrored

    def _store_observations(self, slots: np.ndarray, observations: Observations, rows: np.ndarray) -> None:
        super()._store_observations(slots, observations, rows)
        self._data["reply_count"][slots] = 0

    def set_priorities(self, sample: ReplaySample, priorities: np.ndarray) -> None:
        """Set the priorities with a floor, or a win that was once valued exactly would never be drawn again."""
        super().set_priorities(sample, np.abs(priorities) + LOWEST_PRIORITY)

    def replies(self, slots: np.ndarray) -> ReplySample:
        """Return the replies to the moves in `slots`."""
        serials, counts = self._data["first_reply"][slots], self._data["reply_count"][slots]
        rows = np.arange(len(slots))
        answered, found = [rows[:0]], [rows[:0]]
        while (left := (counts >= len(found)) & (serials >= self._oldest)).any():
            rows, counts, places = rows[left], counts[left], serials[left] % self._slots
            answered.append(rows)
            found.append(places)
            serials = self._following[places]
        rows, places = np.concatenate(answered), np.concatenate(found)
        is_first = places == self._data["first_reply"][slots[rows]] % self._slots
        mirrors = is_first & self._data["is_mirrored"][slots[rows]]
        return ReplySample(rows, self._observations_at(places), self._actions_at(places), mirrors)
