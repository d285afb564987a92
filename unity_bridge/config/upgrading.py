"""This module converts configs from before ML-Agents 1.0. Tests compare its results with ML-Agents' converter's."""

from pathlib import Path
from typing import Any

import yaml

from unity_bridge.common.errors import ConfigError
from unity_bridge.config.document import ConfigErrors, parse, read_text
from unity_bridge.config.run_config import DEFAULTS, is_outdated

# Up to 0.16 a behaviour's keys stood side by side. Those that are in none of these lists are retired.
_SHARED = "batch_size buffer_size learning_rate learning_rate_schedule"
_HYPERPARAMETERS = {
    "ppo": f"{_SHARED} beta epsilon lambd num_epoch",
    "sac": f"{_SHARED} buffer_init_steps tau steps_per_update save_replay_buffer init_entcoef "
    "reward_signal_steps_per_update",
}
_NETWORK, _MEMORY = "normalize hidden_units num_layers vis_encode_type", "sequence_length memory_size"
_BEHAVIOR = (
    "reward_signals behavioral_cloning self_play max_steps time_horizon summary_freq keep_checkpoints "
    "checkpoint_interval threaded init_path"
)
_RESAMPLING = "resampling-interval"  # This key is dropped, because samplers now draw whenever the scene asks.


def _picked(old: dict[str, Any], keys: str) -> dict[str, Any]:
    return {key: old[key] for key in keys.split() if old.get(key) is not None}


def _behavior(old: dict[str, Any]) -> dict[str, Any]:
    hyperparameters, network = _picked(old, _HYPERPARAMETERS[old["trainer"]]), _picked(old, _NETWORK)
    if old["trainer"] == "ppo" and "learning_rate_schedule" in old:  # Today these two would follow that schedule.
        hyperparameters |= {"beta_schedule": "linear", "epsilon_schedule": "linear"}
    if old.get("use_recurrent"):
        network["memory"] = _picked(old, _MEMORY)
    sections = {"hyperparameters": hyperparameters, "network_settings": network}
    return {"trainer_type": old["trainer"], **sections, **_picked(old, _BEHAVIOR)}


def _flat_behaviors(old: dict[str, Any]) -> dict[str, Any]:
    default = old.get("default") or {}
    named = {name: _behavior(default | (own or {})) for name, own in old.items() if name != "default"}
    return {"behaviors": named} if named else {DEFAULTS: _behavior(default)}


def _sampler(old: dict[str, Any]) -> dict[str, Any]:
    own = dict(old)
    kind, nested = own.pop("sampler-type", None) or own.pop("sampler_type"), own.pop("sampler_parameters", {})
    return {"sampler_type": kind, "sampler_parameters": nested | own}


def _lessons(behavior: str, old: dict[str, Any], values: list[Any]) -> list[dict[str, Any]]:
    criteria = {"behavior": behavior, "measure": old["measure"], "min_lesson_length": 1, "signal_smoothing": False}
    criteria |= _picked(old, "min_lesson_length signal_smoothing")
    endings = [*({"completion_criteria": criteria | {"threshold": each}} for each in old["thresholds"]), {}]
    return [{"name": f"Lesson{index}", "value": values[index], **ending} for index, ending in enumerate(endings)]


def _parameters(samplers: dict[str, Any], curricula: dict[str, Any]) -> dict[str, Any]:
    """Merge old samplers and curricula into `environment_parameters`. A parameter's first definition wins."""
    parameters = {name: _sampler(old) for name, old in samplers.items() if name != _RESAMPLING}
    for behavior, old in curricula.items():
        for name, values in old["parameters"].items():
            parameters.setdefault(name, {"curriculum": _lessons(behavior, old, values)})
    return parameters


def _read(path: Path | None) -> Any:
    return path and parse(read_text(path), ConfigErrors(str(path))).plain()


def upgraded(path: Path, curriculum: Path | None, sampler: Path | None) -> str:
    """Return an old config as YAML in today's format, with its curriculum and sampler files merged in."""
    root = parse(read_text(path), ConfigErrors(str(path)))
    if not is_outdated(root):
        raise ConfigError(f"{path} is not in one of the old formats. `unity-bridge check` tells whether it can be run.")
    old = root.plain()
    try:
        new = old if "behaviors" in old else _flat_behaviors(old)
        samplers = new.pop("parameter_randomization", None) or _read(sampler) or {}
        if parameters := _parameters(samplers, new.pop("curriculum", None) or _read(curriculum) or {}):
            new["environment_parameters"] = parameters
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        what = f"it lacks or does not know {error}" if isinstance(error, KeyError) else error
        raise ConfigError(f"{path} cannot be converted: {what}") from error
    return yaml.safe_dump(new, sort_keys=False, allow_unicode=True)
