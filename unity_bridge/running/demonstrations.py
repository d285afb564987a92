"""The demonstrations that a run's settings name, read before any player starts."""

import logging

from unity_bridge.agents.auxiliaries import AuxiliarySettings
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.config.run_config import RunConfig
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.wire.demo_reading import Demo, expert_for, read_demos

log = logging.getLogger(__name__)


class Demonstrations:
    """Reads every `.demo` file that a config names."""

    def __init__(self, config: RunConfig) -> None:
        paths = {path for settings in config.ours.values() for path in settings.demo_paths}
        self._demos: dict[str, list[Demo]] = {path: read_demos(path) for path in sorted(paths)}

    def announce(self) -> None:
        """Say how many decisions each file has."""
        for demo in (demo for demos in self._demos.values() for demo in demos):
            log.info("The demonstration %s has %s decisions.", demo.path, f"{demo.data.size:,}")

    def auxiliaries_for(self, spec: BehaviorSpec, settings: BehaviorSettings) -> AuxiliarySettings:
        """Return a behaviour's learned rewards and cloning, with the demonstrations fitted to its sensors."""
        experts = {path: expert_for(spec, self._demos[path]) for path in settings.demo_paths}
        return AuxiliarySettings(settings.reward_signals.learned(), settings.behavioral_cloning, experts)
