"""Decides when a student is taught, how hard, and when it has learned what it can."""

import math

import numpy as np
import torch
from torch import Tensor

from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.teachers import Teacher
from unity_bridge.learning.teaching import Teaching
from unity_bridge.networks.actor import Actor

ROUND, STEPS_PER_ROUND, RATE = 1000, 300, 3e-3  # A round of teaching has these decisions and gradient steps.
CLOSE_ENOUGH = 0.02  # Teaching ends at this distance between the actions, or once that has stopped falling.
STALLED = 0.9  # It has stopped falling if it stays above this share of what it was.
FEWEST_ROUNDS, PATIENCE, MOST_ROUNDS = 4, 3, 50
FEWEST_AGE = 50  # With many agents, the first rounds see only the first few decisions of their episodes.


class Course:
    """Has a teacher teach a student in rounds, for `most_decisions` at most."""

    def __init__(
        self, student: Actor, teacher: Teacher, device: torch.device, random: np.random.Generator, most_decisions: float
    ) -> None:
        self._teaching, self._normalizer = Teaching(student, teacher, device, random), student.normalizer
        self._left, self._has_seen_ages = most_decisions, False
        self._round_size = max(min(ROUND, int(most_decisions / FEWEST_ROUNDS)), 1)
        self._distances: list[float] = []
        self.is_over = False

    @property
    def distance(self) -> float:
        """How far the student's actions are from the teacher's."""
        return self._teaching.distance()

    def wanted(self) -> int:
        """Return the number of decisions until the next round."""
        return max(self._round_size - self._teaching.unlabelled, 1)

    def learn(self, data: Transitions) -> Tensor | None:
        """Take in rows. If they complete a round, teach it and return its loss."""
        # The student's scales must settle now. If they moved after the last round, it would play differently.
        self._normalizer.update(data.observations.sensors, data.obs_index)
        self._teaching.add(data)
        self._left -= data.size
        self._has_seen_ages |= bool(data.ending.any() or data.step.max() >= FEWEST_AGE)
        if self._teaching.unlabelled < self._round_size:
            return None
        (distances := self._distances).append(self._teaching.label())
        has_stalled = min(distances[-PATIENCE:]) > STALLED * min(distances[:-PATIENCE], default=math.inf)
        is_done = len(distances) >= FEWEST_ROUNDS and (distances[-1] < CLOSE_ENOUGH or has_stalled)
        self.is_over = (is_done and self._has_seen_ages) or self._left <= 0 or len(distances) >= MOST_ROUNDS
        loss, before = self._lesson(distances[-1]), distances[-1]
        # A short run has few rounds, so the last one goes on for as long as that helps.
        while self.is_over and CLOSE_ENOUGH < (now := self._teaching.distance()) < STALLED * before:
            loss, before = self._lesson(now), now
        return loss

    def _lesson(self, distance: float) -> Tensor:
        """A student that is nearly right needs small steps. Large ones would spoil it for the states not yet seen."""
        rate = RATE * min(distance / (5 * CLOSE_ENOUGH), 1)
        return self._teaching.learn(rate * (1 - step / STEPS_PER_ROUND) for step in range(STEPS_PER_ROUND))
