"""Start a Ray cluster on this machine, or join one. It runs until you press Ctrl+C."""

import argparse

from unity_bridge.common.errors import BridgeError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the command's arguments."""
    parser.add_argument("address", metavar="HOST:PORT", help="the address of the machine that starts the cluster")
    parser.add_argument("--head", action="store_true", help="start the cluster here, and do not join one")
    parser.add_argument("--cpus", type=int, metavar="N", help="how many CPUs the cluster may use here (default: all)")


def run(arguments: argparse.Namespace) -> None:
    """Check the arguments, and run the node."""
    from unity_bridge.cluster.ray_session import prepare_ray
    from unity_bridge.config.cluster import is_host_and_port

    if not is_host_and_port(arguments.address):
        raise BridgeError(
            f"Give the head's address as HOST:PORT, such as 192.168.1.20:6379, not '{arguments.address}'."
        )
    if arguments.cpus is not None and arguments.cpus < 0:
        raise BridgeError("--cpus must be 0 or more.")
    prepare_ray(arguments.address)

    from unity_bridge.cluster.node import run_node

    run_node(arguments.address, arguments.head, arguments.cpus)
