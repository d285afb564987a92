"""The sections that ML-Agents' parser owns, read by ours first: to name lines, and to catch what it lets pass."""

import contextlib
import copy
import enum
import typing
from typing import Any, Literal

import attr
from mlagents.plugins import all_trainer_settings
from mlagents.trainers import settings as host

from unity_bridge.common.errors import did_you_mean
from unity_bridge.config.behavior import trainer_type_of
from unity_bridge.config.binding import INVALID, read_value
from unity_bridge.config.document import Mistakes, Node
from unity_bridge.config.lessons import GROUP_MEASURE

PARAMETERS = "environment_parameters"


def _one_of(choices: list[str]) -> Any:
    return Literal[tuple(choices)]


class SectionReader:
    """Gives a section's values as we read them. With `as_typed` the host will read them itself, so a value that it
    would take for another is a finding too.
    """

    def __init__(self, findings: Mistakes, as_typed: bool) -> None:
        self._findings, self._as_typed = findings, as_typed

    def top_level(self, name: str, node: Node) -> Any:
        if name == PARAMETERS:
            return {key: self._parameter(key, each) for key, each in self._entries(name, node).items()}
        return self._value(name, node, attr.fields_dict(host.RunOptions)[name].type)

    def behavior(self, name: str, node: Node) -> None:
        entries = {key: entry for key, entry in node.entries().items() if key != "framework"}
        if (hyperparameters := entries.pop("hyperparameters", None)) and attr.has(
            cls := all_trainer_settings.get(trainer_type_of(node), object)
        ):
            self._section("hyperparameters", hyperparameters, cls)
        signals = {kind.value: kind.to_settings() for kind in host.RewardSignalType}
        for key, entry in entries.pop("reward_signals", Node(None)).entries().items():
            if key in signals:
                self._section(key, entry, signals[key])
            else:
                self._unknown(key, entry, "reward_signals", list(signals))
        self._section(f"'{name}'", Node(entries, node.line), host.TrainerSettings)

    def _entries(self, name: str, node: Node) -> dict[str, Node]:
        if node.value is not None and not isinstance(node.value, dict):
            self._findings.add(node.line, f"{name} must be a section of indented 'key: value' lines.")
        return node.entries()

    def _unknown(self, key: str, entry: Node, section: str, known: list[str]) -> None:
        hint = did_you_mean(key, known) or f" The keys here are {', '.join(known)}."
        self._findings.add(entry.line, f"unknown key '{key[:60]}' under {section}.{hint}")

    def _section(self, name: str, node: Node, cls: Any) -> dict[str, Any]:
        fields, values = {field.name.lstrip("_"): field.type for field in attr.fields(cls)}, {}
        for key, entry in self._entries(name, node).items():
            if key in fields:
                values[key] = self._value(key, entry, fields[key])
            else:
                self._unknown(key, entry, name, list(fields))
        return values

    def _value(self, key: str, node: Node, kind: Any) -> Any:
        if typing.get_origin(kind) is typing.Union:
            if node.value is None:
                return None
            kind = typing.get_args(kind)[0]
        if isinstance(kind, type) and attr.has(kind):
            return self._section(key, node, kind)
        if isinstance(kind, type) and issubclass(kind, enum.Enum):
            extra = [GROUP_MEASURE] if kind is host.CompletionCriteriaSettings.MeasureType else []
            kind = _one_of([each.value for each in kind] + extra)
        elif typing.get_origin(kind) is list and not isinstance(node.value, list):
            self._findings.add(node.line, f"{key} must be a list, such as [--level, '3'].")
            return None
        elif kind not in (bool, int, float, str) and typing.get_origin(kind) is not list:
            return node.plain()
        value = read_value(node, kind, key, self._findings)
        if self._as_typed and kind in (bool, int, float) and value is not INVALID:
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if (hosts := kind(node.value)) != value:
                    self._findings.add(node.line, f"ML-Agents reads this {key} as {hosts}. Write it as {value}.")
        return value

    def _parameter(self, name: str, node: Node) -> Any:
        if (lessons := node.entries().get("curriculum")) is None:
            return self._sampler(name, node)
        if not isinstance(lessons.value, list) or not lessons.value:
            self._findings.add(lessons.line, "a curriculum is a list of lessons, each beginning with '- name:'.")
            return None
        return {"curriculum": [self._lesson(name, each) for each in lessons.value]}

    def _lesson(self, parameter: str, node: Node) -> dict[str, Any]:
        entries = dict(self._entries("a lesson", node))
        value = {"value": self._sampler(parameter, entries.pop("value"))} if "value" in entries else {}
        return self._section("a lesson", Node(entries, node.line), host.Lesson) | value

    def _sampler(self, name: str, node: Node) -> Any:
        if isinstance(node.value, bool):
            return float(node.value)
        if not isinstance(node.value, dict):
            return read_value(node, float, name, self._findings)
        kinds = {kind.value: kind.to_settings() for kind in host.ParameterRandomizationType}
        kind, parameters = (
            node.value.get(key, Node(None, node.line)) for key in ("sampler_type", "sampler_parameters")
        )
        chosen = read_value(kind, _one_of(list(kinds)), "sampler_type", self._findings)
        if chosen is INVALID:
            return None
        intervals = parameters.entries().get("intervals")  # a list of pairs, which the host judges
        rest = Node({key: each for key, each in parameters.entries().items() if each is not intervals}, parameters.line)
        values = self._section("sampler_parameters", rest, kinds[chosen])
        return {
            "sampler_type": chosen,
            "sampler_parameters": values | ({"intervals": intervals.plain()} if intervals else {}),
        }


def hosts_options(sections: dict[str, Any]) -> Any:
    """As its parser makes them with no flags, except that `--env` may be yet to come."""
    sections, defaults_before = copy.deepcopy(sections), host.TrainerSettings.default_override
    env = sections.get("env_settings")
    lacks_build = isinstance(env, dict) and env.get("env_path") is None
    if lacks_build:
        sections["env_settings"]["env_path"] = ""
    try:
        options = host.RunOptions.from_dict(sections)
    finally:
        host.TrainerSettings.default_override = defaults_before
    if lacks_build:
        options.env_settings.env_path = None
    return options


def hosts_objection(sections: dict[str, Any]) -> str | None:
    """Why the host's parser would refuse these sections, if it would."""
    try:
        hosts_options(sections)
    except Exception as error:  # it raises whatever a wrong value happens to cause
        return str(error)[:300] or type(error).__name__
    return None
