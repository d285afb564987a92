"""This module finds out whether a supported ML-Agents is installed, without importing it."""

import importlib.util
import sys
from importlib import metadata

from packaging.specifiers import SpecifierSet

SUPPORTED = SpecifierSet(">=1.1.0.dev0,<1.3", prereleases=True)
HOW_TO_GET = (
    "ML-Agents comes with this package's `mlagents` extra, in a Python 3.10 environment: "
    'uv venv --python 3.10, then uv pip install "unity-bridge[mlagents] @ PATH_OR_GIT_URL"'
)


def installed_version() -> str | None:
    """Return the installed version of ML-Agents, or None if there is none."""
    try:
        return metadata.version("mlagents") if importlib.util.find_spec("mlagents") else None
    except metadata.PackageNotFoundError:
        return None


def is_usable() -> bool:
    """Tell whether ML-Agents is installed in a version that this package supports."""
    return (version := installed_version()) is not None and version in SUPPORTED


def training_command() -> list[str]:
    """Return the command line that trains in a new process.

    It is `mlagents-learn` where that is usable, because only that runs stock trainers and other plugins too.
    """
    return [
        sys.executable,
        "-u",
        "-m",
        *(["mlagents.trainers.learn"] if is_usable() else ["unity_bridge.cli", "train"]),
    ]
