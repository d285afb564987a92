"""Reads a behaviour that has `bridge_auto`, and gives it the settings of the method that is chosen for its scene.

Such a section has often been written for another trainer. What describes the task is kept, and what tunes an algorithm
is set aside. A setting under `overrides` is meant on purpose.
"""

import contextlib
import dataclasses
import functools
import logging
import typing
from collections.abc import Collection, Mapping
from typing import Any, Literal

from unity_bridge.agents.base import GAMMA_KEY, RATIO_KEY
from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import did_you_mean
from unity_bridge.common.settings import flattened, keys_of
from unity_bridge.config.behavior import OVERRIDES, BehaviorSettings, bind_behavior
from unity_bridge.config.binding import INVALID, read_value
from unity_bridge.config.document import ConfigErrors, Node

log = logging.getLogger(__name__)

AUTO, OWN = "bridge_auto", "hyperparameters"
Method = Literal["sac", "ppo", "mappo", "dqn"]
TRAINERS: dict[str, str] = {"sac": AUTO, "ppo": "bridge_ppo", "mappo": "bridge_mappo", "dqn": "bridge_dqn"}
OVERRIDABLE = ("method", OWN, "network_settings", "reward_signals", "time_horizon")

NORMALIZE, UNITS, LAYERS, ENCODER, LAYER_NORM, MEMORY_SKIP = (
    f"network_settings.{key}"
    for key in ("normalize", "hidden_units", "num_layers", "vis_encode_type", "layer_norm", "memory_skip")
)
RATE_KEY, THREADED = f"{OWN}.learning_rate", "threaded"
_TUNING = (NORMALIZE, UNITS, LAYERS, LAYER_NORM, MEMORY_SKIP, "time_horizon")
# Nearly every config has these values, which are ML-Agents' defaults. Only another value says something of the task.
_BOILERPLATE: dict[str, float | str] = {GAMMA_KEY: 0.99, ENCODER: "simple"}
_CHOSEN_IF_ABSENT = ("summary_freq", "checkpoint_interval", THREADED)
_LONGEST_SEQUENCE = 4096


def _says(node: Node | None, value: float | str) -> bool:
    with contextlib.suppress(ValueError):
        return node is not None and type(value)(node.text.strip().lower()) == value
    return False


def _owners(key: str) -> set[str]:
    return {name for name, agent in agent_types().items() if key in keys_of(agent.Settings)}


def tunes_an_algorithm(dotted_key: str) -> bool:
    """Tell whether `bridge_auto` sets this key aside, at least at some values, unless it is under `overrides`."""
    section, _, key = dotted_key.partition(".")
    tunes = section == OWN and key != "smoothness" and bool(_owners(key) - {AUTO})  # Smoothness describes the task.
    return dotted_key in (*_TUNING, *_BOILERPLATE) or tunes


def _set_aside(node: Node) -> dict[str, Node]:
    own = [f"{OWN}.{key}" for key in node.entries().get(OWN, Node(None)).entries()]
    found = {key: entry for key in (*own, *_TUNING, *_BOILERPLATE) if (entry := node.at(key))}
    if _says(found.get(RATE_KEY), 0.0):  # It asks for a behaviour that only plays.
        del found[RATE_KEY]
    if _has_learned_reward(node):
        found.pop(GAMMA_KEY, None)
    return {
        key: entry
        for key, entry in found.items()
        if tunes_an_algorithm(key) and (key not in _BOILERPLATE or _says(entry, _BOILERPLATE[key]))
    }


def _has_learned_reward(node: Node) -> bool:
    """The values of learned rewards are estimated beside the scene's, so its discount must then stay fixed."""
    return any(_is_on(node, f"reward_signals.{name}") for name in ("gail", "curiosity", "rnd"))


def _is_on(node: Node, dotted_key: str) -> bool:
    return (entry := node.at(dotted_key)) is not None and (entry.value is not None or not entry.text)


