"""Checks a config as `mlagents-learn` would, without starting a player."""

from pathlib import Path
from typing import Any

from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.settings import TrainerSettings

from unity_bridge.api.checking import as_stored, check_inputs
from unity_bridge.config.document import Node
from unity_bridge.host import configuration
from unity_bridge.host.running import reason_for_host_loop
from unity_bridge.host.sections import hosts_options


def resolved_settings(path: Path, changed: Node | None = None) -> dict[str, Any]:
    """Return the settings as a run's configuration.yaml would store them, or raise ConfigError with all errors."""
    register_trainer_plugins()
    config, for_host = configuration.read_config(path, changed)
    try:
        options = hosts_options(for_host)
        configuration.attach(options, config)
        is_direct = bool(config.ours) and reason_for_host_loop(config) is None
        if config.ours:
            check_inputs(config)
        values = config.as_dict() if is_direct else configuration.configuration_of(options, config)
        return as_stored(values)
    finally:
        TrainerSettings.default_override = None
