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
    "distill",
    "levels",
    "report",
    "board",
    "compare",
    "sweep",
    "node",
    "translate",
    "upgrade",
)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. The manual's list of commands is generated from it."""
    parser = argparse.ArgumentParser("unity-bridge", description="Train, test and ship Unity ML-Agents models.")
    parser.add_argument("--version", action="version", version=version("unity-bridge"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name in _COMMANDS:
        module = import_module(f"unity_bridge.cli.{'evaluate' if name == 'eval' else name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run_command=module.run)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    """Run the subcommand that the arguments name. An error that the user can fix is printed without a traceback."""
    arguments = build_parser().parse_args(argv)
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # ML-Agents causes it, and users cannot fix it.
    log_to(sys.stderr)  # Only results go to standard output, so that --json can be piped.
    try:
        with short_errors(getattr(arguments, "debug", False), MockError):
            arguments.run_command(arguments)
    except KeyboardInterrupt:
        sys.exit(130)
