"""Configs from before ML-Agents 1.0, through the host's own converter."""

import contextlib
import io
from pathlib import Path
from typing import Any

import yaml
from mlagents.plugins.trainer_type import register_trainer_plugins
from mlagents.trainers import upgrade_config
from mlagents.trainers.exception import TrainerError

from unity_bridge.common.errors import ConfigError
from unity_bridge.config.document import ConfigErrors, parse, read_text
from unity_bridge.config.run_config import DEFAULTS, is_outdated


def _read(path: Path | None) -> Any:
    return path and parse(read_text(path), ConfigErrors(str(path))).plain()


def upgraded(path: Path, curriculum: Path | None, sampler: Path | None) -> str:
    root = parse(read_text(path), ConfigErrors(str(path)))
    if not is_outdated(root):
        raise ConfigError(f"{path} is not in one of the old formats. `unity-bridge check` tells whether it can be run.")
    register_trainer_plugins()  # the host's command leaves this out, and dies for it
    old = root.plain()
    try:
        if "behaviors" not in old:
            # The converter merges `default` into each named behaviour, and would leave nothing of one that is alone.
            old = {DEFAULTS: {}, **old} if list(old) == ["default"] else old
            old = {name: each or {} for name, each in old.items()}
            old["default"] = {"use_recurrent": False, **old.get("default", {})}
        with contextlib.redirect_stdout(io.StringIO()):
            new = upgrade_config.remove_nones(upgrade_config.convert(old, _read(curriculum), _read(sampler)))
    except (TrainerError, KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        what = f"it lacks or does not know {error}" if isinstance(error, KeyError) else error
        raise ConfigError(f"ML-Agents' converter cannot read {path}: {what}") from error
    for parameter in new.get("environment_parameters", {}).values():
        if "curriculum" in parameter:  # the converter puts each lesson under its name, which the host no longer reads
            lessons = parameter["curriculum"]
            parameter["curriculum"] = [{"name": name, **lesson} for each in lessons for name, lesson in each.items()]
    defaults = new["behaviors"].pop(DEFAULTS, None)
    return yaml.safe_dump({**new, DEFAULTS: defaults} if defaults else new, sort_keys=False, allow_unicode=True)
