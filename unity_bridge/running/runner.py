"""The direct loop: a Sampler, and a Learner for each behaviour that appears."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from unity_bridge.checkpoints.image_layout import folders_learned_as_sent
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.local_sampler import LocalSampler
from unity_bridge.collecting.policies import Policy, TorchPolicy, ZeroPolicy
from unity_bridge.collecting.sampler import Sampler
from unity_bridge.common.errors import SceneError
from unity_bridge.envs.source import EnvSource
from unity_bridge.evaluation.arena import Arena
from unity_bridge.evaluation.episodes import EpisodesAbandoned
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.callbacks.early_stop import EarlyStopCallback
from unity_bridge.running.callbacks.evaluation import EvaluationCallback
from unity_bridge.running.callbacks.model_choice import ModelChoice
from unity_bridge.running.curriculum import Curriculum
from unity_bridge.running.evaluator import Evaluator
from unity_bridge.running.late_behaviors import LateBehaviors
from unity_bridge.running.policies import LearnerFor, policy_of
from unity_bridge.running.self_play import SelfPlay
from unity_bridge.wire.players import EditorStopped, LaunchOptions
from unity_bridge.wire.ports import any_free_port

log = logging.getLogger(__name__)

# Makes a Sampler whose players are in other processes. The bytes are the environment parameters.
WorkerSampler = Callable[[Run, LaunchOptions, bytes, LearnerFor], Sampler]


class Runner:
    """Building it starts the players, and `run` ends them."""

    def __init__(
        self,
        run: Run,
        env: EnvSource,
        curriculum: Curriculum,
        callbacks: Sequence[Callback] = (),
        workers: WorkerSampler | None = None,
    ) -> None:
        self.learners: dict[str, Learner] = {}
        if run.resume:
            env = env.with_launch(learned_as_sent=folders_learned_as_sent(run.folder))
        self._run, self._env, self._curriculum = run, env, curriculum
        self._policies: dict[str, TorchPolicy] = {}
        self._late_behaviors, self._checked_names = LateBehaviors(run), set[str]()
        self._choice, self._diagnosis, self._saving = ModelChoice(run), Diagnosis(run), contextlib.ExitStack()
        with contextlib.ExitStack() as stack:
            self._sampler = stack.enter_context(contextlib.closing(self._start_sampler(workers)))
            evaluation = None
            if run.training and run.config.bridge.evaluates:
                evaluator = Evaluator(run, env, self._sampler, self._learner_for, curriculum.parameters)
                stack.callback(evaluator.close)
                evaluation = EvaluationCallback(run, evaluator.play, self._choice.best)
            self._players = stack.pop_all()
        self.self_play = SelfPlay(run, self._sampler.reassign_policies)
        own = (curriculum, self.self_play, evaluation, EarlyStopCallback(run), self._choice, self._diagnosis)
        self._callbacks = [*filter(None, own), *callbacks]

    def run(self) -> dict[str, Path]:
        """Until every behaviour has finished, or a stop is asked for. Saves in any case, and returns the models."""
        sampler, curriculum, self_play = self._sampler, self._curriculum, self.self_play
        with self._players, self._choosing_models(), self._saving:  # they end from right to left
            while not self._run.stop.is_set() and not self._all_finished():
                for batch in sampler.sample({each.name: each.wanted() for each in self._unfinished()}):
                    batch = batch.under(curriculum.parameters())
                    self._run.seconds.log_dict(batch.seconds, reduce="lifetime_sum")
                    self._check_new_names()
                    self_play.rate_games(batch)

                    for learner in list(self.learners.values()):  # an evaluation may meet a new behaviour
                        learner.summaries.logger.merge(batch.scene_stats)
                        learner.learn(batch.training_rows(learner.name), batch.worker)  # updates, logs and saves
                        if batch.lost_a_player:
                            learner.save()

                    has_new_lesson, must_reset = curriculum.advance(self.learners, self_play.ratings())
                    has_new_team = self_play.advance()
                    if has_new_lesson or has_new_team:  # after a change of teams, no episode is half one policy's
                        sampler.set_parameters(curriculum.parameters(), reset=must_reset or has_new_team)
                    for name, policy in self._policies.items():
                        policy.refresh(self.learners[name].snapshot())
        return self._choice.models

    @contextlib.contextmanager
    def _choosing_models(self) -> Iterator[None]:
        arena: Callable[[], Arena] | str = "the run has failed"
        try:
            yield
            arena = self._open_arena
            self._explain_ending()
        except EditorStopped:
            arena = "the Editor has left Play mode"
        finally:
            self._diagnosis.conclude(self._choice.choose(arena))

    def _open_arena(self) -> Arena:
        parameters = self._curriculum.parameters()
        sides = {name: self.self_play.side_of(learner) for name, learner in self.learners.items()}
        if isinstance(self._sampler, LocalSampler):
            return Arena(self._sampler.collector, parameters, sides)
        if self._env.is_editor:
            raise EpisodesAbandoned("a worker has the Editor")
        self._players.close()  # the workers would go on taking the cores
        env = self._env.for_evaluation()
        pool = env.with_launch(ports=dict.fromkeys(env.launch.numbers, any_free_port())).open(parameters)
        collector = Collector(self._players.enter_context(contextlib.closing(pool)), lambda spec, _: ZeroPolicy(spec))
        return Arena(collector, parameters, sides)

    def _start_sampler(self, workers: WorkerSampler | None) -> Sampler:
        run, parameters = self._run, self._curriculum.parameters()
        if workers is not None:
            return workers(run, self._env.launch, parameters, self._learner_for)
        threaded = run.training and run.config.threaded
        pool = self._env.open(parameters)
        return LocalSampler(pool, self._policy_for, run.config.bridge.lockstep, threaded, parameters)

    def _learner_for(self, spec: BehaviorSpec) -> Learner:
        if spec.name not in self.learners:
            self._require_own_folder(spec.name)
            spec = dataclasses.replace(spec, gym_spaces=spec.gym_spaces or self._env.gym_spaces)
            learner = Learner(spec, self._run, self._callbacks, self._sampler.max_lag, self._during_update)
            self.learners[spec.name] = self._saving.enter_context(contextlib.closing(learner))
        return self.learners[spec.name]

    def _require_own_folder(self, name: str) -> None:
        """Windows and macOS take two names that differ only in case for one folder."""
        folder = self._run.metrics.folder_of(name)
        for other in self.learners:
            if (
                other.casefold() == name.casefold()
                and folder.exists()
                and folder.samefile(self._run.metrics.folder_of(other))
            ):
                raise SceneError(
                    f"The behaviours '{other}' and '{name}' would overwrite each other's models, because this disk "
                    "ignores case. Give one of them another Behavior Name in Unity."
                )

    def _policy_for(self, spec: BehaviorSpec, team: int) -> Policy:
        if spec.name not in self._policies:
            self._policies[spec.name] = policy_of(self._learner_for(spec))
        return self.self_play.opponent_for(spec.name, team) or self._policies[spec.name]

    def _during_update(self) -> contextlib.AbstractContextManager[bool]:
        return self._sampler.during_update({each.name: each.lead for each in self._unfinished()})

    def _unfinished(self) -> list[Learner]:
        return [learner for learner in self.learners.values() if not learner.finished]

    def _all_finished(self) -> bool:
        learners = self.learners
        if not learners or self._unfinished():
            return False
        any_learns = any(each.settings.learns for each in learners.values())
        unused = sum(each.unused_decisions for each in learners.values())
        return not self._late_behaviors.are_awaited(learners, any_learns, unused)

    def _check_new_names(self) -> None:
        if len(self._checked_names) < len(self.learners):
            self._run.config.warn_of_mistyped_names(set(self.learners) - self._checked_names, self.learners)
            self._checked_names = set(self.learners)

    def _explain_ending(self) -> None:
        run = self._run
        if absent := [name for name in run.config.ours if name is not None and name not in self.learners]:
            log.info("Not trained, as no agent of theirs appeared: %s.", ", ".join(absent))
        if run.stop.is_set():
            log.info("Stopped as asked.%s", " --resume goes on from here." if run.training and self.learners else "")
