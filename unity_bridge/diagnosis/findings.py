"""What a check can find. A warning is a mistake that is all but certain; a note is a hint."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Level = Literal["warning", "note"]

CODES = (
    "large-observations",
    "frozen-sensor",
    "blank-camera",
    "padded-observations",
    "no-reward",
    "same-reward",
    "late-reward",
    "endless-episodes",
    "instant-endings",
    "time-limit",
    "ignored-actions",
    "stuck-action",
    "quitting-pays",
    "entropy-collapse",
    "large-updates",
    "few-updates",
    "blind-critic",
    "collapse",
    "evaluation-gap",
)


class Sign(NamedTuple):
    """What a check saw. Of one code, subject and level, only the first is told."""

    code: str
    level: Level
    text: str
    subject: object = None
    only_if_flat: bool = False  # healthy scenes show it too, so it waits until the reward has failed to rise


def warning(code: str, text: str, subject: object = None) -> Sign:
    return Sign(code, "warning", text, subject)


def note(code: str, text: str, subject: object = None) -> Sign:
    return Sign(code, "note", text, subject)


def note_if_flat(code: str, text: str, subject: object = None) -> Sign:
    return Sign(code, "note", text, subject, only_if_flat=True)


class Finding(NamedTuple):
    code: str
    level: Level
    behavior: str
    message: str  # as it is logged

    @classmethod
    def of(cls, sign: Sign, behavior: str) -> "Finding":
        return cls(sign.code, sign.level, behavior, f"{behavior}: {sign.text} [{sign.code}]")


@dataclass(frozen=True)
class Setup:
    """What the checks need to know of a behaviour's settings."""

    max_steps: int
    normalizes: bool = False
    gamma: float | None = None  # None if the trainer chooses it
    rollout_size: int | None = None  # on-policy, the decisions between updates
    has_memory: bool = False
    has_other_teacher: bool = False  # demonstrations or a learned reward
    plays_itself: bool = False
    is_warm: bool = False  # it began with a trained model
    image_faults: str = ""  # in words, how the images that it trains on differ from those of a model in Unity


def listed(numbers: list[int], most: int = 6) -> str:
    shown = ", ".join(map(str, numbers[:most]))
    return shown if len(numbers) <= most else f"{shown} and {len(numbers) - most} more"
