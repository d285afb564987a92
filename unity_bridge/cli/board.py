"""Show the charts of your runs in TensorBoard."""

import argparse
import time
import webbrowser
from pathlib import Path

from unity_bridge.common.errors import BridgeError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the results folder, the port, and whether to open a browser."""
    parser.add_argument(
        "results", type=Path, nargs="?", default=Path("results"), help="the runs' folder (default: results)"
    )
    parser.add_argument("--port", type=int, help="the port to serve on (default: the first free one from 6006)")
    parser.add_argument("--no-browser", action="store_true", help="print the address, and do not open it")


def run(arguments: argparse.Namespace) -> None:
    """Serve TensorBoard until the user presses Ctrl+C."""
    if not arguments.results.is_dir():
        raise BridgeError(f"{arguments.results} is not a folder. Give the one that holds your runs: --results-dir.")
    if not 0 <= (arguments.port or 0) < 2**16:
        raise BridgeError("--port must be from 0 to 65535.")
    from unity_bridge.report.board import serving

    with serving(arguments.results, arguments.port) as address:
        print(f"TensorBoard is at {address} until Ctrl+C.", flush=True)
        if not arguments.no_browser:
            webbrowser.open(address)
        while True:
            time.sleep(3600)  # On Windows, Ctrl+C interrupts a sleep but not a wait for an event.
