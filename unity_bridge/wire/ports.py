"""Finding free ports, and checking the addresses that a player's server listens on."""

import contextlib
import errno
import random
import socket
import sys
from collections.abc import Sequence

from unity_bridge.common.errors import PlayerError


def _try_binding(address: str, port: int) -> None:
    with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
        if sys.platform != "win32":  # On Windows, this option would take over a port that is in use.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((address, port))


def any_free_ports(count: int) -> list[int]:
    """Return this many distinct ports that are free on loopback now, chosen by the system."""
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.socket()) for _ in range(count)]
        for probe in probes:
            probe.bind(("127.0.0.1", 0))
        return [probe.getsockname()[1] for probe in probes]


def any_free_port() -> int:
    """Return one port that is free on loopback now, chosen by the system."""
    return any_free_ports(1)[0]


def free_port_range(count: int) -> int:
    """Return the first of `count` consecutive free ports.

    It is chosen at random, because other processes may be choosing at the same moment.
    """
    for first in random.SystemRandom().sample(range(10_000, 32_000 - count, count), 20):
        with contextlib.suppress(OSError):
            for port in range(first, first + count):
                _try_binding("127.0.0.1", port)
            return first
    raise PlayerError(f"No {count} ports in a row are free on this machine.")


def _loopback() -> list[str]:
    """Return this machine's loopback addresses. Players connect to `localhost`, which may be either one."""
    try:
        _try_binding("::1", 0)
    except OSError:
        return ["127.0.0.1"]
    return ["127.0.0.1", "::1"]


def free_addresses(listen: Sequence[str] | None, port: int) -> list[str]:
    """Return the addresses to listen on, which are loopback by default.

    Raise PlayerError if the port cannot be bound on one. They are tried here, because gRPC reports a failure to bind
    only as a garbled log line.
    """
    addresses = [address.strip("[]") for address in listen] if listen else _loopback()
    if not 0 < port < 2**16:
        raise PlayerError(f"Port {port} does not exist. Give a --base-port from 1024 to 65535.")
    for address in addresses:
        try:
            _try_binding(address, port)
        except (OSError, TypeError) as error:
            if getattr(error, "errno", None) in (errno.EADDRINUSE, errno.EACCES):
                raise PlayerError(
                    f"Port {port} is in use or reserved, most likely by another training run. "
                    "End that run or, with a build, choose other ports with --base-port."
                ) from error
            raise PlayerError(
                f"Cannot listen on '{address}' ({error}). bridge: listen takes this machine's IP addresses, "
                "without a port; 0.0.0.0 is all of them."
            ) from error
    return addresses
