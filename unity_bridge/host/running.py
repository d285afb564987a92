"""Replaces ML-Agents' `run_training`, and chooses between the direct loop and the host loop."""

import contextlib
import logging
import os
from collections.abc import Callable
from typing import Any

import torch
from mlagents.trainers.cli_utils import DetectDefault

from unity_bridge.api.training import Interrupted, train
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.compatibility import HOST_LOOP
from unity_bridge.config.run_config import DEFAULTS, RunConfig
from unity_bridge.envs.source import launch_options, launcher_for
from unity_bridge.host.configuration import config_of
from unity_bridge.host.plugin_writers import PluginWriters, add_plugin_writers
from unity_bridge.mock.launcher import is_mock
from unity_bridge.running.signals import interrupt_on_signals
from unity_bridge.wire.builds import find_build
from unity_bridge.wire.players import EDITOR_PORT
from unity_bridge.wire.ports import free_addresses

log = logging.getLogger(__name__)

LOOP_VARIABLE = "UNITY_BRIDGE_LOOP"


def reason_for_host_loop(config: RunConfig) -> str | None:
    """Return why a config with a bridge trainer must run on the host loop, or None if the direct loop can run it.

    Raise ConfigError if it must, but has a setting that needs the direct loop.
    """
    chosen, reason = os.environ.get(LOOP_VARIABLE, "").strip().lower(), None
    if chosen not in ("", "direct", "host"):
        raise ConfigError(f"{LOOP_VARIABLE} must be 'direct' or 'host', not '{chosen}'.")
    if chosen == "host":
        reason = f"{LOOP_VARIABLE}=host"
    elif config.stock:
        reason = f"'{next(iter(config.stock)) or DEFAULTS}' has a stock trainer"
    if reason is not None:
        config.require_compatible({HOST_LOOP: f"which runs because {reason}"})
    return reason


def run_training(options: Any, seed: int, host_run_training: Callable[[int], Any]) -> None:
    """Train on the direct loop if every behaviour has a bridge trainer, and otherwise on ML-Agents' own loop."""
    config = config_of(options)
    if not config.ours or (reason := reason_for_host_loop(config)) is not None:
        return _run_host_loop(options, seed, reason if config.ours else None, host_run_training)
    add_plugin_writers(options)
    # With a GPU, ML-Agents makes it the default device, which slows every call. Our agents place their own tensors.
    torch.set_default_device(None)
    writers = PluginWriters(training=not options.checkpoint_settings.inference)
    with contextlib.suppress(Interrupted):
        train(config, callbacks=[writers], force="force" in DetectDefault.non_default_args or None)


def _run_host_loop(options: Any, seed: int, reason: str | None, host_run_training: Callable[[int], Any]) -> None:
    from unity_bridge.host.session import session_for

    session, env = session_for(options, seed), options.env_settings
    run, on_mock, listen = session.run, is_mock(env.env_path or ""), session.config.bridge.listen
    with contextlib.closing(session), contextlib.ExitStack() as stack:
        if on_mock:  # `mock:` is resolved in this process, because no patch reaches a spawned worker.
            env.env_path = stack.enter_context(launcher_for(env.env_path, env.env_args or []))
        if run.config.ours or on_mock:
            build = env.env_path and find_build(env.env_path)
            launch_options(run.config.options, build=build, listen=listen).require_free_ports()
        elif listen:  # A worker would report a wrong address as a port that is in use, so it is checked here.
            free_addresses(listen, env.base_port if env.env_path else EDITOR_PORT)
        if run.config.ours:
            session.check_inputs()
            if run.training and run.config.asks_for_threads:
                log.info("threaded: true has no effect on bridge trainers on the host loop.")
            log.info("Unity Bridge: the slower host loop runs, because %s. Seed %d.", reason, run.seed)
            stack.enter_context(interrupt_on_signals())
        host_run_training(run.seed)
