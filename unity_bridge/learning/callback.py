"""How anything follows or ends a behaviour's training."""

from typing import Any

from unity_bridge.checkpoints.files import Saved
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.learner import Learner


class Callback:
    """Subclass it, and override what you need. One instance serves all behaviours; `learner.name` tells which.

    A learner has `name`, `step`, `updates`, `recent_reward`, `stop_reason` and `stop(reason)`.
    """

    @property
    def state_key(self) -> str:
        """The name under which checkpoints keep `state_dict`. By default, the class's."""
        return type(self).__name__

    def on_start(self, learner: Learner) -> None:
        """Called when the behaviour has appeared, and its checkpoint, if the run resumes, has been loaded."""

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        """Called after `data.size` decisions have been learned from and counted."""

    def on_turn(self, learner: Learner) -> None:
        """Called once per turn of the loop, even if no decision of this behaviour arrived."""

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Called before a point is written. `scalars` is by tag, and a registered tag may be added to it."""

    def on_checkpoint(self, learner: Learner, kept: list[Saved]) -> None:
        """Called after a save. Each kept checkpoint has `step`, `checkpoint` and `model`; the last is the new one."""

    def on_scene_change(self, learner: Learner, description: str) -> None:
        """Called when a resumed run has found that its scene has changed, so that earlier rewards no longer compare."""

    def on_end(self, learner: Learner) -> None:
        """Called when the run ends, after the behaviour has been saved."""

    def state_dict(self, learner: Learner) -> Any:
        """Return what to keep in the behaviour's checkpoint, in JSON's types. None keeps nothing new."""

    def load_state_dict(self, learner: Learner, state: Any) -> None:
        """Called before `on_start`, if the run resumes from a checkpoint that has this callback's state."""
