"""Runs this machine as a node of a Ray cluster.

`ray start` is not used. Its head asks the clouds' metadata addresses where it runs, opens a port for Ray Client, and
accepts anyone unless a token was made beforehand.
"""

import contextlib
import ipaddress
import logging
import os
import socket
import time
from typing import Any

from ray._private import services
from ray._private.authentication import authentication_token_setup as tokens
from ray._private.node import Node
from ray._private.parameter import RayParams

from unity_bridge.cluster.ray_session import AUTH_MODE, host_and_port, no_api_server, prepare_to_join, set_auth_mode
from unity_bridge.common.errors import BridgeError

log = logging.getLogger(__name__)

_JOIN_SECONDS = 60


def _head_parameters(address: str) -> dict[str, Any]:
    host, port = host_and_port(address)
    try:
        family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        socket.create_server(place, family=family).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise BridgeError(
            f"The head cannot listen at {address} ({error}). Give this machine's own address, and a free port."
        ) from error
    if ipaddress.ip_address(place[0]).is_unspecified:
        raise BridgeError(f"Other machines cannot join {host}. Give this machine's address in your network.")
    set_auth_mode(os.environ.get(AUTH_MODE, "token"))
    tokens.ensure_token_if_auth_enabled(create_token_if_missing=True)
    return {"node_ip_address": place[0], "gcs_server_port": port, "include_dashboard": False}


def _worker_parameters(address: str) -> dict[str, Any]:
    prepare_to_join(address, _JOIN_SECONDS)
    return {"node_ip_address": services.get_node_ip_address(address), "gcs_address": address}


def run_node(address: str, is_head: bool, cpus: int | None) -> None:
    """Start the head at `address`, or join the head there, and run until Ctrl+C. Call `prepare_ray` first."""
    logging.getLogger("ray").setLevel(logging.ERROR)
    try:
        parameters = _head_parameters(address) if is_head else _worker_parameters(address)
        with no_api_server():
            # The reaper ends the node's processes when this one ends, even if it is killed.
            node = Node(RayParams(num_cpus=cpus, **parameters), head=is_head, shutdown_at_exit=True, spawn_reaper=True)
    except BridgeError:
        raise
    except Exception as error:  # Ray raises many kinds of exception.
        raise BridgeError(f"This node could not {'start' if is_head else 'join'} {address}: {error}") from error
    log.info("This machine is %s of the cluster at %s. Ctrl+C ends it.", "the head" if is_head else "a node", address)
    with contextlib.suppress(KeyboardInterrupt):
        while not (ended := node.dead_processes()):
            time.sleep(1)
        raise BridgeError(
            f"Ray's {ended[0][0]} has ended, so this node stops. Is the head still running? "
            f"Ray's logs are in {node.get_logs_dir_path()}."
        )
