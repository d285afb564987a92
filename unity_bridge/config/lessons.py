"""Curricula. The host has no `measure: group_reward`, so it is shown `reward`, and then fed the group's."""

from collections.abc import Iterator
from typing import Any

GROUP_MEASURE = "group_reward"


def _criteria(parameters: Any) -> Iterator[tuple[tuple[str, int], dict[str, Any]]]:
    for name, parameter in parameters.items() if isinstance(parameters, dict) else ():
        lessons = parameter.get("curriculum") if isinstance(parameter, dict) else None
        for number, lesson in enumerate(lessons if isinstance(lessons, list) else ()):
            if isinstance(lesson, dict) and isinstance(criteria := lesson.get("completion_criteria"), dict):
                yield (name, number), criteria


def lessons_to_do(parameters: Any) -> int:
    curricula = [each.get("curriculum") for each in (parameters or {}).values() if isinstance(each, dict)]
    return sum(len(lessons) - 1 for lessons in curricula if lessons)


def hide_group_measures(parameters: Any) -> set[tuple[str, int]]:
    """Changes `environment_parameters` in place, and returns the lessons that it changed."""
    found = {lesson: criteria for lesson, criteria in _criteria(parameters) if criteria.get("measure") == GROUP_MEASURE}
    for criteria in found.values():
        criteria["measure"] = "reward"
    return set(found)


def show_group_measures(parameters: Any, lessons: set[tuple[str, int]]) -> None:
    for lesson, criteria in _criteria(parameters):
        if lesson in lessons:
            criteria["measure"] = GROUP_MEASURE
