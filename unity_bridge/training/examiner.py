"""Deterministic episodes between spells of training.

With a build they run in one more player, so that training's own episodes go on undisturbed. The Editor is the only
player that there is, so it is reset before and after.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Callable

import numpy as np

from unity_bridge.common.errors import PlayerError
from unity_bridge.config.judging import EvaluationSettings
from unity_bridge.experience.scores import FirstEpisodes, Score
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import TRUNCATED
from unity_bridge.training.acting import EXAMINED, ActorCopy, Snapshot
from unity_bridge.training.collector import MAX_EXCHANGES, Collector
from unity_bridge.training.learner import Learner
from unity_bridge.training.run import Run
from unity_bridge.wire.players import Launch, Players

log = logging.getLogger(__name__)

EXCHANGES_PER_DECISION = 20  # the most that a slow agent is waited for, among quicker ones


def examiners_launch(launch: Launch) -> Launch:
    return dataclasses.replace(
        launch,
        numbers=(max(launch.numbers) + 1,),
        no_graphics_monitor=False,
        no_graphics=launch.no_graphics or launch.no_graphics_monitor,
    )


class Examiner:
    def __init__(
        self,
        settings: EvaluationSettings,
        run: Run,
        learner_for: Callable[[BehaviorSpec], Learner],
        parameters: Callable[[], bytes],
    ) -> None:
        self._settings, self._run, self._learner_for, self._parameters = settings, run, learner_for, parameters
        self._actors: dict[Learner, ActorCopy] = {}
        self._collector: Collector | None = None
        self._is_borrowed = False

    def start_player(self, launch: Launch, closing: contextlib.ExitStack) -> None:
        players = closing.enter_context(contextlib.closing(Players(examiners_launch(launch), self._parameters())))
        self._collector = Collector(players, self._actor_for)

    def borrow(self, collector: Collector) -> None:
        self._collector, self._is_borrowed = collector, True

    def _actor_for(self, spec: BehaviorSpec, team: int) -> ActorCopy:
        learner = self._learner_for(spec)
        if learner not in self._actors:
            self._actors[learner] = learner.actor_copy("best")
            self._actors[learner].version = EXAMINED
        return self._actors[learner]

    def examine(self, learner: Learner) -> list[Score] | None:
        """Every behaviour plays at its best, and this one is scored. None if the episodes could not be finished."""
        collector = self._collector
        if collector is None:
            return None
        for each, actor in self._actors.items():
            actor.replace(Snapshot(EXAMINED, each.snapshot().tensors))
        trainings = collector.decider_for
        collector.recast(self._actor_for)
        collector.set_parameters(self._parameters(), reset=True)
        try:
            return self._play(collector, learner.name)
        except PlayerError as error:
            if self._is_borrowed:
                raise
            log.warning("Training goes on without evaluation. %s", error)
            self._collector = None
            return None
        finally:
            collector.recast(trainings)
            collector.set_parameters(self._parameters(), reset=True)

    def _play(self, collector: Collector, behavior: str) -> list[Score] | None:
        settings, episodes, waited = self._settings, None, 0
        while not self._run.stop.is_set():
            harvest = collector.collect({})
            waited += bool(harvest.transitions)
            if harvest.lost_a_player or waited > settings.max_length * EXCHANGES_PER_DECISION / MAX_EXCHANGES + 1:
                why = "its player was lost" if harvest.lost_a_player else "an episode was never seen to end"
                log.warning("%s: this evaluation is left out, because %s.", behavior, why)
                break
            if (data := harvest.transitions.get(behavior)) is None or collector.is_resetting:
                continue
            episodes = episodes or FirstEpisodes(settings.episodes, collector.first_stream_since_reset(behavior))
            data = data.rows(data.step < settings.max_length)
            before = len(episodes.scores)
            episodes.add(data._replace(ending=np.where(data.step + 1 == settings.max_length, TRUNCATED, data.ending)))
            if episodes.done:
                return episodes.scores
            waited *= len(episodes.scores) == before
        return None
