"""`train`'s arguments as a run's config."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.common.errors import ConfigError
from unity_bridge.common.settings import keys_of
from unity_bridge.config.binding import read_value
from unity_bridge.config.document import ConfigErrors, Node, parse, read_text
from unity_bridge.config.run_config import DEFAULTS, RunConfig, bind_config
from unity_bridge.metrics.run_metrics import WandbSettings

# As MetricWriter spells them.
WANDB_KEYWORDS = {f"wandb_{key}": key for key in keys_of(WandbSettings)}


def _read(config: Any) -> RunConfig:
    if isinstance(config, RunConfig):  # from the host, which has read the file
        return config
    if isinstance(config, Mapping):
        return bind_config(Node.of(config), ConfigErrors("the config"))
    if not isinstance(config, str | os.PathLike):
        raise ConfigError(f"config must be the path of a YAML file, or a dict; it is a {type(config).__name__}.")
    errors = ConfigErrors(os.fspath(config))
    return bind_config(parse(read_text(Path(config)), errors), errors)


def config_from(given: Any, keywords: Mapping[str, Any]) -> RunConfig:
    """A keyword overrides the file, unless it is None."""
    config, errors = _read(given), ConfigErrors("train()")
    if config.stock or not config.ours:
        name = next(iter(config.stock), None) or DEFAULTS
        raise ConfigError(
            f"{config.source}: '{name}' needs a trainer_type such as bridge_ppo. Stock trainers need mlagents-learn."
        )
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
