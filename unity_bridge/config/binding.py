"""This module turns a section of a config file into a settings class, and reports every mistake in it."""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal

from unity_bridge.common.errors import did_you_mean
from unity_bridge.common.settings import SettingsConflict, keys_of
from unity_bridge.config.document import ConfigErrors, Node

INVALID: Any = object()
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}
_LARGEST = 10**15


class _Wrong(Exception):
    """A value is invalid. The message completes the sentence "<key> must be ..."."""


def _number(text: str, whole: bool) -> int | float:
    try:
        number = float(text)
    except ValueError:
        if re.fullmatch(r"[1-9]\d{0,2}([, .']\d{3})+", text):
            raise _Wrong(f"a number without separators, such as {re.sub(r'[^0-9]', '', text)}") from None
        if re.fullmatch(r"\d+,\d+([eE][-+]?\d+)?", text):
            raise _Wrong(f"a number with a decimal point, such as {text.replace(',', '.')}") from None
        raise _Wrong("a number, such as 500000 or 3.0e-4") from None
    if not math.isfinite(number) or abs(number) > _LARGEST:
        raise _Wrong(f"a finite number, at most {_LARGEST:.0e}")
    if whole and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise _Wrong(f"a whole number without separators: {text.replace('.', '')} or {int(number)}")
    if whole and not number.is_integer():
        raise _Wrong("a whole number")
    return int(number) if whole else number


def _scalar(node: Node, kind: Any) -> Any:
    if isinstance(node.value, dict | list) or node.value is None:
        raise _Wrong("a single value")
    text = node.text.strip()
    if kind is bool:
        if text.lower() not in _BOOLEANS:
            raise _Wrong("true or false")
        return _BOOLEANS[text.lower()]
    if kind in (int, float):
        return _number(text, whole=kind is int)
    if typing.get_origin(kind) is Literal:
        if text.lower() not in typing.get_args(kind):
            raise _Wrong(f"one of {', '.join(typing.get_args(kind))}")
        return text.lower()
    return node.text


def _check_range(value: Any, limits: Mapping[str, Any]) -> None:
    if isinstance(value, int | float):
        if limits.get("at_least") is not None and value < limits["at_least"]:
            raise _Wrong(f"at least {limits['at_least']}")
        if limits.get("above") is not None and value <= limits["above"]:
            raise _Wrong(f"above {limits['above']}")
        if limits.get("at_most") is not None and value > limits["at_most"]:
            raise _Wrong(f"at most {limits['at_most']}")


def _shown(node: Node) -> str:
    if isinstance(node.value, dict | list):
        return "a section" if isinstance(node.value, dict) else "a list"
    return "empty" if node.value is None else f"'{node.text[:60]}'"


def _value(node: Node, kind: Any, key: str, errors: ConfigErrors) -> Any:
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        options = [option for option in typing.get_args(kind) if option is not type(None)]
        if node.value is None and len(options) < len(typing.get_args(kind)):
            return None
        sections = [option for option in options if dataclasses.is_dataclass(option)]
        kind = sections[0] if sections and isinstance(node.value, dict) else options[-1]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return bind(node, kind, key, errors)
    if typing.get_origin(kind) is dict:
        if not isinstance(node.value, dict):
            raise _Wrong("a section with one indented entry per name")
        named = {name: bind(each, typing.get_args(kind)[1], f"'{name}'", errors) for name, each in node.value.items()}
        return INVALID if any(each is INVALID for each in named.values()) else named
    if typing.get_origin(kind) is list:
        items = node.value if isinstance(node.value, list) else [node]
        return [_value(item, typing.get_args(kind)[0], key, errors) for item in items]
    return _scalar(node, kind)


def read_value(node: Node, kind: Any, key: str, errors: ConfigErrors, limits: Mapping[str, Any] | None = None) -> Any:
    """Return the node's value as the type `kind`, or add the mistake to `errors` and return INVALID."""
    try:
        value = _value(node, kind, key, errors)
        _check_range(value, limits or {})
    except _Wrong as wrong:
        errors.add(node.line, f"{key} must be {wrong}; it is {_shown(node)}.")
        return INVALID
    return value


def bind(
    node: Node,
    cls: type,
    section: str,
    errors: ConfigErrors,
    kinds: Mapping[str, type] | None = None,
) -> Any:
    """Return the section as an instance of the dataclass `cls`, or add its mistakes to `errors` and return INVALID.

    `kinds` gives the types of fields whose type depends on another key. A class may have a method `doubts()`, which
    returns a warning by key for each value that is unusual but trains, as it does under ML-Agents.
    """
    if node.value is not None and not isinstance(node.value, dict):
        errors.add(node.line, f"{section} must be a section of indented 'key: value' lines; it is {_shown(node)}.")
        return INVALID
    fields = {field.name: field for field in dataclasses.fields(cls) if field.name in keys_of(cls)}
    hints = {**typing.get_type_hints(cls), **(kinds or {})}
    values: dict[str, Any] = {}
    for key, entry in node.entries().items():
        if key not in fields:
            errors.add(entry.line, f"unknown key '{key[:60]}' under {section}.{_hint(key, cls, hints)}")
            continue
        values[key] = read_value(entry, hints[key], key, errors, fields[key].metadata)
    for name, field in fields.items():
        if name not in values and field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            errors.add(node.line, f"{section} needs the key '{name}'.")
            values[name] = INVALID
    if any(value is INVALID for value in values.values()):
        return INVALID
    try:
        settings = cls(**values)
    except SettingsConflict as conflict:
        # A misspelt key keeps its default, which may be the only cause of the conflict.
        if set(node.entries()) <= set(fields):
            errors.add(node.entries().get(conflict.key, node).line, str(conflict))
        return INVALID
    for key, doubt in getattr(settings, "doubts", dict)().items():
        errors.warn(node.entries().get(key, node).line, doubt)
    return settings


def _hint(key: str, cls: type, hints: Mapping[str, Any]) -> str:
    for name, kind in hints.items():
        for option in typing.get_args(kind) or (kind,):
            if isinstance(option, type) and dataclasses.is_dataclass(option) and key in keys_of(option):
                return f" It belongs under {name}: check its indentation."
    return did_you_mean(key, keys_of(cls)) or f" The keys here are {', '.join(keys_of(cls))}."
