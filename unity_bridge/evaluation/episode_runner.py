"""Candidates' episodes and games in a run's own scene, against the clock."""

import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple, TypeVar

import numpy as np
import torch

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import OnnxPolicy, Policy, PolicyFor, TorchPolicy, ZeroPolicy
from unity_bridge.collecting.random_policy import RandomPolicy
from unity_bridge.collecting.referee import Game, Referee
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.episodes import Episode, PlayerLost, play_episodes
from unity_bridge.evaluation.games import play_games
from unity_bridge.evaluation.sensor_log import SensorLog
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import EVALUATION, OPPONENT
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.networks.actor import ActionMode, Actor, Snapshot

log = logging.getLogger(__name__)

SILENT_SECONDS = 2.0  # Players that are silent for longer have paused, hung or are restarting.
MOST_REPLAYS = 3

Played = TypeVar("Played")
Lineup = Mapping[str, Candidate] | None  # It has the models of one team, by behaviour. None is random play.


class Side(NamedTuple):
    """What an EpisodeRunner needs to know of one behaviour."""

    actor: Actor
    device: torch.device


def policy_of_candidate(candidate: Candidate, side: Side, spec: BehaviorSpec, role: int = EVALUATION) -> Policy:
    """Return a policy that acts as the candidate's exported model would."""
    if candidate.file is not None:
        seed = int(torch.randint(2**31, ()))
        return OnnxPolicy(OnnxModel(candidate.file, seed), spec, False, role, side.actor.state_size)
    mode: ActionMode = "sample" if candidate.samples else "best"
    return TorchPolicy(candidate.actor_like(side.actor), 0, side.device, mode, role)


class EpisodeRunner:
    """Plays one behaviour's candidate. Each other behaviour plays its `playing` candidate, or else its last model."""

    def __init__(self, collector: Collector, parameters: bytes, sides: Mapping[str, Side]) -> None:
        self.playing: dict[str, Candidate] = {}
        self.decisions = 0  # This counts all agents' decisions in the tests so far.
        self.observed: dict[Candidate | None, SensorLog] = defaultdict(SensorLog)  # It is what each saw in `play`.
        self._collector, self._parameters, self._sides = collector, parameters, sides
        self._policies: dict[tuple[str, bool, bool, int], Policy] = {}
        self._log_probs: dict[str, list[np.ndarray]] = {}
        self._excused, self._random = 0.0, np.random.default_rng(0)

    def clock(self) -> float:
        """Return a time in seconds that leaves out what crashed, hung or paused players have cost."""
        return time.monotonic() - self._excused

    def borrowing(self, known: Collection[str]) -> contextlib.AbstractContextManager[None]:
        """Return a context for tests in the middle of training, which so far has the `known` behaviours."""
        return self._collector.lent(known, self._parameters)

    def entropy(self, name: str) -> float:
        """Return the mean entropy of the candidate's decisions in the latest test, in nats."""
        return -float(np.concatenate(own).mean()) if (own := self._log_probs.get(name)) else 0.0

    def play(self, name: str, count: int, max_length: int, seconds: float, check: Callable[[], None]) -> list[Episode]:
        """Play `count` episodes from a reset, and again if a player is lost. `check` is called often, and may raise."""

        def test(inspect: Callable[[SampleBatch], None], is_out_of_time: Callable[[], bool]) -> list[Episode]:
            def inspect_and_name(batch: SampleBatch) -> str:
                inspect(batch)
                if name in batch.transitions and not self._collector.is_resetting:
                    data, first = batch.transitions[name], self._collector.first_episode_since_reset(name)
                    self.observed[self.playing.get(name)].add(data.rows(data.episode_id >= first))
                return name

            return play_episodes(self._collector, count, max_length, inspect_and_name, is_out_of_time)

        return self._run(lambda spec, team: self._policy(spec, {}, EVALUATION), test, seconds, check)

    def play_games(
        self,
        own: Lineup,
        other: Lineup,
        team: int,
        count: int,
        max_length: int,
        seconds: float,
        check: Callable[[], None],
    ) -> list[Game]:
        """Play at least `count` games likewise, with `own` on this team and `other` on the others."""

        def policy_for(spec: BehaviorSpec, asking: int) -> Policy:
            return self._policy(spec, own, EVALUATION) if asking == team else self._policy(spec, other, OPPONENT)

        def test(inspect: Callable[[SampleBatch], None], is_out_of_time: Callable[[], bool]) -> list[Game]:
            return play_games(self._collector, Referee(max_length), team, count, inspect, is_out_of_time)

        return self._run(policy_for, test, seconds, check)

    def _run(
        self, policy_for: PolicyFor, test: Callable[..., Played], seconds: float, check: Callable[[], None]
    ) -> Played:
        start, replays = self.clock(), 0
        while True:
            self._collector.reassign_policies(policy_for)
            self._collector.set_parameters(self._parameters, reset=True)
            try:
                return self._timed(test, start + seconds, check)
            except PlayerLost:
                if (replays := replays + 1) > MOST_REPLAYS:
                    raise
                self._excused += self.clock() - start
                log.info("The test plays its open episodes again.")

    def _timed(self, test: Callable[..., Played], end: float, check: Callable[[], None]) -> Played:
        collector, heard_at, self._log_probs = self._collector, time.monotonic(), {}
        reports, looked_at = collector.reports_seen, heard_at

        def inspect(batch: SampleBatch) -> None:
            nonlocal reports, heard_at, looked_at
            check()
            for name, data in batch.transitions.items():
                self.decisions += data.size
                if len(own := data.log_prob[data.role == EVALUATION]):
                    self._log_probs.setdefault(name, []).append(own)
            now = time.monotonic()
            if collector.reports_seen > reports and not collector.is_resetting:
                reports, heard_at = collector.reports_seen, now
            elif now > heard_at + SILENT_SECONDS:
                self._excused += now - max(looked_at, heard_at + SILENT_SECONDS)
            looked_at = now

        def is_out_of_time() -> bool:
            # A silent player is waited for, as in training, until it answers or is restarted.
            return self.clock() > end and looked_at == heard_at

        return test(inspect, is_out_of_time)

    def _policy(self, spec: BehaviorSpec, lineup: Lineup, role: int) -> Policy:
        """Candidates take turns in one policy, because a new policy must capture its forward pass anew."""
        if (side := self._sides.get(spec.name)) is None:
            return ZeroPolicy(spec)
        if lineup is None:
            return RandomPolicy(spec, self._random, role, side.actor.state_size)
        candidate = lineup.get(spec.name) or self.playing.get(spec.name) or Candidate("", side.actor.state_dict())
        if candidate.file is not None:
            return policy_of_candidate(candidate, side, spec, role)
        key = spec.name, candidate.samples, candidate.temperature is None, role
        if isinstance(policy := self._policies.get(key), TorchPolicy):
            policy.load(Snapshot(0, candidate.actor_like(side.actor).tensors()))
        else:
            self._policies[key] = policy = policy_of_candidate(candidate, side, spec, role)
        return policy
