"""A candidate's episodes in the scene."""

import copy
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.episodes import play_episodes
from unity_bridge.collecting.policies import Policy, TorchPolicy, ZeroPolicy
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.experience.scores import Score
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import EVALUATION, OPPONENT
from unity_bridge.learning.learner import Learner
from unity_bridge.networks.actor import ActionMode, Actor, Snapshot
from unity_bridge.running.playoff.candidates import Weights
from unity_bridge.running.self_play import SelfPlay

POOL_OPPONENTS = 2  # from the oldest to the middle of the pool


class Candidate(NamedTuple):
    weights: Weights
    samples: bool  # or else it takes its most likely actions

    def actor_like(self, actor: Actor) -> Actor:
        own = copy.deepcopy(actor)
        own.load_state_dict(self.weights.state)
        return own


class Arena:
    """A behaviour plays the candidate that it was last given, and at first its last model."""

    def __init__(
        self, collector: Collector, parameters: bytes, learners: Mapping[str, Learner], self_play: SelfPlay
    ) -> None:
        self._collector, self._parameters, self._learners, self._self_play = collector, parameters, learners, self_play
        self._policies: dict[tuple[str, bool, int], TorchPolicy] = {}
        self._playing = {name: self._policy(name, each.snapshot()) for name, each in learners.items()}

    def _policy(self, name: str, snapshot: Snapshot, samples: bool = True, role: int = EVALUATION) -> TorchPolicy:
        if (key := (name, samples, role)) not in self._policies:
            learner = self._learners[name]
            mode: ActionMode = "sample" if samples else "best"
            self._policies[key] = TorchPolicy(learner.agent.actor, 0, learner.acting_device, mode, role)
        self._policies[key].load(snapshot)
        return self._policies[key]

    def _snapshot(self, name: str, candidate: Candidate) -> Snapshot:
        return Snapshot(0, candidate.actor_like(self._learners[name].agent.actor).tensors())

    def assign(self, name: str, candidate: Candidate) -> None:
        self._playing[name] = self._policy(name, self._snapshot(name, candidate), candidate.samples)

    def has_rivals(self, name: str) -> bool:
        return bool(self._self_play.rivals_of(name))

    def play(self, name: str, count: int, max_length: int, check: Callable[[], None]) -> list[Score]:
        """`check` is called between batches, and may raise."""
        return self._episodes(name, count, max_length, check, {})

    def play_games(
        self, name: str, count: int, max_length: int, check: Callable[[], None], others: list[Candidate]
    ) -> list[float]:
        """1, 0.5 or 0 for each. Every candidate meets the same opponents: the `others`, and some of the pool."""
        rivals = self._self_play.rivals_of(name)
        fields = {rival: self._opponents(rival, others if rival == name else []) for rival in rivals}
        rounds, results = max(map(len, fields.values())), []
        for number in range(rounds):
            opponents = {x: self._policy(x, own[number % len(own)], role=OPPONENT) for x, own in fields.items()}
            scores = self._episodes(name, math.ceil(count / rounds), max_length, check, opponents)
            results += [float(np.sign(each.last_reward) + 1) / 2 for each in scores]
        return results

    def _opponents(self, name: str, candidates: list[Candidate]) -> list[Snapshot]:
        pool = self._self_play.opponents[name].pool
        places = sorted({len(pool) * index // POOL_OPPONENTS for index in range(POOL_OPPONENTS)})
        newest = [self._snapshot(name, each) for each in candidates] or [self._learners[name].snapshot()]
        return [*newest, *(Snapshot(0, pool[place].tensors) for place in places)]

    def _episodes(
        self, name: str, count: int, max_length: int, check: Callable[[], None], opponents: Mapping[str, Policy]
    ) -> list[Score]:
        own_team = self._self_play.first_team_of(name)

        def policy_for(spec: BehaviorSpec, team: int) -> Policy:
            if team != own_team and spec.name in opponents:
                return opponents[spec.name]
            return self._playing.get(spec.name) or ZeroPolicy(spec)

        def inspect(batch: SampleBatch) -> str:
            check()
            return name

        self._collector.reassign_policies(policy_for)
        self._collector.set_parameters(self._parameters, reset=True)
        return play_episodes(self._collector, count, max_length, inspect)
