"""Lets a Learner take over a trained model: another run's, or its own after its scene has changed."""

import copy
import logging
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.checkpoints.files import read_checkpoint
from unity_bridge.checkpoints.scene_match import SceneMatch
from unity_bridge.checkpoints.warm_start import WarmStart, matched_model, warm_start
from unity_bridge.checkpoints.weights import copy_to_targets
from unity_bridge.common.errors import BridgeError
from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.record import read_record
from unity_bridge.diagnosis.scene_change import SceneChange, SceneComparison
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.new_actions import NewActions
from unity_bridge.learning.run import Run
from unity_bridge.learning.teachers import OldModelTeacher, Teacher
from unity_bridge.learning.teaching import distance_on_made_up_states
from unity_bridge.learning.updaters.handover import Handover, Plan
from unity_bridge.networks.heads import GaussianHead

log = logging.getLogger(__name__)

TAKEOVER = "takeover"  # This is a key of a checkpoint's `around`.
SOFTENING = 0.1  # A last layer that does harm keeps this share of its weights.
EXACT, PLAYABLE = 1e-3, 0.05  # These are distances between the new actor's actions and the old one's.


def _baseline_in(behavior_folder: Path) -> Baseline | None:
    return record.baseline if (record := read_record(behavior_folder)) and not record.setup.is_warm else None


