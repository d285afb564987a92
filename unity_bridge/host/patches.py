"""Lists every function of ML-Agents that we replace, with a check of its signature. Each replacement says why.

A patch that does not fit is left out with a warning. Bridge trainers then still train, on the host loop.
"""

import functools
import gc
import inspect
import logging
import operator
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mlagents.trainers.cli_utils import DetectDefault
from mlagents.trainers.exception import TrainerError, UnityTrainerException
from mlagents_envs.exception import UnityException

from unity_bridge.common.console import log_to, short_errors
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.memory import explaining_lack_of_memory
from unity_bridge.config.run_config import RunConfig
from unity_bridge.export.exporter import EXPORT_LOCK, TORCHSCRIPT_EXPORTER
from unity_bridge.host import configuration
from unity_bridge.host.stock_checkpoints import load_model
from unity_bridge.host.workers import WorkerSettings, open_environment

log = logging.getLogger(__name__)

_MARK = "_unity_bridge_patch"
_HOSTS_ERRORS = (TrainerError, UnityTrainerException, UnityException)
_just_read: list[RunConfig] = []


class _Patch(NamedTuple):
    owner: str  # This names a module under mlagents.trainers, or a class in one.
    name: str
    parameters: str | None  # These are the expected parameter names, or None if any will do.
    replacement: Callable[..., Any]


def _reading_patches() -> list[_Patch]:
    """Return the two patches that read the config. Neither works without the other."""
    return [
        _Patch("settings", "load_config", "config_path", _load_config),
        _Patch("settings:RunOptions", "from_argparse", "args", _from_argparse),
    ]


def _running_patches() -> list[_Patch]:
    saver, controller = "model_saver.torch_model_saver:TorchModelSaver", "trainer_controller:TrainerController"
    writer, serializer = "stats:TensorboardWriter", "torch_entities.model_serialization:ModelSerializer"
    manager = "environment_parameter_manager:EnvironmentParameterManager"
    criteria = "settings:CompletionCriteriaSettings"
    records = ("run_options", "timing_tree", "training_status")
    return [
        _Patch("learn", "run_training", "run_seed options num_areas", _run_training),
        _Patch("learn", "create_environment_factory", None, _create_environment_factory),
        _Patch("learn", "validate_existing_directories", None, _in_session("validate_directories")),
        *(_Patch("learn", f"write_{record}", None, _in_session("skip_once_open")) for record in records),
        _Patch("training_status:GlobalTrainingStatus", "load_state", "path", _in_session("skip_once_open")),
        _Patch("trainer.rl_trainer:RLTrainer", "_checkpoint", None, _in_session("checkpoint")),
        _Patch(saver, "_load_model", "self load_path policy reset_global_steps", load_model),
        _Patch(writer, "_maybe_create_summary_writer", "self category", _in_session("create_summary_writer")),
        _Patch(
            controller, "_create_trainers_and_managers", "self env_manager behavior_ids", _in_session("add_trainers")
        ),
        _Patch(controller, "start_learning", None, _in_session("stock_stats.start_learning")),
        _Patch(serializer, "export_policy_model", "self output_filepath", _export_policy_model),
        _Patch(
            "env_manager:EnvManager", "_process_step_infos", "self step_infos", _in_session("lessons.process_steps")
        ),
        _Patch("env_manager:EnvManager", "reset", "self config", _in_session("lessons.reset")),
        _Patch(manager, "update_lessons", None, _in_session("lessons.update_lessons")),
        _Patch(
            criteria, "need_increment", "self progress reward_buffer smoothing", _in_session("lessons.need_increment")
        ),
    ]


def _owners(patch: _Patch) -> list[Any]:
    """Return the modules or classes to patch, or an empty list if ML-Agents has moved or changed the function."""
    name, main = f"mlagents.trainers.{patch.owner}", sys.modules["__main__"]
    try:
        owner = pkgutil.resolve_name(name if ":" in name else f"{name}:")
        parameters = " ".join(inspect.signature(getattr(owner, patch.name)).parameters)
    except (ImportError, AttributeError, TypeError):
        return []
    # Under `python -m mlagents.trainers.learn`, the module that runs is a second copy.
    copies = [main] if getattr(getattr(main, "__spec__", None), "name", "") == name else []
    return [owner, *copies] if patch.parameters in (None, parameters) else []


def unrecognised() -> list[str]:
    """Return the names of the functions that cannot be patched in the installed ML-Agents."""
    return [patch.name for patch in (*_reading_patches(), *_running_patches()) if not _owners(patch)]


