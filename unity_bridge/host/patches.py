"""Lists every function of ML-Agents that we replace, with the reason and a check of its signature.

A patch that does not fit is left out with a warning. Bridge trainers then still train, on the host loop.
"""

import contextlib
import functools
import gc
import inspect
import logging
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from mlagents.trainers.cli_utils import DetectDefault
from mlagents.trainers.exception import TrainerError, UnityTrainerException
from mlagents_envs.exception import UnityException

from unity_bridge.common.console import log_to
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.common.memory import explaining_lack_of_memory
from unity_bridge.config.run_config import RunConfig
from unity_bridge.experience.specs import split_team
from unity_bridge.export.exporter import EXPORT_LOCK, TORCHSCRIPT_EXPORTER
from unity_bridge.host import configuration
from unity_bridge.host.workers import WorkerSettings, open_environment

log = logging.getLogger(__name__)

_MARK = "_unity_bridge_patch"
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
    manager, criteria = (
        "environment_parameter_manager:EnvironmentParameterManager",
        "settings:CompletionCriteriaSettings",
    )
    records = ("run_options", "timing_tree", "training_status")
    return [
        _Patch("learn", "run_training", "run_seed options num_areas", _run_training),
        _Patch("learn", "create_environment_factory", None, _create_environment_factory),
        _Patch("learn", "validate_existing_directories", None, _folder_patch("validate_directories")),
        *(_Patch("learn", f"write_{record}", None, _folder_patch("write_record")) for record in records),
        _Patch("training_status:GlobalTrainingStatus", "load_state", "path", _folder_patch("load_state")),
        _Patch("trainer.rl_trainer:RLTrainer", "_checkpoint", None, _folder_patch("checkpoint")),
        _Patch(saver, "_load_model", "self load_path policy reset_global_steps", _folder_patch("load_model")),
        _Patch(writer, "_maybe_create_summary_writer", "self category", _folder_patch("create_summary_writer")),
        _Patch(controller, "_create_trainers_and_managers", "self env_manager behavior_ids", _create_trainers),
        _Patch(controller, "start_learning", None, _start_learning),
        _Patch(serializer, "export_policy_model", "self output_filepath", _export_policy_model),
        _Patch("env_manager:EnvManager", "_process_step_infos", "self step_infos", _lesson_patch("process_steps")),
        _Patch("env_manager:EnvManager", "reset", "self config", _lesson_patch("reset")),
        _Patch(manager, "update_lessons", None, _lesson_patch("update_lessons")),
        _Patch(criteria, "need_increment", "self progress reward_buffer smoothing", _lesson_patch("need_increment")),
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
    reading, running = (
        [(patch, _owners(patch)) for patch in each] for each in (_reading_patches(), _running_patches())
    )
    if unknown := [patch.name for patch, owners in reading + running if not owners]:
        log.warning(
            "Unity Bridge does not recognise this ML-Agents' %s, and leaves that alone. 1.1.0 is the tested version. "
            "`unity-bridge train` runs bridge trainers without it.",
            ", ".join(unknown),
        )
    for patch, owners in (reading if all(owners for _, owners in reading) else []) + running:
        for owner in owners:
            _replace(owner, patch.name, patch.replacement)


def _folder_patch(name: str) -> Callable[..., Any]:
    """Return a patch that imports folder_patches.py only when called, so that `--help` and a bad config stay quick."""

    def call(*args: Any, **kwargs: Any) -> Any:
        from unity_bridge.host import folder_patches

        return getattr(folder_patches, name)(*args, **kwargs)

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


@contextlib.contextmanager
def _short_errors(*also: type[Exception]) -> Iterator[None]:
    """Exit with one error message and no traceback if the user can fix the error, unless --debug is set."""
    fixable: tuple[type[Exception], ...] = (BridgeError, *also)
    try:
        yield
    except fixable as error:
        if "--debug" in sys.argv:
            raise
        sys.stdout.flush()
        sys.exit(f"[ERROR] {error}")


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
    with _short_errors():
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
    with _short_errors(), explaining_lack_of_memory():
        has_ours = configuration.config_of(options).ours
        with _short_errors(*((TrainerError, UnityTrainerException, UnityException) if has_ours else ())):
            run_training(options, int(run_seed), lambda seed: original(seed, options, num_areas))


def _create_environment_factory(original: Any, *args: Any, **kwargs: Any) -> Any:
    """Make each of ML-Agents' workers open its environment through workers.py.

    Unpatched, they listen on every interface, misread some images, and take a --timeout-wait of 0 literally.
    """
    from unity_bridge.host.session import current_session

    given = inspect.signature(original).bind(*args, **kwargs).arguments
    if for_ever := given.get("timeout_wait") == 0:
        given["timeout_wait"] = 60
    settings = session.worker_settings(for_ever) if (session := current_session()) else WorkerSettings(for_ever)
    return functools.partial(open_environment, original(**given), settings)


def _lesson_patch(name: str) -> Callable[..., Any]:
    """Return a patch that calls lessons.py, because ML-Agents' curriculum can pass a lesson that was not mastered."""

    def call(original: Any, *args: Any, **kwargs: Any) -> Any:
        from unity_bridge.host.session import current_session

        session = current_session()
        if session is None:
            return original(*args, **kwargs)
        return getattr(session.lesson_episodes, name)(original, *args, **kwargs)

    return call


def _create_trainers(original: Any, controller: Any, env_manager: Any, behavior_ids: Any) -> None:
    """Create trainers, and warn of mistyped behaviour names.

    Only this call sees all behaviours that connect at once.
    """
    from unity_bridge.host.session import current_session

    if behavior_ids and (session := current_session()):
        names = {split_team(each)[0] for each in behavior_ids}
        session.config.warn_of_mistyped_names(names - set(controller.trainers), names | set(controller.trainers))
    known = set(controller.trainers)
    try:
        original(controller, env_manager, behavior_ids)
    except BaseException:
        # ML-Agents saves every trainer as it exits, even one whose checkpoint failed to load.
        for name in set(controller.trainers) - known:
            del controller.trainers[name]
        raise


def _start_learning(original: Any, controller: Any, env_manager: Any) -> None:
    """Give our stats writer the trainers, and have it write the last summaries when training ends.

    A plain stats writer cannot count a trainer's updates, and is told nothing after the last full summary.
    """
    from unity_bridge.host.session import current_session

    session = current_session()
    if session is None:
        return original(controller, env_manager)
    session.stock_stats.trainers = controller.trainers
    try:
        return original(controller, env_manager)
    finally:
        session.stock_stats.write_last_windows()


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
