"""Deterministic episodes between periods of training.

With a build they run in one more player, so that training's own episodes go on undisturbed. The Editor is the only
player that there is, so it is reset before and after.
"""

import logging
from collections.abc import Callable, Mapping

import torch

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.local_sampler import LocalSampler
from unity_bridge.collecting.policies import Policy, TorchPolicy, ZeroPolicy
from unity_bridge.collecting.sampler import SampleBatch, Sampler
from unity_bridge.common.errors import PlayerError
from unity_bridge.config.evaluation import EvaluationSettings
from unity_bridge.envs.source import EnvSource
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.episode_runner import Side, policy_of_candidate
from unity_bridge.evaluation.episodes import Episode, EpisodesAbandoned, play_episodes
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import EVALUATION
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.running.policies import policy_of

log = logging.getLogger(__name__)


class Evaluator:
    """Plays the test episodes of `bridge: evaluation`. A behaviour that training has not met yet gets zeros."""

    def __init__(
        self,
        run: Run,
        env: EnvSource,
        sampler: Sampler,
        learners: Mapping[str, Learner],
        parameters: Callable[[], bytes],
    ) -> None:
        self._stop, self._learners, self._parameters = run.stop, learners, parameters
        self._policies: dict[Learner, TorchPolicy] = {}
        self._pool = None if env.is_editor else env.for_evaluation().open(parameters())
        self._has_failed = False
        if self._pool is None:
            assert isinstance(sampler, LocalSampler), "the table of conflicts refuses the Editor to the others"
            self._collector = sampler.collector
        else:
            self._collector = Collector(self._pool, self._policy_for)

    def _policy_for(self, spec: BehaviorSpec, team: int) -> Policy:
        if (learner := self._learners.get(spec.name)) is None:
            return ZeroPolicy(spec)
        if learner not in self._policies:
            self._policies[learner] = policy_of(learner, EVALUATION)
        return self._policies[learner]

    def play(self, behavior: str, settings: EvaluationSettings, candidate: Candidate | None) -> list[Episode] | None:
        """Score a behaviour's `candidate`, or else its newest weights. None says that the episodes did not finish."""

        def policy_for(spec: BehaviorSpec, team: int) -> Policy:
            if candidate is None or spec.name != behavior:
                return self._policy_for(spec, team)
            learner = self._learners[behavior]
            return policy_of_candidate(candidate, Side(learner.agent.actor, learner.acting_device), spec)

        def inspect(batch: SampleBatch) -> str:
            if self._stop.is_set():
                raise EpisodesAbandoned("the run is stopping")
            return behavior

        if self._has_failed:
            return None
        for learner, policy in self._policies.items():
            policy.load(learner.snapshot())
        collector = self._collector
        try:
            # A candidate that samples must not change what training draws.
            with collector.lent(self._learners, self._parameters()), torch.random.fork_rng(devices=[]):
                collector.reassign_policies(policy_for)
                collector.set_parameters(self._parameters(), reset=True)
                return play_episodes(collector, settings.episodes, settings.max_length, inspect)
        except EpisodesAbandoned as why:
            log.warning("%s: this evaluation is left out, because %s.", behavior, why)
        except PlayerError as error:
            if self._pool is None:
                raise
            log.warning("Training goes on without evaluation. %s", error)
            self._has_failed = True
        return None

    def close(self) -> None:
        """End the evaluation's own player, if it has one."""
        if self._pool is not None:
            self._pool.close()
