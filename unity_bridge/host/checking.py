"""All that `mlagents-learn` would check of a config before it starts a player."""

from pathlib import Path
from typing import Any

import yaml
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.settings import TrainerSettings

from unity_bridge.checkpoints.warm_start import require_init_paths
from unity_bridge.config.document import Node, dump_yaml
from unity_bridge.envs.source import launch_options
from unity_bridge.host import configuration
from unity_bridge.host.running import reason_for_host_loop
from unity_bridge.host.sections import hosts_options
from unity_bridge.running.demonstrations import Demonstrations
from unity_bridge.running.session import stored_configuration


def resolved_settings(path: Path, changed: Node | None = None) -> dict[str, Any]:
    """As a run's configuration.yaml would have them. Raises ConfigError with the errors."""
    register_trainer_plugins()
    config, for_host = configuration.read_config(path, changed)
    try:
        options = hosts_options(for_host)
        configuration.attach(options, config)
        is_direct = bool(config.ours) and reason_for_host_loop(config) is None
        if config.ours:
            launch_options(config.options)
            Demonstrations(config)
            chosen = config.options.checkpoint_settings
            source = chosen.source_folder
            require_init_paths(config, source, chosen.folder if chosen.resume else None, source is None)
        values = config.as_dict() if is_direct else configuration.configuration_of(options, config)
        return yaml.safe_load(dump_yaml(stored_configuration(values)))
    finally:
        TrainerSettings.default_override = None
