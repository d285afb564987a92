"""Starting Ray or joining it, with nothing switched on that was not asked for."""

import contextlib
import importlib.util
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Iterator

from unity_bridge.common.errors import BridgeError
from unity_bridge.config.cluster import AUTO, LOCAL


def host_and_port(address: str) -> tuple[str, int]:
    """Split HOST:PORT. An IPv6 host loses its brackets."""
    host, _, port = address.rpartition(":")
    return host.strip("[]"), int(port)


def _is_on_loopback(address: str) -> bool:
    if address in (LOCAL, AUTO):
        return address == LOCAL
    host, _ = host_and_port(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def prepare_ray(address: str, *also_needed: str) -> None:
    """Before Ray is imported, which is when it reads these."""
    if missing := [name for name in ("ray", *also_needed) if importlib.util.find_spec(name) is None]:
        raise BridgeError(
            f'This needs {missing[0]}, from an optional extra. Install it: uv pip install "unity-bridge[cluster]" '
            "(in a checkout: uv sync --extra cluster)."
        )
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")  # or `uv run` would have it copy the working folder
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")  # or it would hide the GPU from a sweep's trials
    os.environ.setdefault("RAY_worker_niceness", "0")  # or players and trials would yield to every other program
    if _is_on_loopback(address):  # or on Linux, Ray would put the machine's network address in its place
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


def no_api_server() -> contextlib.AbstractContextManager[object]:
    """With the dashboard off, a head node still starts that process for its usage statistics. With those off too, it
    still asks the clouds' metadata addresses where it is. No public option leaves it out.
    """
    from unittest import mock

    from ray._private.node import Node

    return mock.patch.object(Node, "start_api_server", lambda node, **options: setattr(node, "_webui_url", None))


def prepare_to_join(address: str, seconds: float) -> None:
    """Have Ray send this user's token, if there is one, and check that the cluster answers and accepts it.

    Given an address, Ray alone sends no token, and tries for minutes. A cluster that needs no token ignores it.
    """
    import ray
    from ray._private.authentication.authentication_token_setup import maybe_enable_token_auth_if_token_available

    logging.getLogger("ray").setLevel(logging.ERROR)
    maybe_enable_token_auth_if_token_available(warn_if_disabled=False)
    if address == AUTO:
        return
    try:
        socket.create_connection(host_and_port(address), seconds).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise BridgeError(
            f"No Ray cluster answers at {address} ({error}). Start one on that machine: "
            f"unity-bridge node {address} --head"
        ) from error
    try:
        # With no cluster id, Ray would keep retrying. A made-up one is refused at once, but after a wrong token.
        ray._raylet.GcsClient(address, cluster_id=ray.ClusterID.from_random().hex()).internal_kv_exists(b"", None, 5)
    except ray.exceptions.RayError as error:
        if "InvalidAuthToken" in str(error):
            raise BridgeError(
                f"The cluster at {address} needs its head's token. Copy ~/.ray/auth_token from that machine to this "
                "one. RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH and RAY_AUTH_MODE override that file, if they are set."
            ) from error


@contextlib.contextmanager
def ray_running(address: str, seconds: float, cpus: float, dashboard: bool = False) -> Iterator[None]:
    """A local Ray has at least `cpus`, so that all that was asked of it can run."""
    import ray

    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    if address != LOCAL:
        prepare_to_join(address, seconds)
    on_sigterm = signal.getsignal(signal.SIGTERM)
    try:
        if address == LOCAL:
            with contextlib.nullcontext() if dashboard else no_api_server():
                ray.init(
                    LOCAL, num_cpus=int(cpus + 0.999), include_dashboard=dashboard, object_store_memory=2**28, **quiet
                )
        else:
            ray.init(address, **quiet)
    except Exception as error:  # of many kinds: another version, no node on this machine, no dashboard installed
        raise BridgeError(
            f"Ray could not be {'started' if address == LOCAL else f'joined at {address}'}: {error}"
        ) from error
    if callable(on_sigterm):  # Ray's own would exit in the middle of an update
        signal.signal(signal.SIGTERM, on_sigterm)
    try:
        yield
    finally:
        ray.shutdown()
