"""Defines findings and verdicts. A warning is a mistake that is all but certain, and a note is a hint."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Level = Literal["warning", "note"]
Kind = Literal[
    "learned",
    "still rising",
    "collapsed",
    "never learned",
    "only survives",
    "misses the goal",
    "wrong images",
    "too early to tell",
    "unclear",
]

# These are found from the summaries, so a resumed run finds them again at once.
OF_CURVES = {
    "collapse",
    "only-survives",
    "ending-takeover",
    "reward-takeover",
    "still-fails",
    "meaningless-elo",
    "winner-fined",
    "quitting-pays",
    "large-updates",
    "evaluation-gap",
}
CODES = (
    "large-observations",
    "frozen-sensor",
    "blank-camera",
    "padded-observations",
    "no-reward",
    "same-reward",
    "no-positive-reward",
    "late-reward",
    "endless-episodes",
    "instant-endings",
    "time-limit",
    "ignored-actions",
    "stuck-action",
    "entropy-collapse",
    "few-updates",
    "blind-critic",
    "scene-changed",
    *sorted(OF_CURVES),
)
# Training can outgrow these, so they are withdrawn once they no longer hold.
PASSING = OF_CURVES | {"no-reward", "same-reward", "endless-episodes"}


class Sign(NamedTuple):
    """Describes something that a check saw. Only the first sign of each code, subject and level becomes a finding."""

    code: str
    level: Level
    text: str
    subject: object = None
    # Healthy scenes show such a sign too, so it is held back until the reward has failed to rise.
    only_if_flat: bool = False


def warning(code: str, text: str, subject: object = None) -> Sign:
    """Return a sign of a mistake that is all but certain."""
    return Sign(code, "warning", text, subject)


def note(code: str, text: str, subject: object = None) -> Sign:
    """Return a hint that is logged whether or not the run is learning."""
    return Sign(code, "note", text, subject)


def note_if_flat(code: str, text: str, subject: object = None) -> Sign:
    """Return a hint that is logged only if the reward fails to rise."""
    return Sign(code, "note", text, subject, only_if_flat=True)


class Finding(NamedTuple):
    """Holds a sign as it was reported to the user. `message` is the whole line of the log."""

    code: str
    level: Level
    behavior: str
    message: str  # It begins with the behaviour's name and ends with the code.

    @classmethod
    def of(cls, sign: Sign, behavior: str) -> "Finding":
        """Make the finding that reports a sign for this behaviour."""
        return cls(sign.code, sign.level, behavior, f"{behavior}: {sign.text} [{sign.code}]")


class Verdict(NamedTuple):
    """Says whether a run has learned, with a reason for the user to read."""

    kind: Kind
    reason: str

    @property
    def has_learned(self) -> bool:
        """True if the reward has risen and the model can be expected to play as it trained."""
        return self.kind in ("learned", "still rising")

    @property
    def is_decided(self) -> bool:
        """False if the evidence does not say how the run has gone."""
        return self.kind not in ("too early to tell", "unclear")

    def __str__(self) -> str:
        return f"{self.kind}. {self.reason}"


@dataclass(frozen=True)
class Setup:
    """Holds what the checks need to know of a behaviour's settings."""

    max_steps: int
    normalizes: bool = False
    gamma: float | None = None  # This is None if the trainer chooses it.
    rollout_size: int | None = None  # An on-policy trainer collects this many decisions between updates.
    has_memory: bool = False
    has_other_teacher: bool = False  # It also learns from demonstrations or from a learned reward.
    plays_itself: bool = False
    has_referee: bool = False  # Its games are decided by comparing the sides, and not by ML-Agents' rule.
    is_warm: bool = False  # It began with a trained model.
    # This says in words how the images that it trains on differ from those that its model gets in Unity.
    image_faults: str = ""
    tuning_keys: Sequence[str] = ()  # Advice may name these keys under `hyperparameters`.
    scene_changed_at: int = 0  # Rewards up to this step are from another scene.
    weighs_risk: bool = False  # It does not aim for the highest mean reward.


def listed(numbers: list[int], most: int = 6) -> str:
    """Join numbers with commas for a message, and only count those beyond the first `most`."""
    shown = ", ".join(map(str, numbers[:most]))
    return shown if len(numbers) <= most else f"{shown} and {len(numbers) - most} more"
