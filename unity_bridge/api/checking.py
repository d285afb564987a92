"""All that a run would check of a config before it starts a player."""

from pathlib import Path
from typing import Any

import yaml

from unity_bridge.api.arguments import read_bridge_config
from unity_bridge.checkpoints.warm_start import require_init_paths
from unity_bridge.config.document import Node, dump_yaml
from unity_bridge.config.run_config import RunConfig
from unity_bridge.envs.source import launch_options
from unity_bridge.running.demonstrations import Demonstrations
from unity_bridge.running.opponents import ExportedModels
from unity_bridge.running.session import stored_configuration


def check_inputs(config: RunConfig) -> None:
    """Raise ConfigError for bad player settings, demonstrations, opponents or `init_path`, as a run would."""
    launch_options(config.options)
    Demonstrations(config)
    ExportedModels(config, "opponents", "yardstick")
    chosen = config.options.checkpoint_settings
    source = chosen.source_folder
    require_init_paths(config, source, chosen.folder if chosen.resume else None, source is None)


def as_stored(values: dict[str, Any]) -> dict[str, Any]:
    """Return the settings as a run's configuration.yaml would have them."""
    return yaml.safe_load(dump_yaml(stored_configuration(values)))


def resolved_settings(path: Path, changed: Node | None = None) -> dict[str, Any]:
    """Check a config without ML-Agents, and return all its settings, or raise ConfigError with the errors.

    `changed` stands in for the file's content.
    """
    config = read_bridge_config(path, changed)
    check_inputs(config)
    return as_stored(config.as_dict())
