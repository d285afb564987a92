"""The direct loop: one Collector and a Learner per behaviour, in one process."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Iterator, Mapping
from typing import Protocol

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.training.acting import EXAMINED, ActorCopy, Decider
from unity_bridge.training.collector import Collector, Harvest
from unity_bridge.training.examiner import Examiner
from unity_bridge.training.image_layout import folders_learned_as_sent
from unity_bridge.training.latecomers import Latecomers
from unity_bridge.training.learner import Learner
from unity_bridge.training.meanwhile import Meanwhile
from unity_bridge.training.progress import Progress
from unity_bridge.training.run import Run
from unity_bridge.training.saved_learner import LESSONS
from unity_bridge.training.stopping import stop_on_signals
from unity_bridge.wire.players import EditorStopped, Launch, Players

log = logging.getLogger(__name__)


class Curriculum(Protocol):
    """The environment parameters, and the lessons that change them."""

    def parameters(self) -> bytes: ...

    def lessons(self) -> Mapping[str, float]: ...

    def go_to(self, lessons: Mapping[str, float]) -> None: ...

    def lesson_length(self, behavior: str) -> int: ...

    def advance(self, learners: Mapping[str, Learner]) -> tuple[bool, bool]:
        """Whether a lesson changed, and whether the scene must then be reset."""


class Loop:
    """The Learners' side of a run. A subclass says where the Collectors are."""

    def __init__(self, run: Run, launch: Launch, curriculum: Curriculum) -> None:
        self.learners: dict[str, Learner] = {}
        if run.resume:
            launch = dataclasses.replace(launch, learned_as_sent=folders_learned_as_sent(run.folder))
        self._run, self._launch, self._curriculum = run, launch, curriculum
        self._met: set[str] = set()
        self._latecomers = Latecomers(run)
        self._idle_decisions = 0  # of behaviours that have finished
        self._closing = contextlib.ExitStack()
        self._examiner: Examiner | None = None
        if run.training and (evaluation := run.config.bridge.evaluates):
            self._examiner = Examiner(evaluation, run, self._learner_for, curriculum.parameters)

    def train(self) -> None:
        """Until every behaviour has finished, or a stop is asked for. What was learned is saved in any case."""
        run = self._run
        # The Learners save before the players go.
        with stop_on_signals(run.stop), self._players_running(), self._closing:
            if self._examiner is not None and self._launch.build is not None:
                self._examiner.start_player(self._launch, self._closing)
            with contextlib.closing(Progress(run.training)) as progress, contextlib.suppress(EditorStopped):
                while not run.stop.is_set() and not self._all_finished():
                    self._take_turn()
                    progress.show(self.learners.values())
            if absent := [name for name in run.config.ours if name is not None and name not in self.learners]:
                log.info("Not trained, as no agent of theirs appeared: %s.", ", ".join(absent))
            if run.stop.is_set():
                log.info(
                    "Stopping as asked.%s", " --resume goes on from here." if run.training and self.learners else ""
                )

    def _players_running(self) -> contextlib.AbstractContextManager[None]:
        raise NotImplementedError

    def _take_turn(self) -> None:
        raise NotImplementedError

    def _set_parameters(self, parameters: bytes, reset: bool) -> None:
        raise NotImplementedError

    def _all_finished(self) -> bool:
        learners = self.learners.values()
        if not learners or not all(learner.finished for learner in learners):
            return False
        any_learns = any(each.settings.learns for each in learners)
        return not self._latecomers.are_awaited(self.learners, any_learns, self._idle_decisions)

    def _learner_for(self, spec: BehaviorSpec) -> Learner:
        if spec.name not in self.learners:
            learner = self.learners[spec.name] = Learner(spec, self._run, self._curriculum.lesson_length(spec.name))
            self._closing.callback(learner.finish)
            learner.also_saved[LESSONS] = lambda: dict(self._curriculum.lessons())
            self._resume_lessons(learner.restored.get(LESSONS, {}))
            if self._examiner is not None:
                learner.judge.examine = functools.partial(self._examiner.examine, learner)
        return self.learners[spec.name]

    def _resume_lessons(self, saved: Mapping[str, float]) -> None:
        """The host's status file has them too, but it may be lost, or older than the checkpoint."""
        now = self._curriculum.lessons()
        if ahead := {name: lesson for name, lesson in saved.items() if lesson > now.get(name, lesson)}:
            self._curriculum.go_to(ahead)
            self._set_parameters(self._curriculum.parameters(), reset=True)

    def _deliver(self, harvest: Harvest, collector: int | None = None) -> None:
        if len(self._met) < len(self.learners):
            self._run.config.warn_of_mistyped_names(set(self.learners) - self._met, self.learners)
            self._met = set(self.learners)
        for name, learner in list(self.learners.items()):  # an evaluation may meet a new behaviour
            learner.summaries.lessons = self._curriculum.lessons()
            learner.summaries.logger.merge(harvest.scene_stats)
            if name in harvest.transitions:
                learner.learn(harvest.transitions[name], collector)
                self._idle_decisions += harvest.transitions[name].size * learner.finished
            learner.check_clock()
            if harvest.lost_a_player:
                learner.save()
        changed, must_reset = self._curriculum.advance(self.learners)
        if changed:
            self._set_parameters(self._curriculum.parameters(), must_reset)


class DirectLoop(Loop):
    @contextlib.contextmanager
    def _players_running(self) -> Iterator[None]:
        config, threaded = self._run.config, self._run.training and self._run.config.threaded
        with contextlib.ExitStack() as stack:
            players = stack.enter_context(contextlib.closing(Players(self._launch, self._curriculum.parameters())))
            self._actors: dict[str, ActorCopy] = {}
            self._collector = Collector(players, self._decider_for, config.bridge.lockstep, answers_at_once=threaded)
            self._meanwhile: Meanwhile | None = None
            if threaded:
                self._meanwhile = stack.enter_context(contextlib.closing(Meanwhile(self._collector, self.learners)))
            if self._examiner is not None and self._launch.build is None:
                self._examiner.borrow(self._collector)
            yield

    def _decider_for(self, spec: BehaviorSpec, team: int) -> Decider:
        if spec.name not in self._actors:
            learner = self._learner_for(spec)
            self._actors[spec.name] = learner.actor_copy()
            if self._meanwhile is not None:  # `Learner.lead` bounds the lag, so nothing need be dropped
                learner.meanwhile, learner.max_lag = self._meanwhile.collecting, math.inf
        return self._actors[spec.name]

    def _take_turn(self) -> None:
        wanted = {name: learner.wanted() for name, learner in self.learners.items() if not learner.finished}
        harvest = self._collector.collect(wanted)
        self._run.seconds.log_dict(harvest.seconds, reduce="lifetime_sum")
        if self._examiner is not None and self._launch.build is None:
            # The Editor may still have owed an answer when the evaluation ended.
            kept = {name: data.rows(data.policy_version != EXAMINED) for name, data in harvest.transitions.items()}
            harvest = harvest._replace(transitions={name: data for name, data in kept.items() if data.size})
        self._deliver(harvest)
        if self._meanwhile is not None:
            self._meanwhile.raise_failure()
        for name, actor in self._actors.items():
            actor.load(self.learners[name].snapshot())

    def _set_parameters(self, parameters: bytes, reset: bool) -> None:
        self._collector.set_parameters(parameters, reset)
