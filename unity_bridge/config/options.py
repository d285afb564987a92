"""This module declares the options that `mlagents-learn` takes as flags or from the config's top-level sections.

Tests check that the keys and defaults equal ML-Agents' own.
"""

import dataclasses
import logging
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unity_bridge.common.errors import did_you_mean
from unity_bridge.config.binding import INVALID, bind, read_value
from unity_bridge.config.document import ConfigErrors, Node

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EnvSettings:
    """The `env_settings` section says which players are started, and how often a failed one is restarted."""

    env_path: str | None = None
    env_args: list[str] | None = None
    base_port: int = 5005
    num_envs: int = 1
    num_areas: int = 1
    timeout_wait: int = 60
    seed: int = -1  # -1 draws a random seed.
    max_lifetime_restarts: int = 10
    restarts_rate_limit_n: int = 1
    restarts_rate_limit_period_s: int = 60


@dataclass(frozen=True)
class EngineSettings:
    """The `engine_settings` section sets the window, graphics and time scale of each Unity player."""

    width: int = 84
    height: int = 84
    quality_level: int = 5
    time_scale: float = 20
    target_frame_rate: int = -1
    capture_frame_rate: int = 60
    no_graphics: bool = False
    no_graphics_monitor: bool = False


@dataclass(frozen=True)
class CheckpointSettings:
    """The `checkpoint_settings` section names the run's folder, and says whether the run is new or resumed."""

    run_id: str = "ppo"
    initialize_from: str | None = None
    load_model: bool = False  # This and `train_model` have no effect, but ML-Agents writes them to its configs.
    resume: bool = False
    force: bool = False
    train_model: bool = False
    inference: bool = False
    results_dir: str = "results"

    @property
    def folder(self) -> Path:
        """The folder that this run writes to."""
        return Path(self.results_dir, self.run_id)

    @property
    def source_folder(self) -> Path | None:
        """The folder of the run that `initialize_from` names, or None."""
        return None if self.initialize_from is None else Path(self.results_dir, self.initialize_from)


@dataclass(frozen=True)
class TorchSettings:
    """The `torch_settings` section chooses the device that trains the networks."""

    device: str | None = None


@dataclass(frozen=True)
class RunOptions:
    """These are all the options of a run that can be given as flags as well as in the config."""

    env_settings: EnvSettings = field(default_factory=EnvSettings)
    engine_settings: EngineSettings = field(default_factory=EngineSettings)
    checkpoint_settings: CheckpointSettings = field(default_factory=CheckpointSettings)
    torch_settings: TorchSettings = field(default_factory=TorchSettings)
    debug: bool = False

    def with_values(self, **values: Any) -> "RunOptions":
        """Return the options with these keys changed, each in the section that has it."""
        sections = {
            name: dataclasses.replace(section, **{key: values[key] for key in values if key in vars(section)})
            for name, section in vars(self).items()
            if name != "debug"
        }
        return RunOptions(**sections, debug=values.get("debug", self.debug))

    def with_flags(self, flags: Mapping[str, Any], errors: ConfigErrors) -> "RunOptions":
        """Return the options overridden by the flags, or raise ConfigError. None stands for a flag not given."""
        values = {}
        for flag, given in flags.items():
            if flag not in FLAGS:
                hint = did_you_mean(flag, FLAGS) or f" The flags are {', '.join(FLAGS)}."
                errors.add(0, f"unknown keyword '{flag}'.{hint}")
            elif given is not None:
                key, kind = FLAGS[flag]
                _require_list(key, node := Node.of(given), errors)
                values[key] = read_value(node, kind, flag, errors)
        errors.raise_if_any()
        options = self.with_values(**values)
        chosen = options.checkpoint_settings
        if not (chosen.resume and chosen.initialize_from):
            return options
        if "initialize_from" in values and "resume" not in values:
            log.warning("The config's resume is ignored, because initialize_from was given.")
            return options.with_values(resume=False)
        log.warning("The run is resumed, so initialize_from is ignored.")
        return options.with_values(initialize_from=None)


SECTIONS = tuple(vars(RunOptions()))
_SPELLINGS = {"env_path": "env", "device": "torch_device"}
# This maps each flag's name to its key and its type.
FLAGS: dict[str, tuple[str, Any]] = {"debug": ("debug", bool)} | {
    _SPELLINGS.get(key, key): (key, kind)
    for section in (EnvSettings, EngineSettings, CheckpointSettings, TorchSettings)
    for key, kind in typing.get_type_hints(section).items()
    if key not in ("load_model", "train_model")
}


def _require_list(key: str, node: Node, errors: ConfigErrors) -> None:
    """Report an `env_args` that is not a list, because a whole command line would reach the player as one argument."""
    if key == "env_args" and node.value is not None and not isinstance(node.value, list):
        errors.add(node.line, "env_args must be a list, such as [--level, '3'].")


def bind_options(root: Node, errors: ConfigErrors) -> RunOptions:
    """Return the options in a config's top-level sections, and add their mistakes to `errors`."""
    sections = {name: node for name, node in root.entries().items() if name in SECTIONS and node.value is not None}
    for key, node in sections.get("env_settings", Node(None)).entries().items():
        _require_list(key, node, errors)
    options = bind(Node(sections), RunOptions, "the config", errors)
    return RunOptions() if options is INVALID else options
