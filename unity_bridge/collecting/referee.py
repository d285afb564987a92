"""Finds the games between teams in what players report, and decides who won each.

Unity does not say who plays whom. But the sides of a game end together, and are reported in the order in which they
ended. A side is one agent group, or one agent that is in no group.
"""

import itertools
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from unity_bridge.experience.reports import Report
from unity_bridge.experience.specs import split_team
from unity_bridge.experience.steps import CONTINUES, TRUNCATED

WIN, DRAW, LOSS = 1.0, 0.5, 0.0
LATEST_ENDING = 2  # A side waits this many exchanges for its rival to end too.
LONGEST_SILENCE = 5000  # A side that is not heard from for this many exchanges has left the scene.
# A smaller lead is a draw, such as one more move's cost. The margin shrinks in a scene whose stakes are below 1.
DRAW_MARGIN = 0.05


class Outcome(NamedTuple):
    """What one side got out of a game. Its own rewards are means over its agents."""

    number: int  # Sides are numbered as they begin.
    reward: float
    group_reward: float
    last_reward: float  # This includes the group's.
    length: int  # This counts the decisions of the agent that made most.
    is_interrupted: bool


class Game(NamedTuple):
    """One finished game. Both fields are by team id."""

    sides: dict[int, Outcome]
    results: dict[int, float]  # A result is WIN, DRAW or LOSS. With more teams, it is the mean against the others.


@dataclass(eq=False)
class _Member:
    reward: float = 0.0
    group_reward: float = 0.0
    length: int = 0


@dataclass(eq=False)
class _Side:
    """A side whose game is under way."""

    key: tuple[int, int, int]  # It has the team, and then the group's id or the lone agent's.
    number: int
    heard_at: int = 0
    members: dict[int, _Member] = field(default_factory=dict)
    playing: set[int] = field(default_factory=set)

    def outcome(self, last_rewards: list[float], is_interrupted: bool) -> Outcome:
        members = self.members.values()
        longest, own = max(members, key=lambda each: each.length), statistics.fmean(each.reward for each in members)
        last = statistics.fmean(last_rewards)
        return Outcome(self.number, own, longest.group_reward, last, longest.length, is_interrupted)


def _merged(outcomes: list[Outcome]) -> Outcome:
    """Return the outcome of a side that is several agents in no group."""
    numbers, *rewards, lengths, interruptions = zip(*outcomes, strict=True)
    own, group, last = map(statistics.fmean, rewards)
    return Outcome(min(numbers), own, group, last, max(lengths), any(interruptions))


class _Scene:
    """The sides in one player."""

    def __init__(self, numbers: "itertools.count[int]", max_length: int) -> None:
        self._numbers, self._max_length, self._tick = numbers, max_length, 0
        self._sides: dict[tuple[int, int, int], _Side] = {}
        self._side_of: dict[int, _Side] = {}
        self._ended: dict[int, list[tuple[int, Outcome]]] = defaultdict(list)  # By team, each with its tick.

    def see(self, entries: list[tuple[int, int, int, int, float, float]]) -> list[dict[int, Outcome]]:
        """Take in one message, and return the games that it ends. Its endings come before its decisions."""
        self._tick += 1
        endings: dict[_Side, list[tuple[float, int]]] = defaultdict(list)
        for _, agent, _, ending, reward, group_reward in entries:
            if ending != CONTINUES and (side := self._side_of.pop(agent, None)):
                side.playing.discard(agent)
                side.members[agent].reward += reward
                side.members[agent].group_reward += group_reward
                endings[side].append((reward + group_reward, ending))
        for side, own in endings.items():
            if not side.playing:
                self._end(side, side.outcome([last for last, _ in own], any(how == TRUNCATED for _, how in own)))
        overdue = {}
        for team, agent, group, ending, reward, group_reward in entries:
            if ending == CONTINUES:
                if side := self._side_of.get(agent):
                    side.members[agent].reward += reward
                    side.members[agent].group_reward += group_reward
                else:
                    side = self._join((team, group, 0 if group else agent), agent)
                side.heard_at = self._tick
                side.members[agent].length += 1
                if side.members[agent].length > self._max_length:
                    overdue[side] = True
        for side in overdue:
            self._end(side, side.outcome([0.0], is_interrupted=True))
        if self._tick % LONGEST_SILENCE == 0:
            for side in [each for each in self._sides.values() if each.heard_at <= self._tick - LONGEST_SILENCE]:
                self._remove(side)
        return self._paired() if any(self._ended.values()) else []

    def _join(self, key: tuple[int, int, int], agent: int) -> _Side:
        if key not in self._sides:
            self._sides[key] = _Side(key, next(self._numbers))
        side = self._side_of[agent] = self._sides[key]
        side.playing.add(agent)
        side.members.setdefault(agent, _Member())
        return side

    def _remove(self, side: _Side) -> None:
        del self._sides[side.key]
        for agent in side.playing:
            del self._side_of[agent]

    def _end(self, side: _Side, outcome: Outcome) -> None:
        self._remove(side)
        self._ended[side.key[0]].append((self._tick, outcome))

    def _paired(self) -> list[dict[int, Outcome]]:
        """Pair the teams' endings in their order. One that finds no rival in time is a game of its own."""
        queues, games = {team: queue for team, queue in self._ended.items() if queue}, []
        if len(queues) > 1:
            count = min(map(len, queues.values()))
            # Two strikers and one goalie that are in no groups end as three sides, and are one game.
            are_whole = all(queue[0][0] == self._tick and len(queue) % count == 0 for queue in queues.values())
            games = [dict[int, Outcome]() for _ in range(count)]
            for team, queue in queues.items():
                size = len(queue) // count if are_whole else 1
                for place, game in enumerate(games):
                    game[team] = _merged([outcome for _, outcome in queue[place * size : (place + 1) * size]])
                del queue[: count * size]
        for team, queue in queues.items():
            while queue and queue[0][0] <= self._tick - LATEST_ENDING:
                games.append({team: queue.pop(0)[1]})
        return games

    def open_numbers(self, team: int) -> list[int]:
        """Return the numbers of the team's sides whose games are not decided yet."""
        playing = [side.number for side in self._sides.values() if side.key[0] == team]
        return playing + [outcome.number for _, outcome in self._ended[team]]


