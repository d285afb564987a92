"""Keeps the profile of a behaviour's scene, and notices when a resumed run meets another scene."""

import logging
from collections import deque
from typing import Any

from torch import Tensor

from unity_bridge.checkpoints.weights import weights_of
from unity_bridge.diagnosis.scene_change import SceneChange, SceneComparison
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run

log = logging.getLogger(__name__)

WITNESS_INTERVAL = 1000  # The actor's weights are noted at most once in this many decisions.
PATIENCE = 4  # The witness may play this many times as long as it took to suspect a change.


class SceneWatch:
    """Follows a behaviour's batches. `stored` is the `state_dict` in the checkpoint that it resumes from.

    An actor that has just collapsed or improved would look like a changed scene. So a suspected change must be
    confirmed by the *witness*: the actor as it was a little before the checkpoint, when it earned the stored scores.
    Learning pauses while the witness plays.
    """

    def __init__(self, learner: Learner, run: Run, stored: dict[str, Any] | None) -> None:
        self._learner, self._run = learner, run
        self._conditions = self._conditions_now()
        self._stored = stored if stored and stored["conditions"] == self._conditions else {}
        self._profile = self._stored_profile() if self._stored else SceneProfile(learner.spec)
        self._first_episode = 0  # Earlier episodes began under other conditions.
        self._witnesses = deque([weights_of(learner.agent.actor)], maxlen=2)
        self._witnessed_at = learner.step, learner.updates
        self._comparison = self._new_comparison() if self._stored else None
        self._set_aside: dict[str, Tensor] = {}  # These are the actor's own weights while the witness plays.
        self._patience = 0  # The witness plays for this many more decisions.
        self._doubts_score = False  # The witness then also plays until it has a score, however long the episodes are.
        learner.doubts_its_scene = self._comparison is not None

    def _conditions_now(self) -> str:
        """Describe the lessons and the settings under which the same actor plays differently in the same scene."""
        settings = self._learner.settings
        noise = {key: value for key, value in vars(settings.hyperparameters).items() if key.startswith("noise_")}
        lessons = sorted((name, number) for name, number in self._run.lessons().items() if number)
        return str([lessons, settings.network_settings.deterministic, noise])

    def _stored_profile(self) -> SceneProfile:
        return SceneProfile.from_dict(self._learner.spec, self._stored)

    def _new_comparison(self) -> SceneComparison:
        # Under self-play, the score depends on the opponent.
        return SceneComparison(self._learner.spec, self._stored_profile(), not self._learner.settings.self_play)

    def add(self, data: Transitions) -> SceneChange | None:
        """Take in rows that have been learned from. Return the change, if they complete the proof of one."""
        learner = self._learner
        if (conditions := self._conditions_now()) != self._conditions:
            self._conditions, self._first_episode = conditions, int(data.episode_id.max()) + 1
            self._profile = SceneProfile(learner.spec)
            self._end_comparison()
        is_current = (data.episode_id >= self._first_episode) & (data.is_stale is None or ~data.is_stale)
        if is_current.any():
            self._profile.add(data if is_current.all() else data.rows(is_current).compacted())
        step, updates = self._witnessed_at
        if learner.updates > updates and learner.step >= step + WITNESS_INTERVAL:
            self._witnesses.append(weights_of(learner.agent.actor))
            self._witnessed_at = learner.step, learner.updates
        if self._comparison is None:
            return None
        if learner.is_paused:
            return self._confirm(self._comparison, data)
        self._suspect(self._comparison, data)
        return None

    def _suspect(self, comparison: SceneComparison, data: Transitions) -> None:
        """Let the witness play if these rows suggest a change."""
        learner = self._learner
        if comparison.is_over:
            self._end_comparison()
        elif change := comparison.add(data):
            log.info("%s: the scene seems to have changed. An earlier model plays to make sure.", learner.name)
            self._set_aside, learner.is_paused = weights_of(learner.agent.actor), True
            learner.replace_actor(self._stored["witness"])
            self._comparison = self._new_comparison()
            self._patience = PATIENCE * comparison.now.decisions + WITNESS_INTERVAL
            self._doubts_score = change.worse_score is not None

    def _confirm(self, comparison: SceneComparison, data: Transitions) -> SceneChange | None:
        """Return the change if the witness finds it too. Training then goes on from the witness."""
        self._patience -= data.size
        data = data.rows(data.policy_version >= self._learner.version)
        if change := comparison.add(data) if data.size else None:
            self._profile, self._set_aside = comparison.now, {}
            self._end_comparison()
        elif comparison.is_over or (self._patience <= 0 and not (self._doubts_score and comparison.awaits_scores)):
            log.info("%s: the scene has not changed, and training goes on.", self._learner.name)
            self._end_comparison()
        return change

    def _end_comparison(self) -> None:
        if self._set_aside:
            self._learner.replace_actor(self._set_aside)
        self._comparison, self._stored, self._set_aside = None, {}, {}
        self._learner.is_paused = self._learner.doubts_its_scene = False

    def state_dict(self) -> dict[str, Any]:
        """Return the profile, its conditions and the witness. While a change is suspected, the stored ones stay."""
        if self._learner.is_paused:
            return self._stored
        return self._profile.as_dict() | {"conditions": self._conditions, "witness": self._witnesses[0]}
