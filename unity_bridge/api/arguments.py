"""`train`'s arguments as a run's config."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.common import ml_agents
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.settings import keys_of
from unity_bridge.config.behavior import trainer_type_of
from unity_bridge.config.binding import read_value
from unity_bridge.config.document import ConfigErrors, Node, parse, read_text
from unity_bridge.config.run_config import DEFAULTS, EQUIVALENTS, RunConfig, behavior_nodes, bind_config
from unity_bridge.metrics.run_metrics import WandbSettings

# As MetricWriter spells them.
WANDB_KEYWORDS = {f"wandb_{key}": key for key in keys_of(WandbSettings)}


def _require_bridge_trainers(config: RunConfig) -> RunConfig:
    if config.ours and not config.stock:
        return config
    otherwise = "run it with mlagents-learn" if ml_agents.is_usable() else f"get ML-Agents. {ml_agents.HOW_TO_GET}"
    if not config.stock:
        raise ConfigError(f"{config.source} has no behaviour. `unity-bridge init` writes a config to start from.")
    changes = []
    for name, node in ((name, node) for name, node in behavior_nodes(config.root).items() if name in config.stock):
        stock = trainer_type_of(node)
        changes.append(f"'{name or DEFAULTS}' has {stock}, whose equivalent is {EQUIVALENTS[stock]}")
    line = config.line_of(next(iter(config.stock)), "trainer_type")
    raise ConfigError(
        f"{config.source}{f':{line}' if line else ''}: stock trainers need mlagents-learn, and {'; '.join(changes)}. "
        f"Write that as its trainer_type, or {otherwise}."
    )


def read_bridge_config(path: Path, changed: Node | None = None) -> RunConfig:
    """Read a config that must have only bridge trainers. `changed` stands in for the file's content."""
    errors = ConfigErrors(str(path))
    return _require_bridge_trainers(bind_config(changed or parse(read_text(path), errors), errors))


def _read(config: Any) -> RunConfig:
    if isinstance(config, RunConfig):  # `mlagents-learn` has read the file already.
        return config
    if isinstance(config, Mapping):
        return _require_bridge_trainers(bind_config(Node.of(config), ConfigErrors("the config")))
    if not isinstance(config, str | os.PathLike):
        raise ConfigError(f"config must be the path of a YAML file, or a dict; it is a {type(config).__name__}.")
    return read_bridge_config(Path(config))


def config_from(given: Any, keywords: Mapping[str, Any]) -> RunConfig:
    """Return the run's config with `train`'s keywords applied. A keyword overrides the file, unless it is None."""
    config, errors = _read(given), ConfigErrors("train()")
    flags = dict(keywords)
    deterministic, wandb = flags.pop("deterministic", None), flags.pop("wandb", None)
    settings = {key: x for keyword, key in WANDB_KEYWORDS.items() if (x := flags.pop(keyword, None)) is not None}
    if wandb is not None or settings:
        stored = vars(config.bridge.wandb) if isinstance(config.bridge.wandb, WandbSettings) else {}
        merged = stored | (dict(wandb) if isinstance(wandb, Mapping) else {}) | settings
        chosen = Node.of(merged if wandb in (None, True) or isinstance(wandb, Mapping) else wandb)
        bridge = dataclasses.replace(config.bridge, wandb=read_value(chosen, WandbSettings | bool, "wandb", errors))
        config = dataclasses.replace(config, bridge=bridge)
    config = dataclasses.replace(config, options=config.options.with_flags(flags, errors))
    return config.made_deterministic() if deterministic else config
