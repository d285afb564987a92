"""What runs inside the host's environment workers. Only there are a player's package and encoding to be seen."""

import contextlib
import logging
import multiprocessing
import sys
import threading
from collections.abc import Callable
from typing import Any

import psutil
from mlagents_envs.environment import UnityEnvironment
from mlagents_envs.exception import UnityTimeOutException
from mlagents_envs.rpc_communicator import RpcCommunicator

from unity_bridge.common.console import log_to
from unity_bridge.experience.image_faults import in_words
from unity_bridge.experience.specs import split_team
from unity_bridge.wire.packages import faults_of, warn_if_it_cannot_load_models
from unity_bridge.wire.watchdog import kill_with_children

log = logging.getLogger(__name__)


def _warn_of_faults() -> None:
    read_specs, package, warned = UnityEnvironment._update_behavior_specs, "", set()

    def warn_and_read(env: Any, output: Any) -> None:
        nonlocal package
        hello = output.rl_initialization_output
        if hello.package_version:
            warn_if_it_cannot_load_models(package := hello.package_version)
        for brain in hello.brain_parameters:
            name, entries = split_team(brain.brain_name)[0], output.rl_output.agentInfos[brain.brain_name].value
            for sensor in entries[0].observations if entries else ():
                if (faults := faults_of(sensor, package)) and (name, sensor.name) not in warned:
                    warned.add((name, sensor.name))
                    log.warning(
                        "%s: from package %s, sensor '%s' %s. The host loop cannot correct that, so it stops or trains "
                        "on another picture than the model gets in Unity. Give every behaviour a bridge trainer.",
                        name,
                        package,
                        sensor.name,
                        in_words(faults),
                    )
        read_specs(env, output)

    UnityEnvironment._update_behavior_specs = warn_and_read


def _wait_for_ever() -> None:
    poll = RpcCommunicator.poll_for_timeout

    def poll_again(*arguments: Any) -> None:
        while True:
            with contextlib.suppress(UnityTimeOutException):  # a player that has exited raises another
                return poll(*arguments)

    RpcCommunicator.poll_for_timeout = poll_again


def _end_with_the_trainer() -> None:
    """A killed trainer's workers would wait for its next command for ever, and keep their players and its lock."""

    def watch() -> None:
        trainer.join()  # type: ignore[union-attr]
        kill_with_children(psutil.Process())

    if (trainer := multiprocessing.parent_process()) is not None:
        threading.Thread(target=watch, name="trainer-watch", daemon=True).start()


def open_environment(factory: Callable[..., Any], for_ever: bool, worker: int, side_channels: Any) -> Any:
    """The host pickles this to each worker, so it gets there on systems that spawn, too."""
    log_to(sys.stdout)
    _end_with_the_trainer()
    if worker == 0 and hasattr(UnityEnvironment, "_update_behavior_specs"):
        _warn_of_faults()
    if for_ever:
        _wait_for_ever()
    return factory(worker, side_channels)
