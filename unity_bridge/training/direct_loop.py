"""The direct loop: one Collector and a Learner per behaviour, taking turns in one process."""

import contextlib
import functools
import logging
from collections.abc import Iterator, Mapping
from typing import Protocol

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics.logger import Packet
from unity_bridge.training.acting import EXAMINED, ActorCopy, Decider
from unity_bridge.training.collector import Collector
from unity_bridge.training.examiner import Examiner
from unity_bridge.training.learner import Learner
from unity_bridge.training.progress import Progress
from unity_bridge.training.run import Run
from unity_bridge.training.stopping import stop_on_signals
from unity_bridge.wire.players import EditorStopped, Launch, Players

log = logging.getLogger(__name__)

LESSONS = "lessons"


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
        self._run, self._launch, self._curriculum = run, launch, curriculum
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
        return bool(self.learners) and all(learner.finished for learner in self.learners.values())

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

    def _deliver(
        self,
        transitions: Mapping[str, Transitions],
        scene_stats: Packet,
        lost_a_player: bool,
        collector: int | None = None,
    ) -> None:
        for name, learner in list(self.learners.items()):  # an evaluation may meet a new behaviour
            learner.summaries.lessons = self._curriculum.lessons()
            learner.summaries.logger.merge(scene_stats)
            if name in transitions:
                learner.learn(transitions[name], collector)
            if lost_a_player:
                learner.save()
        changed, must_reset = self._curriculum.advance(self.learners)
        if changed:
            self._set_parameters(self._curriculum.parameters(), must_reset)


class DirectLoop(Loop):
    @contextlib.contextmanager
    def _players_running(self) -> Iterator[None]:
        with contextlib.closing(Players(self._launch, self._curriculum.parameters())) as players:
            self._actors: dict[str, ActorCopy] = {}
            self._collector = Collector(players, self._decider_for, self._run.config.bridge.lockstep)
            if self._examiner is not None and self._launch.build is None:
                self._examiner.borrow(self._collector)
            yield

    def _decider_for(self, spec: BehaviorSpec, team: int) -> Decider:
        if spec.name not in self._actors:
            self._actors[spec.name] = self._learner_for(spec).actor_copy()
        return self._actors[spec.name]

    def _take_turn(self) -> None:
        wanted = {name: learner.wanted() for name, learner in self.learners.items() if not learner.finished}
        harvest = self._collector.collect(wanted)
        self._run.seconds.log_dict(harvest.seconds, reduce="lifetime_sum")
        transitions = harvest.transitions
        if self._examiner is not None:  # the Editor may still have owed an answer when the evaluation ended
            kept = {name: data.rows(data.policy_version != EXAMINED) for name, data in transitions.items()}
            transitions = {name: data for name, data in kept.items() if data.size}
        self._deliver(transitions, harvest.scene_stats, harvest.lost_a_player)
        for name, actor in self._actors.items():
            actor.load(self.learners[name].snapshot())

    def _set_parameters(self, parameters: bytes, reset: bool) -> None:
        self._collector.set_parameters(parameters, reset)
