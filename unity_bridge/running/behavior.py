"""One behaviour in a run, from loading its weights to its last checkpoint."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from unity_bridge.checkpoints.files import BEFORE_CHANGE, serialized
from unity_bridge.checkpoints.image_layout import announce_corrections, warn_of_changed_images
from unity_bridge.common.errors import BridgeError
from unity_bridge.diagnosis.scene_change import SceneChange
from unity_bridge.experience.scene_profile import PROFILE
from unity_bridge.experience.transitions import Transitions
from unity_bridge.export.exporter import export_onnx
from unity_bridge.export.unity_rules import check_model
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.running.callbacks.progress import recent_rewards_in_words
from unity_bridge.running.scene_watch import SceneWatch
from unity_bridge.running.takeover import TAKEOVER, Takeover

log = logging.getLogger(__name__)

SAVE_SECONDS = 300.0  # A killed run loses no more than this, however long `checkpoint_interval` is.
SAVING_SHARE = 0.05  # Saves by the clock take at most this share of the time, as with a large replay buffer.


class Behavior:
    """Surrounds a Learner with its files and its callbacks. Call `start`, then `learn` in a loop, then `close`."""

    def __init__(self, learner: Learner, run: Run, callbacks: Sequence[Callback]) -> None:
        self.learner, self._run, self._callbacks = learner, run, callbacks
        self.unused_decisions = 0  # Its agents go on acting after it has finished, while other behaviours train.
        self._checkpoints = run.checkpoints_of(learner.name)
        self._saved_at: int | None = None
        self._takeover = Takeover(learner, run)
        self._watch: SceneWatch | None = None
        self._before_change: tuple[bytes, bytes | None] | None = None  # This model is kept if the scene has changed.
        self._owes_a_save = False
        self._next_save = time.monotonic() + SAVE_SECONDS

    def start(self) -> None:
        """Load its weights and try an export. Only once both have worked may the run write into its folder."""
        learner, run, name = self.learner, self._run, self.learner.name
        resumed = self._load()
        # With `max_steps: 0` it is saved although it has not moved, so that the folder has every behaviour's model.
        self._saved_at = learner.step if learner.settings.max_steps or resumed else None
        if problems := check_model(model := export_onnx(learner.agent.actor), needs_trial=False).objections:
            raise BridgeError(f"The trial export of '{name}' failed its check: {' '.join(problems)}")
        log.info(
            "%s: %s on %s; %s.", name, learner.settings.trainer_type, learner.agent.device, learner.spec.in_words()
        )
        announce_corrections(learner.spec)
        if run.training and not learner.learns:
            log.info("%s plays without learning, because its max_steps or learning_rate is 0.", name)

        run.begin_writing()
        learner.open_curves()
        if resumed and run.training:
            self._checkpoints.restore_model(learner.step, model, is_last=learner.step >= learner.settings.max_steps)
            learner.summaries.logger.set_state(resumed["window"])
        if learner.learns:
            self._watch = SceneWatch(learner, run, learner.notes.get(PROFILE))
        for callback in self._callbacks:
            if callback.state_key in learner.notes:
                callback.load_state_dict(learner, learner.notes[callback.state_key])
            callback.on_start(learner)
        if resumed and learner.doubts_its_scene:
            self._before_change = self._checkpoints.best_files() or (model, serialized(resumed))

    def _load(self) -> dict[str, Any] | None:
        """Return the checkpoint that the run resumes from. Without one, it may start from another run's weights."""
        learner, run, name = self.learner, self._run, self.learner.name
        if newest := self._checkpoints.newest() if run.resume else None:
            learner.load_state_dict(*newest)
            warn_of_changed_images(learner.spec, *newest)
            learner.updater.load(self._checkpoints.folder)
            self._takeover.resume()
            log.info("%s: resuming from step %d.", name, learner.step)
            if learner.learns and learner.finished:
                log.info("%s has reached max_steps already. Raise it to train on.", name)
            return newest[1]
        learner.is_warm = self._takeover.begin()
        if not learner.is_warm and run.resume:
            log.warning("%s has no checkpoint in %s yet, so it starts from step 0.", name, run.folder)
        elif not learner.is_warm and not learner.learns:
            log.warning("%s is untrained. Add --resume, --initialize-from or init_path for a trained one.", name)
        return None

    def learn(self, data: Transitions | None, worker: int | None = None) -> None:
        """Make one turn of the loop: learn from whatever has arrived, and save if that is due."""
        learner = self.learner
        if learner.finished:
            self.unused_decisions += 0 if data is None else data.size
            return
        next_checkpoint = learner.step + learner.steps_until(learner.settings.steps_per_checkpoint)
        summarized_at = learner.summarized_at
        if data is not None:
            learner.learn(data, worker)
            self._takeover.check_scene(data)
            if self._watch is not None and (change := self._watch.add(data)):
                self._adapt_to(change)
        if learner.summarized_at > summarized_at:
            self._checkpoints.catch_up()
        for callback in self._callbacks:
            callback.on_turn(learner)
        if learner.finished:
            self._summarize_and_save()
            log.info("%s has finished at step %d, because %s.", learner.name, learner.step, learner.stop_reason)
            return
        self._owes_a_save |= learner.step >= next_checkpoint
        if self._takeover.is_teaching:  # A half-taught model would play worse than the one that the user has.
            return
        if self._owes_a_save:
            self._owes_a_save = False
            self.save()
        elif time.monotonic() > self._next_save:
            self.save(is_interim=True)

    def _adapt_to(self, change: SceneChange) -> None:
        """Keep the old model, drop what was measured in the old scene, and tell the callbacks."""
        learner = self.learner
        assert self._before_change is not None
        try:
            kept = (
                f"The model from before is kept as {self._checkpoints.keep_aside(BEFORE_CHANGE, *self._before_change)}."
            )
        except BridgeError as error:
            kept = f"The model from before could not be copied. {error}"
        self._takeover.relearn(change)
        description = (
            f"the scene has changed since its checkpoint: {'; '.join(change.differences)}. Training goes on without "
            f"the old experience. If the change is a bug, stop and mend it. {kept}"
        )
        for callback in self._callbacks:
            callback.on_scene_change(learner, description)

    def save(self, is_interim: bool = False) -> None:
        """Write a checkpoint and a model. If nothing is new, or the weights are broken, the good files stay."""
        learner, start = self.learner, time.monotonic()
        if not self._run.training or learner.step == self._saved_at or learner.has_diverged:
            return
        states = {each.state_key: each.state_dict(learner) for each in self._callbacks}
        states |= {PROFILE: self._watch and self._watch.state_dict(), TAKEOVER: self._takeover.state_dict()}
        learner.notes |= {key: state for key, state in states.items() if state is not None}
        kept = self._checkpoints.save(learner.step, learner.state_dict(), export_onnx(learner.agent.actor), is_interim)
        self._saved_at = learner.step
        try:
            learner.updater.save(self._checkpoints.folder)
        except BridgeError as error:
            log.warning("%s The checkpoint is whole, and the next one tries again.", error)
        self._next_save = start + max(SAVE_SECONDS, (time.monotonic() - start) / SAVING_SHARE)
        for callback in self._callbacks:
            callback.on_checkpoint(learner, kept)

    def _summarize_and_save(self) -> None:
        try:
            if self.learner.step > self.learner.summarized_at:
                self.learner.summarize()
        finally:
            self.save()

    def close(self) -> None:
        """Write the last, partial summary and the last checkpoint, however the run ends."""
        learner, name = self.learner, self.learner.name
        learner.is_interrupted = not learner.finished or learner.step > learner.summarized_at
        self._summarize_and_save()
        self._checkpoints.catch_up()
        if learner.step > learner.first_step:
            if any(learner.recent_group_rewards):
                log.info("%s: its last episodes in this run had %s.", name, recent_rewards_in_words(learner))
            if learner.learns:
                self._run.metrics.check_contract(name)
                if self._takeover.is_teaching:
                    log.warning("%s ended while the old model was teaching it. --resume goes on with that.", name)
                elif not (learner.updates or learner.is_warm):
                    log.warning("%s ended before its first update, so its model is untrained.", name)
        for callback in self._callbacks:
            callback.on_end(learner)
