"""The environment parameters, and the lessons that change them.

It differs from ML-Agents' in two ways, so that no lesson is passed unearned. Smoothing starts from a lesson's first
measure, and not from 0 or the lesson before. An episode counts only if it began in the current lesson.
"""

import logging
import math
import statistics
from collections import deque
from collections.abc import Mapping

from unity_bridge.config.parameters import (
    ELO_MEASURE,
    GROUP_MEASURE,
    CompletionCriteria,
    Curricula,
    criteria_of,
    seeded,
)
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.running.callbacks.status import TrainingStatus
from unity_bridge.wire.side_channels import encode_parameters

log = logging.getLogger(__name__)

SMOOTHING = 0.25  # This is the weight of a measure's past.


class Curriculum(Callback):
    """Decides when a lesson is passed. `status` keeps the current lessons, for summaries, checkpoints and a resume."""

    def __init__(self, curricula: Curricula, seed: int, status: TrainingStatus) -> None:
        self._curricula, self._status = seeded(curricula, seed), status
        # The latest rewards are kept by behaviour, and by whether they are its group's.
        self._returns: dict[tuple[str, bool], deque[float]] = {}
        self._smoothed: dict[str, float] = {}
        self._steps: list[int] = []
        for criteria in criteria_of(curricula):
            same = [each.min_lesson_length for each in criteria_of(curricula) if each.behavior == criteria.behavior]
            self._returns[criteria.behavior, criteria.measure == GROUP_MEASURE] = deque(maxlen=max(1, *same))
        for name, number in status.lessons().items():
            self._announce(name, number)
        self._parameters = self._encoded()

    def parameters(self) -> bytes:
        """Return the current lessons' values, as the side channel carries them."""
        return self._parameters

    def _encoded(self) -> bytes:
        return encode_parameters({name: self._curricula[name][n].value for name, n in self._status.lessons().items()})

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        """Note the rewards of the episodes that count toward a lesson."""
        for (behavior, of_group), returns in self._returns.items():
            if behavior == learner.name:
                returns.extend((data.group if of_group else data).episode_return[data.ends_in_lesson].tolist())

    def advance(self, learners: Mapping[str, Learner], elo: Mapping[str, float]) -> tuple[bool, bool]:
        """Pass the lessons that are done. Return whether any changed, and whether the scene must then be reset."""
        changed = must_reset = False
        # Rewards are smoothed per call, and calls with no news come by the clock.
        if not self._returns or self._steps == (steps := [learner.step for learner in learners.values()]):
            return False, False
        self._steps = steps
        for name, number in self._status.lessons().items():
            lessons = self._curricula[name]
            criteria = lessons[number].completion_criteria if number + 1 < len(lessons) else None
            learner = criteria and learners.get(criteria.behavior)
            if criteria and learner and self._is_met(name, criteria, learner, elo):
                self._status.set_lesson(name, number + 1)
                self._announce(name, number + 1)
                changed, must_reset = True, must_reset or criteria.require_reset
        if changed:
            self._parameters = self._encoded()
            self._smoothed.clear()
            for returns in self._returns.values():
                returns.clear()
        return changed, must_reset

    def _is_met(self, parameter: str, criteria: CompletionCriteria, learner: Learner, elo: Mapping[str, float]) -> bool:
        returns = self._returns[criteria.behavior, criteria.measure == GROUP_MEASURE]
        if len(returns) < criteria.min_lesson_length:
            return False
        if criteria.measure == "progress":
            return learner.step / max(learner.settings.max_steps, 1) > criteria.threshold
        if criteria.measure == ELO_MEASURE:  # A rating is smooth already.
            return elo.get(learner.name, -math.inf) > criteria.threshold
        if not returns:
            return False
        measure = statistics.fmean(returns)
        if criteria.signal_smoothing:
            past = self._smoothed.get(parameter, measure)
            measure = self._smoothed[parameter] = SMOOTHING * past + (1 - SMOOTHING) * measure
        return measure > criteria.threshold

    def _announce(self, parameter: str, number: int) -> None:
        lesson = self._curricula[parameter][number]
        if len(self._curricula[parameter]) == 1:
            log.info("Parameter '%s' has value '%s'.", parameter, lesson.value)
            return
        log.info("Parameter '%s' is in lesson '%s' and has value '%s'.", parameter, lesson.name, lesson.value)
