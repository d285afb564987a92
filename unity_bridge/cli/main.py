"""This module is the entry point of the `unity-bridge` command."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version

from unity_bridge.common.console import log_to, short_errors
from unity_bridge.mock.errors import MockError

# Each command has a module of its name in this package, with `add_arguments` and `run`. Only `eval`'s is spelt out.
_COMMANDS = (
    "init",
    "train",
    "doctor",
    "mock",
    "check",
    "eval",
    "record",
    "report",
    "board",
    "compare",
    "sweep",
    "node",
    "translate",
    "upgrade",
)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the subcommand that the arguments name. An error that the user can fix is printed without a traceback."""
    parser = argparse.ArgumentParser("unity-bridge", description="Training, and the tools around it.")
    parser.add_argument("--version", action="version", version=version("unity-bridge"))
    commands = parser.add_subparsers(dest="command", required=True)
    modules = {name: import_module(f"unity_bridge.cli.{'evaluate' if name == 'eval' else name}") for name in _COMMANDS}
    for name, module in modules.items():
        module.add_arguments(commands.add_parser(name, help=module.__doc__, description=module.__doc__))
    arguments = parser.parse_args(argv)
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # ML-Agents causes it, and users cannot fix it.
    log_to(sys.stderr)  # Only results go to standard output, so that --json can be piped.
    try:
        with short_errors(getattr(arguments, "debug", False), MockError):
            modules[arguments.command].run(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
