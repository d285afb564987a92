"""Starts Ray or joins a cluster, with nothing switched on that the user did not ask for."""

import contextlib
import importlib.util
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Iterator

from unity_bridge.common.errors import BridgeError
from unity_bridge.config.cluster import AUTO, LOCAL, is_host_and_port

AUTH_MODE = "RAY_AUTH_MODE"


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
    """Check that Ray is installed, and set its environment variables. Ray reads them on import, so call this first."""
    if missing := [name for name in ("ray", *also_needed) if importlib.util.find_spec(name) is None]:
        raise BridgeError(
            f"This needs {missing[0]}, which comes with the cluster extra. In Unity Bridge's folder, run: "
            'pip install ".[cluster]"'
        )
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Otherwise `uv run` would make Ray copy the working folder.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    # Otherwise Ray would hide the GPU from a sweep's trials.
    os.environ.setdefault("RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO", "0")
    # Otherwise players and trials would yield the CPU to every other program.
    os.environ.setdefault("RAY_worker_niceness", "0")
    # On Linux, Ray would otherwise replace a loopback address with the machine's network address.
    if _is_on_loopback(address):
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"


def no_api_server() -> contextlib.AbstractContextManager[object]:
    """Return a context in which a head node does not start Ray's API server.

    With the dashboard off, Ray still starts that process for its usage statistics. With those off too, the process
    still asks the clouds' metadata addresses where it runs. No public option leaves it out.
    """
    from unittest import mock

    from ray._private.node import Node

    return mock.patch.object(Node, "start_api_server", lambda node, **options: setattr(node, "_webui_url", None))


def _address_on_this_machine() -> str:
    """Resolve `auto` to HOST:PORT. Given `auto` itself, Ray would send a stored token even to a cluster without one."""
    from ray._private import ray_constants, services

    try:
        address = services.get_ray_address_from_environment(AUTO, None)
    except ConnectionError as error:
        raise BridgeError(
            "No Ray cluster runs here. Start one with unity-bridge node, or use address: local."
        ) from error
    if not is_host_and_port(address):
        raise BridgeError(f"With address: auto, RAY_ADDRESS must be HOST:PORT or unset. It is '{address}'.")
    if _is_on_loopback(address):
        # `prepare_ray` does this with a variable, but Ray has read its variables by now.
        ray_constants.ENABLE_RAY_CLUSTER = False
    return address


def set_auth_mode(mode: str | None) -> None:
    """Set this process and its children to "token" or "disabled". None gives Ray's default, which varies by version."""
    from ray._raylet import Config  # type: ignore[attr-defined]

    os.environ.pop(AUTH_MODE, None)
    os.environ.update({AUTH_MODE: mode} if mode else {})
    Config.initialize("")  # Ray has read the variable already.


def _refuses_us(address: str) -> bool:
    """Tell whether the cluster rejects this process for a missing or wrong token."""
    import ray

    try:
        # With no cluster id, Ray would keep retrying. A made-up id is refused at once, after the token is checked.
        ray._raylet.GcsClient(address, cluster_id=ray.ClusterID.from_random().hex()).internal_kv_exists(b"", None, 5)
    except ray.exceptions.RayError as error:
        return "InvalidAuthToken" in str(error)
    return False


def prepare_to_join(address: str, seconds: float) -> None:
    """Check that a cluster answers at HOST:PORT, and have Ray use this user's token if the cluster asks for one.

    Left to itself, Ray 2.60 sends no token and tries for minutes, and 2.61 always demands one. The token cannot always
    be on: this process would then refuse the calls of a cluster that has none.
    """
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    try:
        socket.create_connection(host_and_port(address), seconds).close()
    except (OSError, OverflowError, UnicodeError) as error:
        raise BridgeError(
            f"No Ray cluster answers at {address} ({error}). Start one on that machine: "
            f"unity-bridge node {address} --head"
        ) from error
    logging.getLogger("ray").setLevel(logging.ERROR)
    has_token = AuthenticationTokenLoader.instance().has_token(ignore_auth_mode=True)
    for mode in [os.environ[AUTH_MODE]] if AUTH_MODE in os.environ else ["disabled", "token"]:
        set_auth_mode(mode)
        if (has_token or mode.lower() != "token") and not _refuses_us(address):
            return
    raise BridgeError(
        f"The cluster at {address} needs its head's token. Copy ~/.ray/auth_token from that machine to this one. "
        "RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH and RAY_AUTH_MODE override that file, if they are set."
    )


@contextlib.contextmanager
def ray_running(address: str, seconds: float, cpus: float, dashboard: bool = False) -> Iterator[None]:
    """Start or join Ray for the length of a `with` block.

    A local Ray gets at least `cpus`, so that all that was asked of it can run. A cluster has `seconds` to answer.
    """
    import ray

    quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
    users_mode = os.environ.get(AUTH_MODE)
    if address == AUTO:
        address = _address_on_this_machine()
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
    # Ray raises many kinds: for another version, no node on this machine, or no dashboard installed.
    except Exception as error:
        raise BridgeError(
            f"Ray could not be {'started' if address == LOCAL else f'joined at {address}'}: {error}"
        ) from error
    if callable(on_sigterm):  # Ray's own handler would exit in the middle of an update.
        signal.signal(signal.SIGTERM, on_sigterm)
    try:
        yield
    finally:
        ray.shutdown()
        set_auth_mode(users_mode)  # The next cluster of this process may want the other mode.
