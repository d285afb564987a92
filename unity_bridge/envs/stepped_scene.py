"""A Unity scene, stepped from one common decision of its agents to the next."""

import contextlib
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from unity_bridge.common.errors import BridgeError, PlayerError, SceneError, did_you_mean
from unity_bridge.envs.agent_slots import IDLE, AgentSlots
from unity_bridge.envs.source import Env, open_pool
from unity_bridge.experience.reports import Report, Stat, Team
from unity_bridge.experience.scene_stats import SceneStats, reduced_stats
from unity_bridge.experience.steps import CONTINUES, Actions, idle_actions
from unity_bridge.metrics import MetricsLogger
from unity_bridge.wire.user_channels import UserChannels

MAX_EXCHANGES = 5000  # A scene gets this many exchanges in which to ask for a decision.


class SteppedScene:
    """Gives a Unity scene the synchronous `reset` and `step` that Gymnasium and PettingZoo need.

    Between steps, every player waits for its actions. Agents that have no slot get idle actions.
    """

    def __init__(self, env: Env, behavior: str | None, player: dict[str, Any], restarts_agents: bool) -> None:
        self.behaviors: dict[str, AgentSlots] = {}
        self._env, self._behavior = env, behavior
        self._channels = UserChannels(player.get("side_channels"))
        self._player: dict[str, Any] = {"seed": 0, **player, "side_channels": self._channels}
        # These are each player's statistics since the step or reset began.
        self._stats: dict[int, list[Stat]] = defaultdict(list)
        # These are each player's unanswered teams, with the slots of their deciding entries.
        self._requests: dict[int, list[tuple[Team, np.ndarray]]] = {}
        self._closing = contextlib.ExitStack()
        self._finalizer = weakref.finalize(self, self._closing.close)
        with self._closing_on_error():
            self._pool = self._closing.enter_context(open_pool(env, **self._player))
            reports, teams = self._first_reports(), defaultdict(list)
            for team in (team for report in reports for team in self._chosen(report)):
                teams[team.spec.name].append(team)
            if restarts_agents and len(teams) > 1:
                raise SceneError(f"The scene has the behaviours {', '.join(teams)}. Choose one with behavior=.")
            self.behaviors = {name: AgentSlots(first, restarts_agents) for name, first in teams.items()}
            for report in reports:
                self._record(report)
        self._is_fresh = True

    def reset(self, seed: int | None) -> None:
        """Begin new episodes for all agents.

        A player takes its seed only as it starts, so a seed restarts it. The Editor cannot be restarted, and is only
        reset.
        """
        with self._closing_on_error():
            if not self._is_fresh or seed not in (None, self._player["seed"]) or self._channels.has_queued_messages:
                if seed is None or self._env is None:
                    for number in self._pool.numbers:
                        self._pool.reset(number)
                else:
                    self._closing.close()
                    self._player["seed"] = seed
                    self._pool = self._closing.enter_context(open_pool(self._env, **self._player))
                self._gather(self._pool.numbers, is_reset=True)
        self._is_fresh = False

    def step(self, actions: Mapping[str, Actions], held: Collection[int] = ()) -> None:
        """Take actions by behaviour, with a row for each slot. The players in `held` go on waiting."""
        with self._closing_on_error():
            numbers = [number for number in self._pool.numbers if number not in held]
            for number in numbers:
                self._send(number, actions)
            self._gather(numbers, is_reset=False)
        self._is_fresh = False

    def stats(self) -> dict[int, dict[str, float]]:
        """Return what each player's StatsRecorder sent during the last step or reset, each name in its aggregation."""
        found = {}
        for player, stats in self._stats.items():
            recorded = SceneStats(logger := MetricsLogger())
            for stat in stats:
                recorded.record(stat)
            recorded.flush()
            found[player] = {stat.name: stat.value for stat, _ in reduced_stats(logger.reduce())}
        return found

    def close(self) -> None:
        """Close the pool of players. A second call does nothing."""
        self._finalizer()

    @contextlib.contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """Close the scene if the block raises, because a half-finished step cannot be resumed."""
        if not self._finalizer.alive:
            raise BridgeError("This environment is closed. Make a new one.")
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _chosen(self, report: Report) -> list[Team]:
        deciding = [team for team in report.teams if (team.steps.ending == CONTINUES).any()]
        return [team for team in deciding if self._behavior in (None, team.spec.name)]

    def _reports(self) -> Iterator[Report]:
        for _ in range(MAX_EXCHANGES):
            reports: list[Report] = []
            while not reports:
                reports, lost = self._pool.receive()
                if lost:
                    raise PlayerError(f"Player {lost[0]} has stopped, and its episodes are lost.")
            yield from reports

    def _first_reports(self) -> list[Report]:
        first, met = {}, set[str]()
        for report in self._reports():
            met |= {team.spec.name for team in report.teams}
            if self._chosen(report):
                first[report.player] = report
                if len(first) == len(self._pool.numbers):
                    return [first[number] for number in sorted(first)]
            else:
                self._record(report)
                self._send(report.player, {})
        hint = did_you_mean(self._behavior or "", met)
        raise SceneError(f"No agent of {self._behavior!r} has asked for a decision, only {', '.join(met)}.{hint}")

    def _record(self, report: Report) -> None:
        if report.stats:
            self._stats[report.player] += report.stats
        self._requests[report.player] = [
            (team, own.record(team) if (own := self.behaviors.get(team.spec.name)) else np.zeros(0, np.int64))
            for team in report.teams
        ]

    def _send(self, player: int, actions: Mapping[str, Actions]) -> None:
        replies = {}
        for team, slots in self._requests.pop(player):
            if len(mask := team.steps.observations.mask[team.steps.ending == CONTINUES]):
                replies[team.wire_name] = reply = idle_actions(team.spec.actions, mask)
                for own, given in zip(reply, actions.get(team.spec.name, ()), strict=False):
                    own[slots != IDLE] = given[slots[slots != IDLE]]
        self._pool.send(player, replies)

    def _gather(self, players: Collection[int], is_reset: bool) -> None:
        """Exchange messages with these players until all their active agents ask for a decision."""
        for agents in self.behaviors.values():
            agents.begin_step(is_reset)
        self._stats.clear()
        if not (waiting := set(players)):
            return
        for report in self._reports():
            self._record(report)
            own = [x.is_deciding[x.is_active & (x.players == report.player)] for x in self.behaviors.values()]
            if (deciding := np.concatenate(own)).all():
                waiting.remove(report.player)
                if not waiting:
                    return
            elif deciding.any():
                raise SceneError(
                    f"Only {deciding.sum()} of {len(deciding)} agents asked for a decision on one tick, so they cannot "
                    "be stepped together. Give them one Decision Period and Decision Step, or choose one behaviour. "
                    "If agents leave an episode early, use to_pettingzoo. unity_bridge.train has no such limit."
                )
            else:
                self._send(report.player, {})
        raise SceneError(f"The agents have not asked for a decision in {MAX_EXCHANGES:,} exchanges.")
