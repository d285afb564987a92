"""Wraps the Learner in ML-Agents' Trainer and Policy classes, so that a bridge trainer can run on the host loop."""

import dataclasses
from typing import Any

import numpy as np
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.behavior_id_utils import get_global_agent_id
from mlagents.trainers.policy import Policy
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents.trainers.trainer import Trainer
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod

from unity_bridge.collecting.collector import warn_of_blind_cameras
from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.config.compatibility import HOST_LOOP
from unity_bridge.experience import transitions
from unity_bridge.experience.reports import Stat
from unity_bridge.experience.sanitizer import LARGEST
from unity_bridge.experience.scene_stats import SceneStats
from unity_bridge.experience.steps import Observations
from unity_bridge.host.plugin_writers import PluginWriters
from unity_bridge.host.session import current_session
from unity_bridge.host.stock_stats import OVERHEAD_ADVICE
from unity_bridge.host.trajectories import TrajectoryReader, spec_from_host
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import pace, translation
from unity_bridge.networks.default_device import cpu_by_default
from unity_bridge.running.auto_choice import AutoChoice
from unity_bridge.running.behavior import Behavior
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.callbacks.early_stop import EarlyStopCallback
from unity_bridge.running.callbacks.model_choice import ModelChoice
from unity_bridge.running.late_behaviors import LateBehaviors
from unity_bridge.running.policies import policy_of


class BridgePolicy(Policy):
    """Lets ML-Agents' loop ask a bridge trainer's actor for actions."""

    def __init__(self, behavior_spec: Any, network_settings: Any, policy: TorchPolicy, run: Run) -> None:
        super().__init__(run.seed, behavior_spec, network_settings)
        self.use_recurrent, self.m_size = policy.state_size > 0, policy.state_size
        self._policy, self._run = policy, run

    @cpu_by_default()
    def get_action(self, decision_requests: Any, worker_id: int = 0) -> Any:
        """Choose actions for the agents of one player that have requested a decision."""
        count = len(decision_requests)
        if not count:
            return ActionInfo.empty()
        with self._run.seconds.log_time(pace.ACTING, reduce="lifetime_sum"):
            agents = [get_global_agent_id(worker_id, int(agent)) for agent in decision_requests.agent_id]
            forbidden = decision_requests.action_mask
            mask = np.ones((count, 0), bool) if forbidden is None else ~np.concatenate(forbidden, axis=1)
            sensors = tuple(np.clip(values, -LARGEST, LARGEST) for values in decision_requests.obs)
            decisions = self._policy.act(Observations(sensors, mask, self.retrieve_memories(agents)))
        if self.use_recurrent:
            self.save_memories(agents, decisions.memory)
        action = ActionTuple(*decisions.action)
        # `log_probs` is the only field that ML-Agents copies into a trajectory unread, so it carries the version too.
        notes = np.column_stack([decisions.log_prob, np.full(count, self._policy.version)]).astype(np.float32)
        outputs = {"action": action, "log_probs": LogProbsTuple(continuous=notes)}
        return ActionInfo(action, ActionTuple(*decisions.for_unity), outputs, list(decision_requests.agent_id))


class _IncomingStats:
    """Replaces the trainer's StatsReporter, to which ML-Agents sends the scene's statistics and lessons."""

    def __init__(self, learner: Learner) -> None:
        self.scene = SceneStats(learner.summaries.logger)

    def add_stat(self, key: str, value: float, aggregation: Any = StatsAggregationMethod.AVERAGE) -> None:
        if key != translation.LENGTH:  # The Learner measures episode length itself. ML-Agents' count is one short.
            self.scene.record(Stat(key, value, aggregation.name.lower()))

    def set_stat(self, key: str, value: float) -> None:
        if not key.startswith(translation.LESSON_PREFIX):  # The Learner reads the lessons from the status.
            self.add_stat(key, value, StatsAggregationMethod.MOST_RECENT)


class BridgeTrainer(Trainer):
    """Runs a bridge trainer on ML-Agents' loop, where stock trainers need CUDA to stay torch's default device."""

    _learner: Learner  # These two are set by the first call of `create_policy`.
    _behavior: Behavior

    def __init__(
        self, name: str, lesson_length: int, settings: Any, training: bool, load: bool, seed: int, path: str
    ) -> None:
        super().__init__(name, settings, training, load, path, lesson_length)
        session = current_session()
        assert session is not None, "the stats-writer hook opens the session before the host makes a trainer"
        session.config.require_compatible({HOST_LOOP: "which runs because this ML-Agents is not recognised"})

        def waited() -> dict[str, float]:
            return {pace.WAITING: session.stock_stats.time_spent()[pace.WAITING]}

        self._run = dataclasses.replace(session.run, seed=int(seed), other_seconds=waited)
        self._choice, self._diagnosis = ModelChoice(self._run), Diagnosis(self._run, OVERHEAD_ADVICE)
        self._session, self._late_behaviors, self._threaded = session, LateBehaviors(self._run), False

    @property
    def should_still_train(self) -> bool:
        """True while this behaviour has steps left, or while the run waits for a behaviour that has yet to appear."""
        if not (self.policies and self._learner.finished):
            return self.is_training
        met = self._session.stock_stats.trainers or [self.brain_name]
        return self._late_behaviors.are_awaited(met, any_learns=True, idle_decisions=self._behavior.unused_decisions)

    @cpu_by_default()
    def create_policy(self, parsed_behavior_id: Any, behavior_spec: Any) -> BridgePolicy:
        """Return a policy for one team of this behaviour. The first call builds the Learner, which all teams share."""
        if not self.policies:
            spec, run = spec_from_host(self.brain_name, behavior_spec), self._run
            if run.config.options.engine_settings.no_graphics:
                warn_of_blind_cameras(spec)
            auto = AutoChoice(run, on_host_loop=True)
            own = (auto, EarlyStopCallback(run), self._choice, self._diagnosis)
            callbacks = [*own, *self._session.callbacks, PluginWriters(run.training)]
            self._learner = learner = Learner(spec, run, callbacks, plan=auto.plan_for(spec))
            self._behavior = Behavior(learner, run, callbacks)
            self._behavior.start()
            self._policy, self._step = policy_of(learner), learner.step
            self._reader = TrajectoryReader(spec, self._policy.state_size)
            self._stats_reporter = _IncomingStats(learner)
        return BridgePolicy(behavior_spec, self.trainer_settings.network_settings, self._policy, self._run)

    def add_policy(self, parsed_behavior_id: Any, policy: BridgePolicy) -> None:
        """Register a team's policy under its behaviour id, where ML-Agents looks it up."""
        self.policies[parsed_behavior_id.behavior_id] = policy

    @cpu_by_default()
    def advance(self) -> None:
        """Learn from the trajectories that have arrived, and give the policy the newest weights."""
        read = [self._reader.read(queue.get_nowait()) for queue in self.trajectory_queues for _ in range(queue.qsize())]
        chunks = [chunk for chunk in read if chunk is not None]
        self._stats_reporter.scene.flush()
        self._behavior.learn(transitions.join(chunks) if chunks else None)
        self._policy.refresh(self._learner.snapshot())
        self._step = self._learner.step

    def end_episode(self) -> None:
        """Forget the running episodes, because ML-Agents is resetting the scene."""
        self._reader.forget_episodes()

    @cpu_by_default()
    def save_model(self) -> None:
        """Save and export the behaviour as training ends, name the model to ship, and log the verdict."""
        if self.policies:
            self._behavior.close()
            self._diagnosis.conclude(self._choice.choose("the host loop cannot play one"))
