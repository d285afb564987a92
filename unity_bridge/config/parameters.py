"""This module reads the `environment_parameters` section: constants, samplers and curricula, with ML-Agents' keys."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from unity_bridge.common.settings import SettingsConflict
from unity_bridge.config.binding import INVALID, bind, read_value
from unity_bridge.config.document import ConfigErrors, Node

SECTION = "environment_parameters"
GROUP_MEASURE, ELO_MEASURE = "group_reward", "elo"  # ML-Agents does not have these measures.


@dataclass(frozen=True)
class ParameterSampler:
    """A sampler is the distribution from which Unity draws the values of an environment parameter."""

    sampler_type: ClassVar[str]
    seed: int = -1  # -1 derives the seed from the run's.


@dataclass(frozen=True)
class Constant(ParameterSampler):
    """This sampler always gives the same value."""

    sampler_type = "constant"
    value: float = 0.0

    def __str__(self) -> str:
        return f"{self.value:g}"


@dataclass(frozen=True)
class Uniform(ParameterSampler):
    """This sampler draws uniformly between a minimum and a maximum."""

    sampler_type = "uniform"
    min_value: float = 0.0
    max_value: float = 1.0

    def __post_init__(self) -> None:
        if self.min_value > self.max_value:
            raise SettingsConflict("min_value", "the minimum, min_value, is above max_value. Swap them.")

    def __str__(self) -> str:
        return f"uniform from {self.min_value:g} to {self.max_value:g}"


@dataclass(frozen=True)
class Gaussian(ParameterSampler):
    """This sampler draws from a normal distribution."""

    sampler_type = "gaussian"
    mean: float = 1.0
    st_dev: float = 1.0

    def __str__(self) -> str:
        return f"Gaussian with mean {self.mean:g} and deviation {self.st_dev:g}"


@dataclass(frozen=True)
class MultiRangeUniform(ParameterSampler):
    """This sampler draws uniformly from several intervals."""

    sampler_type = "multirangeuniform"
    intervals: list[list[float]] = field(default_factory=lambda: [[0.0, 1.0]])

    def __post_init__(self) -> None:
        if any(len(each) != 2 or each[0] > each[1] for each in self.intervals):
            raise SettingsConflict("intervals", "each interval is a minimum and a maximum, as in [[1, 2], [4, 5]].")

    def __str__(self) -> str:
        return f"uniform over {self.intervals}"


_SAMPLERS = {each.sampler_type: each for each in (Uniform, Gaussian, MultiRangeUniform, Constant)}


@dataclass(frozen=True)
class CompletionCriteria:
    """A lesson ends once this measure of one behaviour passes the threshold."""

    behavior: str
    measure: Literal["progress", "reward", "group_reward", "elo"] = "reward"
    min_lesson_length: int = 0
    signal_smoothing: bool = True
    threshold: float = 0.0
    require_reset: bool = False

    def __post_init__(self) -> None:
        if self.measure == "progress" and not 0 <= self.threshold <= 1:
            raise SettingsConflict("threshold", "progress is a share of max_steps, so threshold must be from 0 to 1.")


@dataclass(frozen=True)
class Lesson:
    """A lesson gives a parameter one sampler until its completion criteria are met."""

    value: ParameterSampler
    name: str
    completion_criteria: CompletionCriteria | None = None


Curricula = Mapping[str, list[Lesson]]  # A parameter with no curriculum has a single lesson.


def _warn_of_other_keys(node: Node, known: tuple[str, ...], errors: ConfigErrors) -> None:
    for key, entry in node.entries().items():
        if key not in known:
            errors.warn(entry.line, f"'{key[:60]}' has no effect beside {known[0]}. Check its indentation.")


def _sampler(name: str, node: Node, errors: ConfigErrors) -> Any:
    if not isinstance(node.value, dict):
        value = float(node.value) if isinstance(node.value, bool) else read_value(node, float, name, errors)
        return INVALID if value is INVALID else Constant(value=value)
    _warn_of_other_keys(node, keys := ("sampler_type", "sampler_parameters"), errors)
    kind, parameters = (node.value.get(key, Node(None, node.line)) for key in keys)
    chosen = read_value(kind, Literal[tuple(_SAMPLERS)], "sampler_type", errors)
    return INVALID if chosen is INVALID else bind(parameters, _SAMPLERS[chosen], "sampler_parameters", errors)


def _lesson(parameter: str, node: Node, is_last: bool, errors: ConfigErrors) -> Any:
    value = node.entries().get("value")
    sampler = INVALID if value is None else _sampler(parameter, value, errors)
    # The value was bound above, because its class depends on its sampler_type.
    rest = node if value is None else Node(node.value | {"value": Node({})}, node.line)
    if (lesson := bind(rest, Lesson, "a lesson", errors)) is INVALID:
        return INVALID
    if lesson.completion_criteria is None and not is_last:
        errors.add(node.line, f"lesson '{lesson.name}' needs completion_criteria, because another follows it.")
    return INVALID if sampler is INVALID else dataclasses.replace(lesson, value=sampler)


def _curriculum(name: str, node: Node, errors: ConfigErrors) -> list[Any]:
    if not name.isascii():
        errors.add(node.line, f"Unity takes only ASCII names for parameters; rename '{name[:60]}'.")
    if (lessons := node.entries().get("curriculum")) is None:
        sampler = _sampler(name, node, errors)
        return [INVALID if sampler is INVALID else Lesson(sampler, name)]
    _warn_of_other_keys(node, ("curriculum",), errors)
    if not isinstance(lessons.value, list) or not lessons.value:
        errors.add(lessons.line, "a curriculum is a list of lessons, each beginning with '- name:'.")
        return [INVALID]
    return [_lesson(name, each, each is lessons.value[-1], errors) for each in lessons.value]


def bind_parameters(node: Node, errors: ConfigErrors) -> Curricula:
    """Return the lessons of each valid parameter by its name, and add the mistakes of the others to `errors`."""
    if node.value is not None and not isinstance(node.value, dict):
        errors.add(node.line, f"{SECTION} must be a section of indented 'key: value' lines.")
    curricula = {name: _curriculum(name, each, errors) for name, each in node.entries().items()}
    return {name: lessons for name, lessons in curricula.items() if INVALID not in lessons}


def criteria_of(curricula: Curricula) -> list[CompletionCriteria]:
    """Return the completion criteria of all lessons of all parameters."""
    return [each.completion_criteria for lessons in curricula.values() for each in lessons if each.completion_criteria]


def seeded(curricula: Curricula, run_seed: int) -> Curricula:
    """Return the curricula with a seed for each sampler that has none, counting up from the run's as ML-Agents does."""
    seeds = iter(range(run_seed, 2**63))

    def with_seed(lesson: Lesson) -> Lesson:
        if lesson.value.seed != -1:
            return lesson
        return dataclasses.replace(lesson, value=dataclasses.replace(lesson.value, seed=next(seeds)))

    return {name: [with_seed(lesson) for lesson in lessons] for name, lessons in curricula.items()}


def as_section(curricula: Curricula) -> dict[str, Any] | None:
    """Return the curricula in the form that ML-Agents writes to configuration.yaml, or None if there are none."""

    def plain(lesson: Lesson) -> dict[str, Any]:
        values = dataclasses.asdict(lesson)
        return values | {"value": {"sampler_type": lesson.value.sampler_type, "sampler_parameters": values["value"]}}

    return {name: {"curriculum": list(map(plain, lessons))} for name, lessons in curricula.items()} or None


def values_in_lessons(curricula: Curricula, lessons: Mapping[str, int]) -> dict[str, Any]:
    """Return each parameter's sampler in the lesson with the given number, as a config would have it."""
    section = as_section(curricula) or {}
    return {name: each["curriculum"][lessons.get(name, 0)]["value"] for name, each in section.items()}
