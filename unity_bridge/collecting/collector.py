"""Runs players and turns what they report into Transitions."""

import contextlib
import dataclasses
import logging
import math
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping

import numpy as np

from unity_bridge.collecting.agent_manager import AgentManager
from unity_bridge.collecting.lesson_changes import LessonChanges
from unity_bridge.collecting.policies import PolicyFor
from unity_bridge.collecting.referee import Referee
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.envs.pool import EnvPool
from unity_bridge.experience.reports import Report
from unity_bridge.experience.scene_stats import SceneStats
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import CONTINUES, Actions
from unity_bridge.metrics import MetricsLogger, pace

log = logging.getLogger(__name__)

# A batch comes at least this often, for the progress line, the curriculum and a request to stop.
MAX_EXCHANGES = 32
MAX_EXCHANGES_AHEAD = 1024  # This bounds the same pause when a batch is gathered during an update.


class Collector:
    """Exchanges observations for actions with a pool of players, and hands out the experience in batches.

    A batch ends when a behaviour first appears, and names it. From the next batch on, `policy_for` is asked once for
    each of its teams. A batch leaves the players waiting, so that their next actions come from the newest weights,
    unless the Collector `answers_at_once`.
    """

    def __init__(
        self,
        pool: EnvPool,
        policy_for: PolicyFor,
        lockstep: bool = False,
        answers_at_once: bool = False,
        parameters: bytes = b"",
    ) -> None:
        self.reports_seen = 0
        self.referee: Referee | None = None  # With one, each batch tells of the games that have ended.
        self._lessons = LessonChanges(parameters)
        self._pool, self.policy_for, self._lockstep = pool, policy_for, lockstep
        self._answers_at_once = answers_at_once
        self._early: list[Report] = []
        self._unseen: list[Report] = []
        # These count from the last batch on.
        self._exchanges, self._has_lost, self._met = 0, False, list[BehaviorSpec]()
        self._is_ahead = False
        self._seconds: dict[str, float] = defaultdict(float)
        self._checked: dict[tuple[int, str], BehaviorSpec] = {}  # The key is the player and the name on the wire.
        self._behaviors: dict[str, AgentManager] = {}
        self._waiting: list[int] = []
        self._to_reset: set[int] = set()
        self._scene_logger = MetricsLogger()
        self._scene_stats = SceneStats(self._scene_logger)

    @property
    def has_seen_absurd_numbers(self) -> bool:
        """Whether a scene has sent NaN, infinity or a huge number."""
        return any(behavior.sanitizer.warned for behavior in self._behaviors.values())

    def set_parameters(self, parameters: bytes, reset: bool) -> None:
        """Send these environment parameters to every player, and reset the scene if that is asked for."""
        self._pool.set_parameters(parameters)
        self._lessons.change(parameters, self._pool.numbers, reset)
        if reset:
            self.reset()

    def reset(self) -> None:
        """Reset each player's scene, as soon as it waits for an answer."""
        self._to_reset = set(self._pool.numbers)
        if self.referee:
            for player in self._to_reset:
                self.referee.abandon(player)
        # What was gathered ahead belongs to the old lesson or team, and would be counted for the new one.
        for behavior in self._behaviors.values() if self._answers_at_once or self._is_ahead else ():
            behavior.take()

    @property
    def is_resetting(self) -> bool:
        """Whether some player has yet to be reset."""
        return not self._to_reset.isdisjoint(self._pool.numbers)

    def first_episode_since_reset(self, behavior: str) -> int:
        """Return the id of the behaviour's first episode after the latest reset."""
        return self._behaviors[behavior].first_episode_since_reset

    def reassign_policies(self, policy_for: PolicyFor | None = None) -> None:
        """Ask `policy_for` again, or a new one, for every behaviour and team."""
        self.policy_for = policy_for or self.policy_for
        for behavior in self._behaviors.values():
            behavior.policies.clear()

    @contextlib.contextmanager
    def lent(self, known: Collection[str], parameters: bytes) -> Iterator[None]:
        """Let a test use the players. Afterwards the policies are as before, and the scene is reset.

        Behaviours that are not `known` are forgotten, so that they are announced as new again.
        """
        policy_for = self.policy_for
        try:
            yield
        finally:
            self._behaviors = {name: each for name, each in self._behaviors.items() if name in known}
            self.reassign_policies(policy_for)
            self.set_parameters(parameters, reset=True)

    def hand_back(self) -> None:
        """Reset the players that wait for an answer, so that another Collector can take the pool over."""
        for player in self._waiting:
            self._pool.reset(player)
        self._waiting = []

    def collect(self, wanted: Mapping[str, int]) -> SampleBatch:
        """Play until about `wanted` more transitions of some behaviour are finished, or a new behaviour appears.

        If the players are slow, it returns an empty batch and goes on at the next call. So where a batch ends never
        depends on the clock, and a seed fixes what is learned.
        """
        with self._timed():
            for behavior in self._behaviors.values():
                behavior.begin()
            self._see_all()
            while not self._is_complete(wanted):
                self._answer()
                if not self._receive():
                    break
                self._see_all()
            if self._answers_at_once and not self._met:
                self._answer()
            taken, games, lost, met = {}, [], self._has_lost, tuple(self._met)
            if self._is_complete(wanted):
                self._exchanges, self._has_lost, self._met, self._is_ahead = 0, False, [], False
                taken = {name: data for name, each in self._behaviors.items() if (data := each.take()) is not None}
                taken = self._lessons.marked(taken, self._behaviors)
                games = self.referee.take() if self.referee else []
            self._scene_stats.flush()
        seconds, self._seconds = dict(self._seconds), defaultdict(float)
        stats = self._scene_logger.reduce()
        return SampleBatch(taken, stats, seconds, lost, None, met, self._lessons.parameters, tuple(games))

    def run_ahead(self, limits: Mapping[str, int], is_done: Callable[[], bool]) -> None:
        """Gather rows for the next batch in another thread, until `is_done` says so or a behaviour is at its limit.

        It also stops for a lost player, after which the run saves, and for a new behaviour or team, because only the
        loop's own thread may call `policy_for`.
        """
        self._is_ahead = True
        with self._timed():
            while not self._unseen and all(each.has_policies for each in self._behaviors.values()):
                is_over = self._has_lost or self._exchanges >= MAX_EXCHANGES_AHEAD or self._has_enough(limits)
                if self._answers_at_once or not is_over:
                    self._answer()
                if is_over or is_done():
                    return
                self._receive()
                if all(team.spec.name in self._behaviors for report in self._unseen for team in report.teams):
                    self._see_all()

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        start, waited_before, has_begun = time.perf_counter(), self._pool.waited_seconds, bool(self._behaviors)
        yield
        if has_begun:  # Before the first behaviour is known, the time goes to starting up.
            waited = self._pool.waited_seconds - waited_before
            self._seconds[pace.WAITING] += waited
            self._seconds[pace.ACTING] += time.perf_counter() - start - waited

    def _has_enough(self, counts: Mapping[str, int]) -> bool:
        return any(each.assembler.fresh >= counts.get(name, math.inf) for name, each in self._behaviors.items())

    def _is_complete(self, wanted: Mapping[str, int]) -> bool:
        return self._has_lost or bool(self._met) or self._exchanges >= MAX_EXCHANGES or self._has_enough(wanted)

    def _receive(self) -> bool:
        """Wait briefly for the players, and return whether any report came."""
        self._unseen, lost = self._receive_from_all() if self._lockstep else self._pool.receive()
        for player in lost:
            self._has_lost = True
            self._abandon(player)
        self._exchanges += bool(self._unseen)
        return bool(self._unseen)

    def _see_all(self) -> None:
        reports, self._unseen = self._unseen, []
        for report in reports:
            self._see(report)

    def _receive_from_all(self) -> tuple[list[Report], list[int]]:
        """Return no reports until every player has sent one."""
        while True:
            reports, lost = self._pool.receive()
            self._early = [report for report in self._early if report.player not in lost] + reports
            if len(self._early) == len(self._pool.numbers):
                reports, self._early = sorted(self._early, key=lambda report: report.player), []
                return reports, lost
            if lost or not reports:
                return [], lost

    def _answer(self) -> None:
        replies: dict[int, dict[str, Actions]] = {}
        for player in self._waiting:
            if player in self._to_reset:
                self._to_reset.remove(player)
                self._abandon(player)
                self._pool.reset(player)
            else:
                replies[player] = {}
        self._waiting = []
        for behavior in self._behaviors.values():
            behavior.answer(replies)
        for player, actions in replies.items():
            self._pool.send(player, actions)

    def _abandon(self, player: int) -> None:
        self._lessons.began_afresh(player)
        if self.referee:
            self.referee.abandon(player)
        for behavior in self._behaviors.values():
            behavior.abandon(player)

    def _see(self, report: Report) -> None:
        self._waiting.append(report.player)
        self._lessons.heard_from(report.player)
        self.reports_seen += 1
        for wire_name, spec, steps in report.teams:
            behavior = self._behaviors.get(spec.name)
            if behavior is None:
                if self._pool.renders_no_cameras:
                    warn_of_blind_cameras(spec)
                sizes = np.unique(steps.group[(steps.group != 0) & (steps.ending == CONTINUES)], return_counts=True)[1]
                first = dataclasses.replace(spec, group_size=int(sizes.max(initial=0)))
                behavior = self._behaviors[spec.name] = AgentManager(first, lambda *who: self.policy_for(*who))
                self._met.append(first)
            if self._checked.get((report.player, wire_name)) is not spec:
                behavior.spec.require_layout_of(spec, f"'{wire_name}' of player {report.player}")
                self._checked[report.player, wire_name] = spec
            behavior.see(report.player, wire_name, steps)
        if self.referee:
            self.referee.see(report)
        for stat in report.stats:
            # "Most recent" means little over several players, so, as in ML-Agents, it is the first one's.
            if stat.aggregation != "most_recent" or report.player == self._pool.numbers[0]:
                self._scene_stats.record(stat)


def warn_of_blind_cameras(spec: BehaviorSpec) -> None:
    """Warn that this behaviour's cameras see nothing under --no-graphics."""
    for sensor in spec.sensors:
        if sensor.is_camera:
            log.warning(
                "%s: sensor %s looks like a camera, and under --no-graphics Unity renders nothing, so the agent would "
                "be blind. Leave the flag out; on a server with no display, run under xvfb-run.",
                spec.name,
                sensor,
            )