class Referee:
    """Follows every game of a scene. One that passes `max_length` decisions of an agent is decided as it stands.

    The side with the higher last reward wins. If those are level, or a clock interrupted the game, the side that earned
    more in the whole game wins; in a scene that pays groups, only the groups' rewards count for that.
    """

    def __init__(self, max_length: int) -> None:
        self.games = self.decisions = self.longest_game = (
            0  # It counts all sides' decisions, but one agent's in a game.
        )
        self.stakes = 0.0  # This is the most that a side has won or lost in one game.
        self.teams: dict[int, set[str]] = defaultdict(set)  # This has the behaviours that were seen on each team.
        self.max_length, self._numbers = max_length, itertools.count()
        self._scenes: dict[int, _Scene] = {}
        self._finished: list[dict[int, Outcome]] = []
        self._pays_groups = False

    def see(self, report: Report) -> None:
        """Take in one message of a player."""
        entries: list[tuple] = []
        for wire_name, spec, steps in report.teams:
            team = split_team(wire_name)[1]
            self.teams[team].add(spec.name)
            columns = (steps.agent, steps.group, steps.ending, steps.reward, steps.group_reward)
            entries += zip(itertools.repeat(team), *(column.tolist() for column in columns))
            self.decisions += int((steps.ending == CONTINUES).sum())
        if report.player not in self._scenes:
            self._scenes[report.player] = _Scene(self._numbers, self.max_length)
        self._finished += self._scenes[report.player].see(entries)

    def abandon(self, player: int) -> None:
        """Forget a player's open games, after a reset or a crash."""
        self._scenes.pop(player, None)

    def first_open(self, team: int) -> float:
        """Return the number of the team's oldest side whose game is still open, or infinity."""
        return min((number for each in self._scenes.values() for number in each.open_numbers(team)), default=math.inf)

    def take(self) -> list[Game]:
        """Return the games that have ended since the last call."""
        finished, self._finished = self._finished, []
        self.games += len(finished)
        for outcome in (each for sides in finished for each in sides.values()):
            self.stakes = max(self.stakes, abs(outcome.last_reward), abs(outcome.reward + outcome.group_reward))
            self.longest_game = max(self.longest_game, outcome.length)
            self._pays_groups |= bool(outcome.group_reward)
        return [Game(sides, {team: self._result(team, sides) for team in sides}) for sides in finished]

    def _result(self, team: int, sides: dict[int, Outcome]) -> float:
        own, rivals = sides[team], [each for other, each in sides.items() if other != team]
        if not rivals:  # As in ML-Agents, the sign of the last reward decides.
            return DRAW if own.is_interrupted else self._result_of(own.last_reward)
        return statistics.fmean(self._result_against(own, rival) for rival in rivals)

    def _result_against(self, own: Outcome, rival: Outcome) -> float:
        by_last_reward = self._result_of(own.last_reward - rival.last_reward)
        if by_last_reward != DRAW and not (own.is_interrupted or rival.is_interrupted):
            return by_last_reward
        lead = own.group_reward - rival.group_reward if self._pays_groups else own.reward - rival.reward
        return self._result_of(lead)

    def _result_of(self, lead: float) -> float:
        margin = DRAW_MARGIN * min(self.stakes, 1.0)
        return WIN if lead > margin else LOSS if lead < -margin else DRAW
