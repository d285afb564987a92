"""A whole run, in the order in which it happens."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.local_sampler import LocalSampler
from unity_bridge.collecting.policies import Policy, TorchPolicy, ZeroPolicy
from unity_bridge.collecting.sampler import SampleBatch, Sampler
from unity_bridge.common.errors import SceneError
from unity_bridge.envs.source import EnvSource
from unity_bridge.evaluation.episode_runner import EpisodeRunner, Side
from unity_bridge.evaluation.episodes import EpisodesAbandoned
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.running.auto_choice import AutoChoice
from unity_bridge.running.behavior import Behavior
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.callbacks.early_stop import EarlyStopCallback
from unity_bridge.running.callbacks.evaluation import EvaluationCallback
from unity_bridge.running.callbacks.model_choice import ModelChoice
from unity_bridge.running.callbacks.rating import RatingCallback
from unity_bridge.running.curriculum import Curriculum
from unity_bridge.running.evaluator import Evaluator
from unity_bridge.running.late_behaviors import LateBehaviors
from unity_bridge.running.overlap import Overlap
from unity_bridge.running.policies import policy_of
from unity_bridge.running.scouting import Scout
from unity_bridge.running.self_play import SelfPlay
from unity_bridge.wire.players import EditorStopped, LaunchOptions
from unity_bridge.wire.ports import any_free_port

log = logging.getLogger(__name__)

# This makes a Sampler whose players are in other processes. It is given the environment parameters as bytes, and
# the Learners by name. A behaviour is among those once the Runner has had the batch that names it as new.
WorkerSampler = Callable[[Run, LaunchOptions, bytes, Mapping[str, Learner]], Sampler]


class Runner:
    """Trains every behaviour of a scene. The players are in this process, unless `workers` makes another Sampler."""

    _sampler: Sampler  # It lasts as long as `run` does.

    def __init__(
        self,
        run: Run,
        env: EnvSource,
        curriculum: Curriculum,
        callbacks: Sequence[Callback] = (),
        workers: WorkerSampler | None = None,
        learner_type: type[Learner] = Learner,
    ) -> None:
        self.learners: dict[str, Learner] = {}
        self.self_play = SelfPlay(run)
        self._run, self._curriculum, rating = run, curriculum, RatingCallback(run, self.self_play, self._open_runner)
        self._env = dataclasses.replace(env, has_rivals=any(each.self_play for each in run.config.ours.values()))
        self._workers, self._learner_type = workers, learner_type
        self._behaviors: list[Behavior] = []
        self._policies: dict[str, TorchPolicy] = {}
        self._late_behaviors, self._diagnosis = LateBehaviors(run), Diagnosis(run)
        self._choice = ModelChoice(run, rating.yardstick)
        self._auto, self._scouts = AutoChoice(run), dict[str, Scout]()
        self._overlap = Overlap(run, self.learners, self._auto.wants_threads, has_players=env.make_env is None)
        self._callbacks = [
            self._auto,
            curriculum,
            self.self_play,
            rating,
            EarlyStopCallback(run),
            self._choice,
            self._diagnosis,
            *callbacks,
        ]
        self._players = contextlib.ExitStack()

    def run(self) -> dict[str, Path]:
        """Train, save and choose the models, and return those. It saves after a crash or Ctrl+C too."""
        with self._players:
            self.start_players()
            obstacle: str | None = "the run has failed"  # This says why there can be no play-off.
            try:
                try:
                    self.train()
                finally:
                    self.save_all()
                obstacle = None
                self._explain_ending()
            except EditorStopped:
                obstacle = "the Editor has left Play mode"
            finally:
                choices = self._choice.choose(obstacle or self._open_runner)
                self._diagnosis.conclude(choices)
        return self._choice.models

    def train(self) -> None:
        """Collect and learn in turn, until every behaviour has finished or a stop is asked for."""
        while not self._run.stop.is_set() and not self._all_finished():
            for batch in self._sampler.sample({each.name: each.wanted() for each in self._unfinished()}):
                self._run.seconds.log_dict(batch.seconds, reduce="lifetime_sum")
                self.add_behaviors(self.known_behaviors(batch))
                batch = batch.under(self._curriculum.parameters())
                self.self_play.rate_games(batch)
                for behavior in self._behaviors:
                    behavior.learner.summaries.logger.merge(batch.scene_stats)
                    behavior.learn(batch.training_rows(behavior.learner.name), batch.worker)
                    if batch.lost_a_player:
                        behavior.save()
                self.advance_lessons_and_teams()
                self.refresh_policies()

    def start_players(self) -> None:
        """Start the players for training, and the one for evaluation."""
        run, parameters = self._run, self._curriculum.parameters()
        if self._workers is not None:
            self._sampler = self._workers(run, self._env.launch, parameters, self.learners)
        else:
            pool, threaded = self._env.open(parameters), run.training and run.config.threaded
            self._sampler = LocalSampler(pool, self._policy_for, run.config.bridge.lockstep, threaded, parameters)
            self._sampler.collector.referee = self.self_play.referee if self._env.has_rivals else None
        self._players.callback(self._sampler.close)
        if run.training and run.config.bridge.evaluates:
            evaluator = Evaluator(run, self._env, self._sampler, self.learners, self._curriculum.parameters)
            self._players.callback(evaluator.close)
            # It comes first, because the stop rules and the reports read what it adds to a summary.
            self._callbacks.insert(0, EvaluationCallback(run, evaluator.play, self._choice.best))

    def known_behaviors(self, batch: SampleBatch) -> list[BehaviorSpec]:
        """Return the behaviours that can now be built. One whose method depends on its turns is first watched."""
        known = []
        for spec in (each for each in batch.new_behaviors if each.name not in {*self.learners, *self._scouts}):
            if self._auto.needs_random_play(spec):
                self._scouts[spec.name] = Scout(spec, self._run)
            else:
                known.append(spec)
        for scout in self._scouts.values():
            scout.watch(batch.transitions)
        # The sides of a game are built together, so that none trains against random play.
        is_over = all(scout.is_done for scout in self._scouts.values())
        return known + [scout.spec for scout in self._scouts.values() if is_over]

    def add_behaviors(self, specs: Sequence[BehaviorSpec]) -> None:
        """Choose the method of each new behaviour, and build and start its Learner and its policy."""
        run = self._run
        for spec in specs:
            self._require_own_folder(spec.name)
            spec = dataclasses.replace(spec, gym_spaces=spec.gym_spaces or self._env.gym_spaces)
            scout = self._scouts.pop(spec.name, None)
            plan = self._auto.plan_for(spec, scout.result() if scout else None)
            learner = self._learner_type(spec, run, self._callbacks, self._sampler.max_lag, self._during_update, plan)
            (behavior := Behavior(learner, run, self._callbacks)).start()
            self._behaviors.append(behavior)
            self.learners[spec.name], self._policies[spec.name] = learner, policy_of(learner)
        if specs:
            run.config.warn_of_mistyped_names({spec.name for spec in specs}, self.learners)
            self._sampler.reassign_policies()  # A resumed behaviour may have changed which team learns.

    def advance_lessons_and_teams(self) -> None:
        """Move on to the next lesson, and let another team learn, where either is due."""
        has_new_lesson, must_reset = self._curriculum.advance(self.learners, self.self_play.ratings())
        if has_new_team := self.self_play.advance():
            self._sampler.reassign_policies()
        if has_new_lesson or has_new_team:
            # A change of teams resets the scene, so that no episode is half one policy's and half another's.
            self._sampler.set_parameters(self._curriculum.parameters(), reset=must_reset or has_new_team)

    def refresh_policies(self) -> None:
        """Give the acting policies the newest weights."""
        for name, policy in self._policies.items():
            policy.refresh(self.learners[name].snapshot())

    def save_all(self) -> None:
        """Save every behaviour, even if saving one of them fails."""
        with contextlib.ExitStack() as saving:
            for behavior in self._behaviors:
                saving.callback(behavior.close)

    def _open_runner(self) -> EpisodeRunner:
        parameters = self._curriculum.parameters()
        sides = {name: Side(each.agent.actor, each.acting_device) for name, each in self.learners.items()}
        if isinstance(self._sampler, LocalSampler):
            return EpisodeRunner(self._sampler.collector, parameters, sides)
        if self._env.is_editor:
            raise EpisodesAbandoned("a worker has the Editor")
        self._players.close()  # The workers would go on taking the cores.
        env = self._env.for_evaluation()
        pool = env.with_launch(ports=dict.fromkeys(env.launch.numbers, any_free_port())).open(parameters)
        self._players.callback(pool.close)
        return EpisodeRunner(Collector(pool, lambda spec, _: ZeroPolicy(spec)), parameters, sides)

    def _require_own_folder(self, name: str) -> None:
        """Windows and macOS take two names that differ only in case for one folder."""
        folder_of = self._run.metrics.folder_of
        for other in (each for each in self.learners if each.casefold() == name.casefold()):
            if folder_of(name).exists() and folder_of(name).samefile(folder_of(other)):
                raise SceneError(
                    f"The behaviours '{other}' and '{name}' would overwrite each other's models, because this disk "
                    "ignores case. Give one of them another Behavior Name in Unity."
                )

    def _policy_for(self, spec: BehaviorSpec, team: int) -> Policy:
        if spec.name in self._scouts:
            return self._scouts[spec.name].policy
        return self.self_play.opponent_for(spec.name, team) or self._policies[spec.name]

    def _during_update(self, learner: Learner, arriving: int) -> contextlib.AbstractContextManager[bool]:
        if self._scouts:
            return contextlib.nullcontext(False)
        return self._overlap.during_update(self._sampler, learner, arriving)

    def _unfinished(self) -> list[Learner]:
        return [learner for learner in self.learners.values() if not learner.finished]

    def _all_finished(self) -> bool:
        if not self.learners or self._scouts or self._unfinished():
            return False
        any_learns = any(each.settings.learns for each in self.learners.values())
        unused = sum(each.unused_decisions for each in self._behaviors)
        return not self._late_behaviors.are_awaited(self.learners, any_learns, unused)

    def _explain_ending(self) -> None:
        run = self._run
        if absent := [name for name in run.config.ours if name is not None and name not in self.learners]:
            log.info("Not trained, as no agent of theirs appeared: %s.", ", ".join(absent))
        if run.stop.is_set():
            log.info("Stopped as asked.%s", " --resume goes on from here." if run.training and self.learners else "")
