"""List the mock scenes, or write a file that other tools can start as if it were a Unity build."""

import argparse
import textwrap
from pathlib import Path

from unity_bridge.mock.catalog import SCENES
from unity_bridge.mock.launcher import SCHEME, write_launcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the scene or --list, and the folder for the launcher."""
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("scene", nargs="?", help="a scene's name, or gym:<id>")
    choice.add_argument("--list", action="store_true", help="describe the scenes")
    parser.add_argument(
        "--out", type=Path, default=Path(), metavar="DIR", help="the folder to write to (default: this one)"
    )


def run(arguments: argparse.Namespace) -> None:
    """Write the scene's launcher, or describe all scenes."""
    if not arguments.list:
        print(write_launcher(arguments.scene.removeprefix(SCHEME), arguments.out))
        return
    for scene in SCENES:
        text = f"{scene.description} Agents: {scene.agents}."
        print(textwrap.fill(text, 100, initial_indent=f"{scene.name:12}", subsequent_indent=" " * 12))
