"""Patches ML-Agents' environment workers from the inside. They hold the servers and read the players' messages."""

import contextlib
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import grpc
import psutil
from mlagents_envs import rpc_communicator
from mlagents_envs.exception import UnityTimeOutException, UnityWorkerInUseException
from mlagents_envs.rpc_communicator import RpcCommunicator
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel

from unity_bridge.common.console import log_to
from unity_bridge.common.errors import PlayerError
from unity_bridge.host.images import correct_images
from unity_bridge.wire.ports import free_addresses
from unity_bridge.wire.process import proxy_exceptions
from unity_bridge.wire.server.calls import OPTIONS, targets_of
from unity_bridge.wire.watchdog import kill_with_children


class WorkerSettings(NamedTuple):
    """Holds what a worker needs to know of the run. It is pickled, because a spawned process inherits nothing."""

    waits_for_ever: bool = False
    listen: Sequence[str] | None = None
    # The key is a behaviour's name, or None for default_settings.
    is_ours: Mapping[str | None, bool] = {}

    def has_bridge_trainer(self, behavior: str) -> bool:
        """Tell whether a bridge trainer trains this behaviour."""
        return self.is_ours.get(behavior, self.is_ours.get(None, False))


def _listen_on(listen: Sequence[str] | None) -> None:
    """Make ML-Agents listen only on these addresses.

    It would use every interface, where anyone on the network could pose as the player.
    """

    def create_server(communicator: Any) -> None:
        communicator.check_port(communicator.port)
        try:
            server = communicator.server = grpc.server(ThreadPoolExecutor(10), options=OPTIONS)
            communicator.unity_to_external = rpc_communicator.UnityToExternalServicerImplementation()
            rpc_communicator.add_UnityToExternalProtoServicer_to_server(communicator.unity_to_external, server)
            for target in targets_of(free_addresses(listen, communicator.port), communicator.port):
                server.add_insecure_port(target)
        except (PlayerError, RuntimeError) as error:
            raise UnityWorkerInUseException(communicator.worker_id) from error
        server.start()
        communicator.is_open = True

    RpcCommunicator.create_server = create_server


def _wait_for_ever() -> None:
    poll = RpcCommunicator.poll_for_timeout

    def poll_again(*arguments: Any) -> None:
        while True:
            with contextlib.suppress(UnityTimeOutException):  # A player that has exited raises another exception.
                return poll(*arguments)

    RpcCommunicator.poll_for_timeout = poll_again


def _end_with_the_trainer() -> None:
    """End this worker and its player when the trainer's process ends.

    Otherwise a killed trainer's workers would wait for ever, and keep their players and the folder's lock.
    """

    def watch() -> None:
        trainer.join()  # type: ignore[union-attr]
        kill_with_children(psutil.Process())

    if (trainer := multiprocessing.parent_process()) is not None:
        threading.Thread(target=watch, name="trainer-watch", daemon=True).start()


def _repeat_first_reset(env: Any, parameters: Any) -> None:
    """Send the first reset twice, because Unity handles the first before a script can call RegisterCallback."""

    def first_reset() -> None:
        del env.reset
        if messages := list(parameters.message_queue):
            env.reset()
            parameters.message_queue += messages
        env.reset()

    env.reset = first_reset


def open_environment(factory: Callable[..., Any], settings: WorkerSettings, worker: int, side_channels: Any) -> Any:
    """Patch this worker, and open its environment.

    ML-Agents pickles this function for each worker, so it also arrives on systems that spawn processes.
    """
    log_to(sys.stdout)
    _end_with_the_trainer()
    _listen_on(settings.listen)
    correct_images(settings.has_bridge_trainer, warns=worker == 0)
    if settings.waits_for_ever:
        _wait_for_ever()
    os.environ.update(proxy_exceptions())  # The player inherits this worker's variables.
    env = factory(worker, side_channels)
    for channel in side_channels:
        if any(settings.is_ours.values()) and isinstance(channel, EnvironmentParametersChannel):
            _repeat_first_reset(env, channel)
    return env
