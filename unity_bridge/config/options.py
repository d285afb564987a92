"""What `mlagents-learn` takes as flags, or from the config's sections. Tests hold keys and defaults equal to its."""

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
    env_path: str | None = None
    env_args: list[str] | None = None
    base_port: int = 5005
    num_envs: int = 1
    num_areas: int = 1
    timeout_wait: int = 60
    seed: int = -1  # draws one
    max_lifetime_restarts: int = 10
    restarts_rate_limit_n: int = 1
    restarts_rate_limit_period_s: int = 60


@dataclass(frozen=True)
class EngineSettings:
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
    run_id: str = "ppo"
    initialize_from: str | None = None
    load_model: bool = False  # this and `train_model` are old flags, which stored configs still have
    resume: bool = False
    force: bool = False
    train_model: bool = False
    inference: bool = False
    results_dir: str = "results"

    @property
    def folder(self) -> Path:
        return Path(self.results_dir, self.run_id)

    @property
    def source_folder(self) -> Path | None:
        return None if self.initialize_from is None else Path(self.results_dir, self.initialize_from)


@dataclass(frozen=True)
class TorchSettings:
    device: str | None = None


@dataclass(frozen=True)
class RunOptions:
    env_settings: EnvSettings = field(default_factory=EnvSettings)
    engine_settings: EngineSettings = field(default_factory=EngineSettings)
    checkpoint_settings: CheckpointSettings = field(default_factory=CheckpointSettings)
    torch_settings: TorchSettings = field(default_factory=TorchSettings)
    debug: bool = False

    def with_values(self, **values: Any) -> "RunOptions":
        """Each key goes to the section that has it."""
        sections = {
            name: dataclasses.replace(section, **{key: values[key] for key in values if key in vars(section)})
            for name, section in vars(self).items()
            if name != "debug"
        }
        return RunOptions(**sections, debug=values.get("debug", self.debug))

    def with_flags(self, flags: Mapping[str, Any], errors: ConfigErrors) -> "RunOptions":
        """A flag overrides the file, and None stands for a flag that was not given."""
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
# By a flag's name: its key, and its type.
FLAGS: dict[str, tuple[str, Any]] = {"debug": ("debug", bool)} | {
    _SPELLINGS.get(key, key): (key, kind)
    for section in (EnvSettings, EngineSettings, CheckpointSettings, TorchSettings)
    for key, kind in typing.get_type_hints(section).items()
    if key not in ("load_model", "train_model")
}


def _require_list(key: str, node: Node, errors: ConfigErrors) -> None:
    """A whole command line would reach the player as one argument."""
    if key == "env_args" and node.value is not None and not isinstance(node.value, list):
        errors.add(node.line, "env_args must be a list, such as [--level, '3'].")


def bind_options(root: Node, errors: ConfigErrors) -> RunOptions:
    sections = {name: node for name, node in root.entries().items() if name in SECTIONS and node.value is not None}
    for key, node in sections.get("env_settings", Node(None)).entries().items():
        _require_list(key, node, errors)
    options = bind(Node(sections), RunOptions, "the config", errors)
    return RunOptions() if options is INVALID else options