def install() -> None:
    """Apply every patch that fits the installed ML-Agents, and warn of the others.

    A second call patches nothing twice.
    """
    log_to(sys.stdout)
    if unknown := unrecognised():
        log.warning(
            "Unity Bridge does not recognise this ML-Agents' %s, and leaves that alone. 1.1.0 is the tested version. "
            "`unity-bridge train` runs bridge trainers without it.",
            ", ".join(unknown),
        )
    reading = _reading_patches()
    for patch in (reading if all(map(_owners, reading)) else []) + _running_patches():
        for owner in _owners(patch):
            _replace(owner, patch.name, patch.replacement)


def _in_session(method: str) -> Callable[..., Any]:
    """Return a patch that calls this method of the run's HostSession, or the original function if there is no session.

    The session is imported only then, so that `--help` and a bad config stay quick.
    """

    def call(original: Any, *args: Any, **kwargs: Any) -> Any:
        from unity_bridge.host.session import current_session

        if (session := current_session()) is None:
            return original(*args, **kwargs)
        return operator.attrgetter(method)(session)(original, *args, **kwargs)

    return call


def _replace(owner: Any, name: str, replacement: Callable[..., Any]) -> None:
    """Replace `owner.name` with `replacement`, which gets the original function as its first argument."""
    original = getattr(owner, name)
    if hasattr(original, _MARK):
        return

    @functools.wraps(original)
    def patch(*args: Any, **kwargs: Any) -> Any:
        return replacement(original, *args, **kwargs)

    setattr(patch, _MARK, True)
    is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
    setattr(owner, name, staticmethod(patch) if is_static else patch)


def _load_config(original: Any, config_path: str) -> dict[str, Any]:
    """Read the config with our reader first.

    ML-Agents' parser ignores misspelt keys, reads "false" as true, gives no line numbers and refuses `bridge:`.
    """
    config, for_host = configuration.read_config(Path(config_path))
    _just_read[:] = [config]
    return for_host


def _from_argparse(original: Any, args: Any) -> Any:
    """Attach our part of the config to the options that ML-Agents makes from its own part and the flags."""
    _just_read.clear()
    with short_errors("--debug" in sys.argv):
        try:
            options = original(args)
        except (TrainerError, ValueError, TypeError, AttributeError) as error:
            if _just_read and _just_read[0].ours:
                raise ConfigError(
                    f"ML-Agents cannot use the flags, or its sections of {_just_read[0].source}: {error}"
                ) from error
            raise
    for config in _just_read:
        if "deterministic" in DetectDefault.non_default_args:
            config = config.made_deterministic()
        configuration.attach(options, config)
    return options


def _run_training(original: Any, run_seed: int, options: Any, num_areas: int) -> None:
    """Choose the loop and train. No plugin hook reaches the data path, so the direct loop and `mock:` enter here."""
    from unity_bridge.host.running import run_training

    gc.freeze()  # Imported objects are never freed, and scanning them would slow each full collection and the exit.
    log_to(sys.stdout, logging.DEBUG if options.debug else logging.INFO)
    with short_errors("--debug" in sys.argv), explaining_lack_of_memory():
        has_ours = configuration.config_of(options).ours
        with short_errors("--debug" in sys.argv, *(_HOSTS_ERRORS if has_ours else ())):
            run_training(options, int(run_seed), lambda seed: original(seed, options, num_areas))


def _create_environment_factory(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Make each of ML-Agents' workers open its environment through workers.py.

    Unpatched, they listen on every interface, misread some images, and take a --timeout-wait of 0 literally.
    """
    from unity_bridge.host.session import current_session

    given = inspect.signature(original).bind(*args, **kwargs).arguments
    if for_ever := given.get("timeout_wait") == 0:
        given["timeout_wait"] = 60
    settings = session.worker_settings if (session := current_session()) else WorkerSettings()
    return functools.partial(open_environment, original(**given), settings._replace(waits_for_ever=for_ever))


def _export_policy_model(original: Any, serializer: Any, output_filepath: str) -> None:
    """Export a stock model with the TorchScript exporter.

    From torch 2.9 the default exporter needs onnxscript and cannot write opset 9, so the first checkpoint would fail.
    """
    with EXPORT_LOCK:
        export = torch.onnx.export
        torch.onnx.export = functools.partial(export, **TORCHSCRIPT_EXPORTER)
        try:
            original(serializer, output_filepath)
        finally:
            torch.onnx.export = export
