"""The host loop: an ordinary Trainer and Policy around the same Learner that the direct loop feeds."""

from typing import Any

import numpy as np
from mlagents.trainers.action_info import ActionInfo
from mlagents.trainers.behavior_id_utils import get_global_agent_id
from mlagents.trainers.policy import Policy
from mlagents.trainers.torch_entities.action_log_probs import LogProbsTuple
from mlagents.trainers.trainer import Trainer
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod

from unity_bridge.experience import transitions
from unity_bridge.experience.screening import LARGEST
from unity_bridge.experience.steps import Views
from unity_bridge.host.session import current_session
from unity_bridge.host.status import lessons_of
from unity_bridge.host.trajectories import TrajectoryReader, spec_from_host
from unity_bridge.metrics import pace, translation
from unity_bridge.training.acting import ActorCopy
from unity_bridge.training.collector import warn_of_blind_cameras
from unity_bridge.training.latecomers import Latecomers
from unity_bridge.training.learner import Learner
from unity_bridge.training.progress import Progress
from unity_bridge.training.run import Run
from unity_bridge.training.saved_learner import LESSONS
from unity_bridge.training.scene_stats import SceneStats
from unity_bridge.wire.side_channels import Stat


class BridgePolicy(Policy):
    def __init__(self, behavior_spec: Any, network_settings: Any, actor: ActorCopy, run: Run) -> None:
        super().__init__(run.seed, behavior_spec, network_settings)
        self.use_recurrent, self.m_size = actor.state_size > 0, actor.state_size
        self._actor, self._run = actor, run

    def get_action(self, decision_requests: Any, worker_id: int = 0) -> Any:
        count = len(decision_requests)
        if not count:
            return ActionInfo.empty()
        with self._run.seconds.log_time(pace.ACTING, reduce="lifetime_sum"):
            agents = [get_global_agent_id(worker_id, int(agent)) for agent in decision_requests.agent_id]
            forbidden = decision_requests.action_mask
            mask = np.ones((count, 0), bool) if forbidden is None else ~np.concatenate(forbidden, axis=1)
            sensors = tuple(np.clip(values, -LARGEST, LARGEST) for values in decision_requests.obs)
            decisions = self._actor.decide(Views(sensors, mask, self.retrieve_memories(agents)))
        if self.use_recurrent:
            self.save_memories(agents, decisions.memory)
        action = ActionTuple(*decisions.action)
        # The one field that the host carries into a trajectory unread.
        notes = np.column_stack([decisions.log_prob, np.full(count, self._actor.version)]).astype(np.float32)
        outputs = {"action": action, "log_probs": LogProbsTuple(continuous=notes)}
        return ActionInfo(action, ActionTuple(*decisions.for_unity), outputs, list(decision_requests.agent_id))


class _IncomingStats:
    """Takes the place of the trainer's StatsReporter, to which the host hands the scene's statistics and lessons."""

    def __init__(self, learner: Learner) -> None:
        self._summaries = learner.summaries
        self.scene = SceneStats(learner.summaries.logger)

    def add_stat(self, key: str, value: float, aggregation: Any = StatsAggregationMethod.AVERAGE) -> None:
        if key != translation.LENGTH:  # the Learner counts that itself, and not one short
            self.scene.record(Stat(key, value, aggregation.name.lower()))

    def set_stat(self, key: str, value: float) -> None:
        if key.startswith(translation.LESSON_PREFIX):
            self._summaries.lessons = {**self._summaries.lessons, key.removeprefix(translation.LESSON_PREFIX): value}
        else:
            self.add_stat(key, value, StatsAggregationMethod.MOST_RECENT)


class BridgeTrainer(Trainer):
    _learner: Learner  # from the first policy on

    def __init__(
        self, name: str, lesson_length: int, settings: Any, training: bool, load: bool, seed: int, path: str
    ) -> None:
        super().__init__(name, settings, training, load, path, lesson_length)
        session = current_session()
        assert session is not None, "the stats-writer hook opens the session before the host makes a trainer"
        session.config.require_possible_loop("this version of ML-Agents is not recognised")
        self._session, self._lesson_length = session, lesson_length
        self._threaded = False
        run = session.run
        self._latecomers, self._idle = Latecomers(run), 0
        run.seed, run.on_host_loop = int(seed), True
        run.other_seconds = lambda: {pace.WAITING: session.stock_stats.time_spent()[pace.WAITING]}

    @property
    def should_still_train(self) -> bool:
        if not (self.policies and self._learner.finished):
            return self.is_training
        met = self._session.stock_stats.trainers
        return self._latecomers.are_awaited(met or [self.brain_name], any_learns=True, idle_decisions=self._idle)

    def create_policy(self, parsed_behavior_id: Any, behavior_spec: Any) -> BridgePolicy:
        if not self.policies:
            spec = spec_from_host(self.brain_name, behavior_spec)
            if self._session.options.engine_settings.no_graphics:
                warn_of_blind_cameras(spec)
            self._learner = learner = Learner(spec, self._session.run, self._lesson_length)
            self._actor = learner.actor_copy()
            self._reader = TrajectoryReader(spec, self._actor.state_size)
            self._stats_reporter = _IncomingStats(learner)
            self._step, self._reward_buffer = learner.step, learner.lesson_rewards
            self._progress = Progress(self.is_training)
            learner.also_saved[LESSONS] = lambda: lessons_of(self._session.options.environment_parameters)
        return BridgePolicy(behavior_spec, self.trainer_settings.network_settings, self._actor, self._session.run)

    def add_policy(self, parsed_behavior_id: Any, policy: BridgePolicy) -> None:
        self.policies[parsed_behavior_id.behavior_id] = policy

    def advance(self) -> None:
        read = [self._reader.read(queue.get_nowait()) for queue in self.trajectory_queues for _ in range(queue.qsize())]
        chunks = [chunk for chunk in read if chunk is not None]
        self._stats_reporter.scene.flush()
        if chunks:
            self._learner.learn(transitions.join(chunks))
            self._actor.load(self._learner.snapshot())
            self._step = self._learner.step
            self._idle += sum(chunk.size for chunk in chunks) * self._learner.finished
        self._learner.check_clock()
        self._progress.show([self._learner])

    def end_episode(self) -> None:
        self._reader.forget_episodes()

    def save_model(self) -> None:
        if self.policies:
            self._progress.close()
            self._learner.finish()
