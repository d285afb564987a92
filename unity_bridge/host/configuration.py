"""The config file, shared out between our reader and the host's, and put together again as configuration.yaml."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import yaml
from mlagents.plugins import all_trainer_types
from mlagents.trainers.settings import TrainerSettings

from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.behavior import is_for_bridge
from unity_bridge.config.document import Mistakes, Node, parse, read_text
from unity_bridge.config.lessons import hide_group_measures, show_group_measures
from unity_bridge.config.run_config import DEFAULTS, BridgeSettings, RunConfig, behavior_nodes, bind_config
from unity_bridge.host.sections import PARAMETERS, SectionReader, hosts_objection
from unity_bridge.host.stand_ins import stand_in

log = logging.getLogger(__name__)

# Kept beside the options, not on them: the host pickles those to its workers.
_attached: list[tuple[Any, RunConfig]] = []


class _PlainDumper(yaml.SafeDumper):
    """Writes only what reads back: another plugin's setting of some odd type becomes its text."""


_PlainDumper.add_multi_representer(object, lambda dumper, value: dumper.represent_str(str(value)))


def _stock_types() -> list[str]:
    return [name for name in all_trainer_types if name not in agent_types()]


def _hosts_share(root: Node, config: RunConfig, has_ours: bool) -> dict[str, Any]:
    if not has_ours:
        return {key: value for key, value in root.plain().items() if key != "bridge"}
    behaviors = {name: settings for name, settings in config.stock.items() if name is not None}
    return {**config.host_sections, "behaviors": behaviors, DEFAULTS: config.stock.get(None)}


def _check_hosts_share(root: Node, mistakes: Mistakes, has_ours: bool, is_strict: bool, config: RunConfig) -> None:
    """With a bridge trainer in the run, the host gets its sections as we read them. Stock behaviours stay as typed,
    and what we find in such parts is only a warning, unless the host refuses them too.
    """
    parts = []
    for name in list(config.host_sections):
        node, findings = root.entries()[name], Mistakes(mistakes.source)
        read = SectionReader(findings, as_typed=not has_ours).top_level(name, node)
        if has_ours:
            config.host_sections[name] = read
            config.group_lessons |= hide_group_measures(read) if name == PARAMETERS else set()
            mistakes.extend(findings)
        if not (has_ours and findings):
            parts.append((node.line, findings, {name: config.host_sections[name]}))
    for behavior, node in behavior_nodes(root).items():
        if behavior in config.stock:
            SectionReader(findings := Mistakes(mistakes.source), as_typed=True).behavior(behavior or DEFAULTS, node)
            parts.append((node.line, findings, {"behaviors": {"": config.stock[behavior]}}))

    refusal = hosts_objection(_hosts_share(root, config, has_ours)) if root.entries() else None
    for line, findings, sections in parts:
        objection = refusal and hosts_objection(sections)
        if not objection and not is_strict:
            for each in findings.lines():
                log.warning("%s", each)
        elif findings:
            mistakes.extend(findings)
        elif objection:
            mistakes.add(line, f"ML-Agents cannot use this: {objection}")
    if refusal and not mistakes:
        mistakes.add(0, f"ML-Agents cannot use this file: {refusal}")


def read_config(path: Path, changed: Node | None = None) -> tuple[RunConfig, dict[str, Any]]:
    """Our settings, and what is left for the host's parser.

    `changed` stands in for the file's content. It is a sweep's trial, in which a key that does nothing is a mistake.
    """
    mistakes = Mistakes(str(path))
    root = changed or parse(read_text(path), mistakes)
    if root.value is None or root.value == {}:
        raise ConfigError(f"{path} is empty. Is it saved? `unity-bridge init` writes a config to start from.")
    has_ours = any(map(is_for_bridge, behavior_nodes(root).values()))
    if not has_ours:
        for line in mistakes.lines():  # the host lets these pass
            log.warning("%s", line)
        mistakes = Mistakes(str(path))
    config = bind_config(
        root,
        mistakes,
        _stock_types(),
        functools.partial(_check_hosts_share, root, mistakes, has_ours, changed is not None),
    )
    return config, _hosts_share(root, config, has_ours)


def attach(options: Any, config: RunConfig) -> None:
    """Adds the stand-ins after the host's parser has run: it would leak one trainer's default keys into another's."""
    _attached[:] = [(options, config)]
    for name, settings in config.ours.items():
        if name is None:
            options.default_settings = TrainerSettings.default_override = stand_in(settings)
        else:
            options.behaviors[name] = stand_in(settings)


def config_of(options: Any) -> RunConfig:
    for owner, config in _attached:
        if owner is options:
            return config
    # The host read the file itself, as `mlagents-run-experiment` does. There are no lines to name then.
    values = options.as_dict()
    root = Node.of({key: values[key] for key in ("behaviors", DEFAULTS)})
    return bind_config(root, Mistakes("the config"), _stock_types())


def stored_value(path: Path, section: str, key: str) -> Any:
    """From an earlier configuration.yaml, or None."""
    try:
        return yaml.safe_load(path.read_bytes())[section][key]
    except (OSError, yaml.YAMLError, LookupError, TypeError):
        return None


def configuration_text(options: Any, config: RunConfig, recorded: dict[str, dict[str, Any]]) -> str:
    """`recorded` has values by section, in place of those that the host was handed."""
    values = options.as_dict()
    values["behaviors"] = dict(values["behaviors"])
    for section, changes in recorded.items():
        values[section].update(changes)
    for flag in ("force", "resume", "load_model"):  # they are about a folder, and the file may be run against any
        del values["checkpoint_settings"][flag]
    for name in values["behaviors"]:
        if name in config.ours or (None in config.ours and name not in config.stock):
            values["behaviors"][name] = config.settings_for(name).as_dict()
    show_group_measures(values["environment_parameters"], config.group_lessons)
    if None in config.ours:
        values[DEFAULTS] = config.ours[None].as_dict()
    if config.bridge != BridgeSettings():
        values["bridge"] = dataclasses.asdict(config.bridge)
    return yaml.dump(values, Dumper=_PlainDumper, sort_keys=False)
