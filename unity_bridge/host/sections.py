"""Checks the sections that ML-Agents parses itself, to give line numbers and to catch mistakes that it accepts."""

import contextlib
import copy
import enum
import typing
from typing import Any, Literal

import attr
from mlagents.plugins import all_trainer_settings
from mlagents.trainers import settings as host

from unity_bridge.common.errors import did_you_mean
from unity_bridge.config import parameters
from unity_bridge.config.behavior import trainer_type_of
from unity_bridge.config.binding import INVALID, read_value
from unity_bridge.config.document import ConfigErrors, Node


class SectionReader:
    """Finds unknown keys, wrong values, and values that ML-Agents would misread, and adds them to `findings`."""

    def __init__(self, findings: ConfigErrors) -> None:
        self._findings = findings

    def top_level(self, name: str, node: Node) -> None:
        """Check a top-level section, such as `env_settings` or `environment_parameters`."""
        if name == parameters.SECTION:
            parameters.bind_parameters(node, self._findings)
        else:
            self._value(name, node, attr.fields_dict(host.RunOptions)[name].type)

    def behavior(self, name: str, node: Node) -> None:
        """Check a stock behaviour's section against the settings classes of its trainer and its reward signals."""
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

    def _unknown(self, key: str, entry: Node, section: str, known: list[str]) -> None:
        hint = did_you_mean(key, known) or f" The keys here are {', '.join(known)}."
        self._findings.add(entry.line, f"unknown key '{key[:60]}' under {section}.{hint}")

    def _section(self, name: str, node: Node, cls: Any) -> None:
        if node.value is not None and not isinstance(node.value, dict):
            self._findings.add(node.line, f"{name} must be a section of indented 'key: value' lines.")
        fields = {field.name.lstrip("_"): field.type for field in attr.fields(cls)}
        for key, entry in node.entries().items():
            if key in fields:
                self._value(key, entry, fields[key])
            else:
                self._unknown(key, entry, name, list(fields))

    def _value(self, key: str, node: Node, kind: Any) -> None:
        if typing.get_origin(kind) is typing.Union:
            if node.value is None:
                return
            kind = typing.get_args(kind)[0]
        if isinstance(kind, type) and attr.has(kind):
            self._section(key, node, kind)
        elif isinstance(kind, type) and issubclass(kind, enum.Enum):
            read_value(node, Literal[tuple(each.value for each in kind)], key, self._findings)
        elif typing.get_origin(kind) is list and not isinstance(node.value, list):
            self._findings.add(node.line, f"{key} must be a list, such as [--level, '3'].")
        elif kind is str or typing.get_origin(kind) is list:
            read_value(node, kind, key, self._findings)
        elif kind in (bool, int, float) and (value := read_value(node, kind, key, self._findings)) is not INVALID:
            with contextlib.suppress(TypeError, ValueError, OverflowError):
                if (hosts := kind(node.value)) != value:
                    self._findings.add(node.line, f"ML-Agents reads this {key} as {hosts}. Write it as {value}.")


def hosts_options(sections: dict[str, Any]) -> Any:
    """Return the RunOptions that ML-Agents' parser makes of these sections.

    `env_path` may be missing, since `--env` can still supply it.
    """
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


def host_parser_error(sections: dict[str, Any]) -> str | None:
    """Return the error with which ML-Agents' parser refuses these sections, or None if it accepts them."""
    try:
        hosts_options(sections)
    except Exception as error:  # The parser raises whatever a wrong value happens to cause.
        return str(error)[:300] or type(error).__name__
    return None
