"""Splits a config file between our reader and ML-Agents' parser, and joins the two results again."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any

import attr
from mlagents.plugins import all_trainer_types
from mlagents.trainers.settings import TrainerSettings

from unity_bridge.agents.registry import agent_types
from unity_bridge.config import parameters
from unity_bridge.config.document import ConfigErrors, Node, parse, read_text
from unity_bridge.config.run_config import (
    DEFAULTS,
    HOST_SECTIONS,
    RunConfig,
    behavior_nodes,
    bind_config,
    has_bridge_trainer,
)
from unity_bridge.host.sections import SectionReader, host_parser_error
from unity_bridge.host.stand_ins import stand_in

log = logging.getLogger(__name__)

# Our config is kept beside ML-Agents' options and not on them, because those are pickled for its workers.
_attached: list[tuple[Any, RunConfig]] = []


def _stock_types() -> list[str]:
    return [name for name in all_trainer_types if name not in agent_types()]


def _host_sections(config: RunConfig) -> dict[str, Any]:
    """Return the sections that ML-Agents' parser should read.

    With a bridge trainer in the run, it gets them as we read them. Stock behaviours always stay as typed.
    """
    if not has_bridge_trainer(config.root):
        return {key: value for key, value in config.root.plain().items() if key != "bridge"}
    share = {key: value for key, value in config.as_dict().items() if key in HOST_SECTIONS}
    for lesson in (lesson for each in (share[parameters.SECTION] or {}).values() for lesson in each["curriculum"]):
        if (lesson["completion_criteria"] or {}).get("measure") in (parameters.GROUP_MEASURE, parameters.ELO_MEASURE):
            # ML-Agents' parser lacks these measures. It never uses this one, as such a config is refused on the host
            # loop.
            lesson["completion_criteria"]["measure"] = "reward"
    behaviors = {name: settings for name, settings in config.stock.items() if name is not None}
    return share | {"behaviors": behaviors, DEFAULTS: config.stock.get(None)}


def _check_host_sections(errors: ConfigErrors, is_strict: bool, config: RunConfig) -> None:
    """Check the sections that ML-Agents reads as typed.

    A mistake in them is only a warning, unless ML-Agents refuses them too or `is_strict` is set.
    """
    root, parts = config.root, []
    for name, node in root.entries().items() if not has_bridge_trainer(root) else ():
        if name in HOST_SECTIONS and node.value is not None:
            SectionReader(findings := ConfigErrors(errors.source)).top_level(name, node)
            parts.append((node.line, findings, {name: node.plain()}))
    for behavior, node in behavior_nodes(root).items():
        if behavior in config.stock:
            SectionReader(findings := ConfigErrors(errors.source)).behavior(behavior or DEFAULTS, node)
            parts.append((node.line, findings, {"behaviors": {"": config.stock[behavior]}}))

    refusal = host_parser_error(_host_sections(config)) if root.entries() else None
    for line, findings, sections in parts:
        objection = refusal and host_parser_error(sections)
        if not objection and not is_strict:
            for each in findings.lines():
                log.warning("%s", each)
        elif findings:
            errors.extend(findings)
        elif objection:
            errors.add(line, f"ML-Agents cannot use this: {objection}")
    if refusal and not errors:
        errors.add(0, f"ML-Agents cannot use this file: {refusal}")


def read_config(path: Path, changed: Node | None = None) -> tuple[RunConfig, dict[str, Any]]:
    """Read a config file, and return our settings and the sections that are left for ML-Agents' parser.

    A sweep passes a trial's config as `changed`, in place of the file's content. A key that has no effect is then an
    error.
    """
    errors = ConfigErrors(str(path))
    root = changed or parse(read_text(path), errors)
    if not has_bridge_trainer(root):
        for line in errors.lines():  # ML-Agents accepts these mistakes, so they are only warnings.
            log.warning("%s", line)
        errors = ConfigErrors(str(path))
    check = functools.partial(_check_host_sections, errors, changed is not None)
    config = bind_config(root, errors, _stock_types(), check)
    return config, _host_sections(config)


def attach(options: Any, config: RunConfig) -> None:
    """Remember the config that belongs to ML-Agents' options, and add a stand-in for each bridge behaviour to them.

    This happens after ML-Agents' parser has run, which would leak one trainer's default keys into another's.
    """
    _attached[:] = [(options, config)]
    for name, settings in config.ours.items():
        if name is None:
            options.default_settings = TrainerSettings.default_override = stand_in(settings)
        else:
            options.behaviors[name] = stand_in(settings)


def config_of(options: Any) -> RunConfig:
    """Return the config that belongs to ML-Agents' options, updated with the command line's flags from them."""
    config = next((config for owner, config in _attached if owner is options), None)
    # ML-Agents read the file itself, as under `mlagents-run-experiment`, so errors have no line numbers.
    if config is None:
        values = options.as_dict()
        root = Node.of({key: values[key] for key in ("behaviors", DEFAULTS, parameters.SECTION)})
        config = bind_config(root, ConfigErrors("the config"), _stock_types())
    sections = (options.env_settings, options.engine_settings, options.checkpoint_settings, options.torch_settings)
    chosen = {key: value for section in sections for key, value in attr.asdict(section).items()}
    return dataclasses.replace(config, options=config.options.with_values(**chosen, debug=options.debug))


def configuration_of(options: Any, config: RunConfig) -> dict[str, Any]:
    """Return the content of configuration.yaml: ML-Agents' settings, with ours in place of their stand-ins."""
    values, ours = options.as_dict(), config.as_dict()
    values["behaviors"] = dict(values["behaviors"])
    for name in values["behaviors"]:
        if name in config.ours or (None in config.ours and name not in config.stock):
            values["behaviors"][name] = config.settings_for(name).as_dict()
    return values | {key: ours[key] for key in (DEFAULTS, "bridge") if ours.get(key)}
