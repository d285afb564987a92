"""This module is the entry point of the `unity-bridge` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from unity_bridge.cli import (
    board,
    check,
    compare,
    doctor,
    evaluate,
    init,
    mock,
    node,
    record,
    report,
    sweep,
    train,
    translate,
    upgrade,
)
from unity_bridge.common.console import log_to
from unity_bridge.common.errors import BridgeError
from unity_bridge.mock.errors import MockError

_COMMANDS = {
    "init": init,
    "train": train,
    "doctor": doctor,
    "mock": mock,
    "check": check,
    "eval": evaluate,
    "record": record,
    "report": report,
    "board": board,
    "compare": compare,
    "sweep": sweep,
    "node": node,
    "translate": translate,
    "upgrade": upgrade,
}


def main(argv: Sequence[str] | None = None) -> None:
    """Run the subcommand that the arguments name. An error that the user can fix is printed without a traceback."""
    parser = argparse.ArgumentParser("unity-bridge", description="Training, and the tools around it.")
    parser.add_argument("--version", action="version", version=version("unity-bridge"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # ML-Agents causes it, and users cannot fix it.
    log_to(sys.stderr)  # Only results go to standard output, so that --json can be piped.
    try:
        _COMMANDS[arguments.command].run(arguments)
    except (BridgeError, MockError) as error:
        if getattr(arguments, "debug", False):
            raise
        sys.stdout.flush()
        sys.exit(f"[ERROR] {error}")
    except KeyboardInterrupt:
        sys.exit(130)