class Takeover:
    """Loads the weights that a behaviour starts from, and arranges what must happen before it trains as usual."""

    def __init__(self, learner: Learner, run: Run) -> None:
        self._learner, self._run = learner, run
        self._handover: Handover | None = None
        self._comparison: SceneComparison | None = None
        self._untrained: Baseline | None = None  # This is what the model scored before its first training.
        self._teacher_path = ""

    @property
    def is_teaching(self) -> bool:
        """Whether the actor has yet to learn what the old model knows."""
        return self._handover is not None and self._handover.is_teaching

    def begin(self) -> bool:
        """Start from the model that `init_path` or `--initialize-from` names, and return whether there is one."""
        learner = self._learner
        if (start := warm_start(learner.agent, learner.settings, self._run.initialize_from)) is None:
            return False
        teacher = self._teacher_for(start)
        if learner.agent.search is not None:
            learner.agent.search.end()
        if learner.learns:
            critic_scene = start.old.profile if start.has_critic else None
            if critic_scene is None:
                learner.forget_units()
            if teacher is not None:
                log.info("%s: its weights cannot be carried exactly, so the old model teaches it first.", learner.name)
            self._hand_over(teacher, critic_scene, start.match)
            self._teacher_path, self._untrained = str(start.old.path.absolute()), _baseline_in(start.old.path.parent)
            if teacher is None and (profile := copy.copy(start.old.profile)) is not None:
                profile.sensors = profile.sensors if start.match.is_same and not start.old.spec.team_size else {}
                self._comparison = SceneComparison(learner.spec, profile, not learner.settings.self_play)
        return True

    def _teacher_for(self, start: WarmStart) -> OldModelTeacher | None:
        """Return the old model as a teacher, unless the actor does as it did already."""
        learner, old = self._learner, start.old
        agent, teacher = learner.agent, OldModelTeacher(old, start.match, learner.agent.device)
        distance = np.inf if old.actor is None else distance_on_made_up_states(agent.actor, teacher, agent.device)
        # A3C's workers send only vectors to the main process.
        is_unteachable = agent.asynchronous and any(each.kind != "vector" for each in learner.spec.sensors)
        if learner.learns and not is_unteachable:
            # A normaliser that is new will move once it has seen real observations.
            is_exact = distance < EXACT and old.actor and old.actor.network.normalize == agent.actor.network.normalize
            return None if is_exact else teacher
        if distance > PLAYABLE:
            why = "bridge_a3c cannot be taught from images or entities" if learner.learns else "it does not train"
            advice = "Use bridge_a2c" if learner.learns else "Train it"
            raise BridgeError(
                f"{old.path} does not fit the network of '{learner.name}', and cannot teach it, because {why}. Nothing "
                f"was changed. {advice}, or give it the trainer_type and the network_settings of that run."
            )
        if distance > EXACT:
            log.warning("%s cannot be taught here, so it plays only roughly as the old model did.", learner.name)
        return None

    def resume(self) -> None:
        """Go on with the handover that the Learner's checkpoint was saved in, if there was one."""
        learner, teacher = self._learner, None
        self._untrained = _baseline_in(self._run.metrics.folder_of(learner.name))
        if not (learner.learns and (saved := learner.notes.get(TAKEOVER))):
            return
        if saved["teacher"]:
            try:
                path = Path(saved["teacher"])
                old, match = matched_model(
                    path, read_checkpoint(path), learner.agent.actor.spec, learner.settings.changes
                )
                teacher, self._teacher_path = OldModelTeacher(old, match, learner.agent.device), str(path)
            except BridgeError as error:
                log.warning("%s goes on without the old model that was teaching it. %s", learner.name, error)
        self._hand_over(teacher)

    def check_scene(self, data: Transitions) -> None:
        """Stop protecting another run's model if these rows complete the proof that it cannot play in this scene."""
        if self._comparison is None or self._comparison.is_over or not (change := self._comparison.add(data)):
            return
        if change.worse_score is not None or change.values:
            self._comparison, differences = None, "; ".join(change.differences)
            log.info("%s: this scene differs from the old model's: %s.", self._learner.name, differences)
            self.relearn(change)

    def relearn(self, change: SceneChange) -> None:
        """Drop what is from the scene as it was."""
        learner, actor, has_new_scale = self._learner, self._learner.agent.actor, False
        learner.forget_experience()
        for index in range(len(actor.spec.sensors)):  # A team's actor has each sensor once per member.
            scale, changed = actor.normalizer.scale_of(index), change.values.get(index % len(learner.spec.sensors))
            if scale is not None and changed is not None:
                scale.restart(changed.reshape(scale.mean.shape))
                has_new_scale = True
        self._handover = None
        # A new scale may put the actor right again. Otherwise one that plays badly is not worth protecting.
        if has_new_scale or change.worse_score is None:
            self._hand_over()
        elif change.worse_score < self._untrained_level(change):
            # It does worse than an untrained actor, as with a flipped axis. Confident wrong actions take longer to
            # unlearn than none, so its last layer starts nearly afresh. The hidden layers keep what they know.
            for parameter in actor.head.parameters():
                parameter.detach().mul_(SOFTENING)
            copy_to_targets(learner.agent)
            learner.version += 1

    def _untrained_level(self, change: SceneChange) -> float:
        """Return a score that an untrained actor would clearly beat, or minus infinity if none is known."""
        if (untrained := self._untrained) is None:
            return -np.inf
        # What an untrained actor used to earn may be the very reward that has been taken out.
        return (min(untrained.mean, 0) if change.pays_little else untrained.mean) - untrained.deviation / 2

    def _hand_over(
        self, teacher: Teacher | None = None, critic_scene: SceneProfile | None = None, match: SceneMatch | None = None
    ) -> None:
        learner, agent, new_actions = self._learner, self._learner.agent, None
        if match is not None and isinstance(agent.actor.head, GaussianHead) and not agent.asynchronous:
            new_actions = NewActions(agent.actor.head, match)
        plan = Plan(learner.settings.max_steps - learner.step, teacher, critic_scene, new_actions)
        learner.updater = self._handover = Handover(learner.updater, agent, learner.random, plan, learner.forget_units)

    def state_dict(self) -> dict[str, Any]:
        """Return what a resume needs to go on with the handover, which is nothing once that is over."""
        if self._handover is None or self._handover.is_over:
            return {}
        return {"teacher": self._teacher_path if self.is_teaching else ""}
