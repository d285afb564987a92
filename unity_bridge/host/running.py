"""What happens in place of the host's `run_training`: the checks before a start, and the choice of loop."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attr
import torch
from mlagents.plugins.stats_writer import register_stats_writer_plugins
from mlagents.trainers.stats import StatsReporter

from unity_bridge.cluster.ray_session import prepare_ray
from unity_bridge.common.errors import ConfigError
from unity_bridge.config.run_config import DEFAULTS, RunConfig
from unity_bridge.host.curriculum import HostCurriculum, check_parameters
from unity_bridge.host.session import Session
from unity_bridge.mock.launcher import is_mock, resolve_env
from unity_bridge.training import run_folder
from unity_bridge.training.devices import require_device
from unity_bridge.training.direct_loop import Loop
from unity_bridge.training.examiner import examiners_launch
from unity_bridge.training.loops import loop_for
from unity_bridge.training.run import Run
from unity_bridge.training.stopping import interrupt_on_signals
from unity_bridge.training.warm_start import require_init_paths
from unity_bridge.wire.players import Launch
from unity_bridge.wire.process import find_build
from unity_bridge.wire.side_channels import Engine

log = logging.getLogger(__name__)

LOOP_VARIABLE = "UNITY_BRIDGE_LOOP"
MAX_PLAYERS = 1024


def reason_for_host_loop(config: RunConfig) -> str | None:
    chosen = os.environ.get(LOOP_VARIABLE, "").strip().lower()
    if chosen not in ("", "direct", "host"):
        raise ConfigError(f"{LOOP_VARIABLE} must be 'direct' or 'host', not '{chosen}'.")
    if chosen == "host":
        return f"{LOOP_VARIABLE}=host"
    if config.stock:
        return f"'{next(iter(config.stock)) or DEFAULTS}' has a stock trainer"
    return None


def _explain_threaded(config: RunConfig, on_host_loop: bool) -> None:
    if on_host_loop:
        log.info("threaded: true has no effect on bridge agents on the host loop.")
    elif config.asynchronous or config.bridge.cluster:
        log.info("threaded: true has no effect here, because the players have processes of their own already.")
    elif not config.threaded:
        log.warning("threaded: true has no effect until every behaviour has it, because they share the players.")
    else:
        log.info("threaded: true: Unity goes on during updates, so a seed does not fix the result.")


def _launch(session: Session, seed: int) -> Launch:
    env, engine = session.options.env_settings, session.options.engine_settings
    if not 1 <= env.num_envs <= MAX_PLAYERS:
        raise ConfigError(f"--num-envs must be from 1 to {MAX_PLAYERS}.")
    if env.timeout_wait < 0:
        raise ConfigError("--timeout-wait must be a number of seconds, or 0 to wait for ever.")
    given, bridge = session.recorded_env_settings["env_path"], session.config.bridge
    is_remote = bridge.cluster is not None and session.run.training
    if is_remote and given is None:
        raise ConfigError(
            "A cluster starts its own players, so it needs --env. For the Editor, remove bridge: cluster."
        )
    needs_build_here = given is not None and (not is_remote or bridge.evaluates)
    return Launch(
        build=find_build(env.env_path) if needs_build_here else given,
        env=given if given is None or is_mock(given) else os.path.abspath(given),
        numbers=range(env.num_envs),
        base_port=env.base_port,
        seed=seed,
        num_areas=env.num_areas,
        env_args=env.env_args or [],
        no_graphics=engine.no_graphics,
        no_graphics_monitor=engine.no_graphics_monitor,
        engine=Engine(**{key: value for key, value in attr.asdict(engine).items() if key in Engine._fields}),
        timeout_wait=env.timeout_wait,
        max_lifetime_restarts=env.max_lifetime_restarts,
        restarts_rate_limit_n=env.restarts_rate_limit_n,
        restarts_rate_limit_period_s=env.restarts_rate_limit_period_s,
        log_folder=session.run.folder / run_folder.LOGS,
        listen=session.config.bridge.listen,
    )


def run_training(session: Session, seed: int, host_run_training: Callable[[int], Any]) -> None:
    run, env, ours = session.run, session.options.env_settings, session.config.ours
    if ours and (first_seed := session.first_seed()) is not None:
        seed = first_seed
    run.seed = seed
    with contextlib.closing(session), contextlib.ExitStack() as stack:
        on_mock = is_mock(env.env_path or "")
        if on_mock:  # resolved here, in the parent, because no seam reaches a spawned worker
            launchers = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="unity-bridge-", ignore_cleanup_errors=True)
            )
            env.env_path = resolve_env(env.env_path, env.env_args or [], Path(launchers))
        if ours or on_mock:
            launch = _launch(session, seed)
            if not session.config.bridge.cluster:
                launch.require_free_ports()
            if launch.build is not None and session.config.bridge.evaluates:
                examiners_launch(launch).require_free_ports()
        if ours:
            session.recorded_env_settings["seed"] = seed
            if run.training:
                run.demonstrations.announce()
            require_init_paths(session.config, run.initialize_from, run.folder if run.resume else None)
            if run.device is not None:
                require_device(run.device)
            reason = reason_for_host_loop(session.config)
            if run.training and any(settings.threaded for settings in ours.values()):
                _explain_threaded(session.config, on_host_loop=reason is not None)
            session.config.require_possible_loop(reason)
            if launch.build is None and session.config.asynchronous and session.config.bridge.evaluates:
                raise ConfigError(
                    "bridge_a3c's worker cannot share the Editor with an evaluation. Use a build, or bridge_a2c."
                )
            if reason is None:
                log.info(
                    "Unity Bridge: the direct loop runs, because every behaviour has a bridge trainer. Seed %d.", seed
                )
                _run_direct_loop(session, launch)
                return
            log.info("Unity Bridge: the slower host loop runs, because %s. Seed %d.", reason, seed)
            stack.enter_context(interrupt_on_signals())
        run.on_host_loop = True
        host_run_training(seed)


def _loop_type(run: Run) -> type[Loop]:
    if (cluster := run.config.bridge.cluster) is None or not run.training:
        return loop_for(run)
    prepare_ray(cluster.address)
    from unity_bridge.cluster.loop import ClusterLoop

    return ClusterLoop


def _run_direct_loop(session: Session, launch: Launch) -> None:
    run, options = session.run, session.options
    check_parameters(options.environment_parameters, session.config)
    session.open_folder()
    for writer in register_stats_writer_plugins(options):
        StatsReporter.add_writer(writer)
    # On a machine with a GPU the host makes it the default, which slows every call. Agents place their own tensors.
    torch.set_default_device(None)
    curriculum = HostCurriculum(options.environment_parameters, run.seed, run.resume, session.config.group_lessons)
    _loop_type(run)(run, launch, curriculum).train()
