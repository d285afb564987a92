"""Convert a config from before ML-Agents 1.0 to today's format."""

import argparse
from pathlib import Path

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the old and the new config, and the old curriculum and sampler files."""
    parser.add_argument("old", type=Path, metavar="OLD.yaml", help="the config to convert")
    parser.add_argument("new", type=Path, metavar="NEW.yaml", help="the file to write")
    parser.add_argument("--curriculum", type=Path, metavar="FILE", help="the old curriculum file, if there is one")
    parser.add_argument("--sampler", type=Path, metavar="FILE", help="the old sampler file, if there is one")


def run(arguments: argparse.Namespace) -> None:
    """Write the converted config to a new file, and print its path."""
    from unity_bridge.config.upgrading import upgraded

    text, new = upgraded(arguments.old, arguments.curriculum, arguments.sampler), arguments.new
    if new.is_file():
        raise BridgeError(f"{new} exists. Name a new file.")
    write_atomically(new, text)
    print(new)