def _check_overrides(node: Node, errors: ConfigErrors) -> None:
    """Report what no method would take. The keys that all methods share are checked with the rest of the behaviour."""
    for key, entry in node.entries().items():
        if key not in OVERRIDABLE:
            hint = did_you_mean(key, OVERRIDABLE) or f" The keys here are {', '.join(OVERRIDABLE)}."
            hint = f" It belongs under {OWN} there." if _owners(key) else hint
            errors.add(entry.line, f"unknown key '{key[:60]}' under {OVERRIDES}.{hint}")
    named = read_value(method, Method, "method", errors) if (method := node.at("method")) else INVALID
    classes = [agent_types()[TRAINERS[each]].Settings for each in (TRAINERS if named is INVALID else [named])]
    for key, entry in node.entries().get(OWN, Node(None)).entries().items():
        objections = []
        for cls, field in [(each, x) for each in classes for x in dataclasses.fields(each) if x.name == key]:
            objections.append(own := ConfigErrors(errors.source))
            read_value(entry, typing.get_type_hints(cls)[key], key, own, field.metadata)
        if not objections:
            hint = did_you_mean(key, [each for cls in classes for each in keys_of(cls)])
            errors.add(entry.line, f"unknown key '{key[:60]}' under {OVERRIDES}: {OWN}.{hint}")
        elif all(objections):
            errors.extend(objections[0])


def bind_auto(node: Node, name: str, errors: ConfigErrors, stock_types: Collection[str]) -> BehaviorSettings | None:
    """Return what a `bridge_auto` section says before its scene is known, or add its mistakes to `errors`."""
    aside, overrides = _set_aside(node), node.entries().get(OVERRIDES, Node(None))
    for section in (each for each in (overrides, overrides.at(OWN)) if each and each.value is not None):
        if not isinstance(section.value, dict):
            errors.add(section.line, f"{OVERRIDES} and its {OWN} must be sections of indented 'key: value' lines.")
            return None
    _check_overrides(overrides, errors)
    if aside:
        keys = ", ".join(key.rpartition(".")[2] for key in aside)
        advice = f"To give one on purpose, move it with its section under {OVERRIDES}."
        errors.warn(node.line, f"{AUTO} chooses its own settings, so '{name}' does not use {keys}. {advice}")
    task = functools.reduce(Node.without, (*aside, OVERRIDES), node)
    # Until a method is chosen, only those hyperparameters count that say whether it learns, and from what.
    early = {key: each for key in ("learning_rate", "demo_path") if (each := overrides.at(f"{OWN}.{key}"))}
    shared = {key: each for key, each in overrides.entries().items() if key in OVERRIDABLE[2:]}
    merged = Node(shared | ({OWN: Node(early)} if early else {}), node.line).over(task)
    merged = merged.with_default(f"{OWN}.batch_size", _LONGEST_SEQUENCE).with_default(THREADED, True)
    if (settings := bind_behavior(merged, name, errors, stock_types)) is None:
        return None
    left_open = [*_TUNING, *_BOILERPLATE, *_CHOSEN_IF_ABSENT]
    left_open += [f"{OWN}.{key}" for key in keys_of(type(settings.hyperparameters))]
    unset = {key for key in left_open if not task.at(key)} - ({GAMMA_KEY} if _has_learned_reward(merged) else set())
    if "demo_path" in early:  # This is the path at which the file was found.
        overrides = Node.of({OWN: {"demo_path": settings.hyperparameters.demo_path}}).over(overrides)
    written = {key: entry.plain() for key, entry in aside.items()}
    return dataclasses.replace(settings, overrides=overrides.plain() or None, set_aside=written, unset=frozenset(unset))


def given_keys(settings: BehaviorSettings) -> dict[str, Any]:
    """Return the values under `overrides`, by dotted key."""
    return flattened(settings.overrides or {})


def with_method(settings: BehaviorSettings, method: str, chosen: Mapping[str, Any], where: str) -> BehaviorSettings:
    """Return a `bridge_auto` behaviour's settings for this method, with `chosen` values for the dotted keys left open.

    In the result, `unset` names what the run may still adapt. Raises ConfigError, which begins with `where`.
    """
    written, errors, trainer = settings.as_dict(), ConfigErrors(where), TRAINERS[method]
    node = Node.of(written.pop(OVERRIDES, {})).without("method").over(Node.of(written | {"trainer_type": trainer}))
    if foreign := [key for key in node.entries()[OWN].entries() if trainer not in _owners(key)]:
        log.warning("%s: its method, %s, has no %s, so that is not used.", where, method, ", ".join(foreign))
        node = functools.reduce(Node.without, (f"{OWN}.{key}" for key in foreign), node)
    adapting = {key for key in (GAMMA_KEY, RATIO_KEY, THREADED) if key in settings.unset and not node.at(key)}
    adapting -= chosen.keys()
    for key, value in chosen.items():
        if key in settings.unset or key.startswith(OWN):
            node = node.with_default(key, value)
    own = bind_behavior(node.with_default(THREADED, True), method, errors, ())
    errors.raise_if_any()
    assert own is not None
    return dataclasses.replace(own, unset=frozenset(adapting if trainer == AUTO else adapting & {THREADED}))
