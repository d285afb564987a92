"""Candidates' episodes in a run's own scene, against the clock."""

import logging
import math
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import OnnxPolicy, Policy, TorchPolicy, ZeroPolicy
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.episodes import Episode, PlayerLost, game_result, play_episodes
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import EVALUATION, OPPONENT
from unity_bridge.export.onnx_model import OnnxModel
from unity_bridge.networks.actor import ActionMode, Actor, Snapshot

log = logging.getLogger(__name__)

POOL_OPPONENTS = 2  # They are taken from the oldest to the middle of the pool.
SILENT_SECONDS = 2.0  # Players that are silent for longer have paused, hung or are restarting.
MOST_REPLAYS = 3


class Side(NamedTuple):
    """What an EpisodeRunner needs to know of one behaviour."""

    actor: Actor
    device: torch.device
    team: int | None = None  # Under self-play, its candidates play on this team.
    rivals: frozenset[str] = frozenset()  # These behaviours play on the other teams.
    pool: tuple[Snapshot, ...] = ()  # These are its past selves, the oldest first.


def policy_of_candidate(candidate: Candidate, side: Side, spec: BehaviorSpec) -> Policy:
    """Return a policy that acts as the candidate's exported model would."""
    if candidate.file is not None:
        return OnnxPolicy(OnnxModel(candidate.file), spec, False, EVALUATION, side.actor.state_size)
    mode: ActionMode = "sample" if candidate.samples else "best"
    return TorchPolicy(candidate.actor_like(side.actor), 0, side.device, mode, EVALUATION)


class EpisodeRunner:
    """Plays one behaviour's candidate. Each other behaviour plays its `playing` candidate, or else its last model."""

    def __init__(self, collector: Collector, parameters: bytes, sides: Mapping[str, Side]) -> None:
        self.playing: dict[str, Candidate] = {}
        self._collector, self._parameters, self._sides = collector, parameters, sides
        self._policies: dict[tuple[str, bool, int], TorchPolicy] = {}
        self._excused = 0.0

    def clock(self) -> float:
        """Return a time in seconds that leaves out what crashed, hung or paused players have cost."""
        return time.monotonic() - self._excused

    def has_rivals(self, name: str) -> bool:
        """Tell whether this behaviour is scored by games against other teams."""
        return bool(self._sides[name].rivals)

    def play(
        self,
        name: str,
        count: int,
        max_length: int,
        seconds: float,
        check: Callable[[], None],
        opponents: Mapping[str, Policy] | None = None,
    ) -> list[Episode]:
        """Play `count` episodes from a reset, and again if a player is lost. `check` is called often, and may raise."""

        def policy_for(spec: BehaviorSpec, team: int) -> Policy:
            if opponents and spec.name in opponents and team != self._sides[name].team:
                return opponents[spec.name]
            return self._own_policy(spec) if spec.name in self._sides else ZeroPolicy(spec)

        start, replays = self.clock(), 0
        while True:
            self._collector.reassign_policies(policy_for)
            self._collector.set_parameters(self._parameters, reset=True)
            try:
                return self._episodes(name, count, max_length, start + seconds, check)
            except PlayerLost:
                if (replays := replays + 1) > MOST_REPLAYS:
                    raise
                self._excused += self.clock() - start
                log.info("%s: the play-off plays its open episodes again.", name)

    def play_games(
        self, name: str, count: int, max_length: int, seconds: float, check: Callable[[], None], others: list[Candidate]
    ) -> list[Episode]:
        """Return an episode for each finished game, whose score is the game's result.

        Every candidate meets the same opponents: the `others`, and some of the pool.
        """
        fields = {rival: self._opponents(rival, others if rival == name else []) for rival in self._sides[name].rivals}
        rounds, end, games = max(map(len, fields.values())), self.clock() + seconds, []
        for number in range(rounds):
            opponents = {x: self._policy(x, own[number % len(own)], True, OPPONENT) for x, own in fields.items()}
            share = (end - self.clock()) / (rounds - number)
            played = self.play(name, math.ceil(count / rounds), max_length, share, check, opponents)
            if not (finished := [each for each in played if each.has_ended or each.length == max_length]):
                return []  # Results against only some of the opponents would not compare with others'.
            games += [Episode(game_result(each.last_reward), each.length) for each in finished]
        return games

    def _episodes(self, name: str, count: int, max_length: int, end: float, check: Callable[[], None]) -> list[Episode]:
        collector, heard_at = self._collector, time.monotonic()
        reports, looked_at = collector.reports_seen, heard_at

        def inspect(batch: SampleBatch) -> str:
            nonlocal reports, heard_at, looked_at
            check()
            now = time.monotonic()
            if collector.reports_seen > reports and not collector.is_resetting:
                reports, heard_at = collector.reports_seen, now
            elif now > heard_at + SILENT_SECONDS:
                self._excused += now - max(looked_at, heard_at + SILENT_SECONDS)
            looked_at = now
            return name

        def is_out_of_time() -> bool:
            # A silent player is waited for, as in training, until it answers or is restarted.
            return self.clock() > end and looked_at == heard_at

        return play_episodes(collector, count, max_length, inspect, is_out_of_time)

    def _own_policy(self, spec: BehaviorSpec) -> Policy:
        side, candidate = self._sides[spec.name], self.playing.get(spec.name)
        if candidate is not None and candidate.file is not None:
            return policy_of_candidate(candidate, side, spec)
        actor = side.actor if candidate is None else candidate.actor_like(side.actor)
        return self._policy(spec.name, Snapshot(0, actor.tensors()), candidate is None or candidate.samples)

    def _policy(self, name: str, snapshot: Snapshot, samples: bool, role: int = EVALUATION) -> TorchPolicy:
        """Candidates take turns in one policy, because a new policy must capture its forward pass anew."""
        if (key := (name, samples, role)) not in self._policies:
            side = self._sides[name]
            self._policies[key] = TorchPolicy(side.actor, 0, side.device, "sample" if samples else "best", role)
        self._policies[key].load(snapshot)
        return self._policies[key]

    def _opponents(self, name: str, candidates: list[Candidate]) -> list[Snapshot]:
        side = self._sides[name]
        places = sorted({len(side.pool) * index // POOL_OPPONENTS for index in range(POOL_OPPONENTS)})
        newest = [each.actor_like(side.actor) for each in candidates] or [side.actor]
        return [*(Snapshot(0, each.tensors()) for each in newest), *(side.pool[place] for place in places)]
