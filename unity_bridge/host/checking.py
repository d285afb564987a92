"""All that `mlagents-learn` would check of a config before it starts a player."""

from pathlib import Path
from typing import Any

import yaml
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers.settings import TrainerSettings

from unity_bridge.config.document import Node
from unity_bridge.host import configuration
from unity_bridge.host.curriculum import check_parameters
from unity_bridge.host.running import reason_for_host_loop
from unity_bridge.host.sections import hosts_options
from unity_bridge.training.demonstrations import Demonstrations
from unity_bridge.training.warm_start import require_init_paths


def resolved_settings(path: Path, changed: Node | None = None) -> dict[str, Any]:
    """As a run's configuration.yaml would have them. Raises ConfigError with the mistakes."""
    register_trainer_plugins()
    config, for_host = configuration.read_config(path, changed)
    try:
        options = hosts_options(for_host)
        configuration.attach(options, config)
        if config.ours:
            reason = reason_for_host_loop(config)
            config.require_possible_loop(reason)
            if reason is None:
                check_parameters(options.environment_parameters, config)
            Demonstrations(config)
            chosen = options.checkpoint_settings
            source = Path(chosen.maybe_init_path) if chosen.maybe_init_path else None
            require_init_paths(config, source, Path(chosen.write_path) if chosen.resume else None, source is None)
        return yaml.safe_load(configuration.configuration_text(options, config, {}))
    finally:
        TrainerSettings.default_override = None
