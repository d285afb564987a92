"""This module holds `doctor`'s checks of the installed packages, including ML-Agents."""

import platform
import sys
from importlib import metadata

from packaging.requirements import Requirement

from unity_bridge.common import ml_agents
from unity_bridge.common.errors import BridgeError

_ENTRY_POINTS = ("mlagents.trainer_type", "mlagents.stats_writer")


def versions() -> str:
    """List the versions of Python and our dependencies, or raise BridgeError if one is missing or unsupported."""
    found, misfits = [f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"], []
    wanted = [Requirement(line) for line in metadata.requires("unity-bridge") or ()]
    for requirement in (each for each in wanted if not each.marker or each.marker.evaluate({"extra": ""})):
        if requirement.name.startswith("mlagents") or requirement.name == "setuptools":
            continue  # `plugin` checks these, because training works without them.
        try:
            version = metadata.version(requirement.name)
        except metadata.PackageNotFoundError:
            misfits.append(f"{requirement.name} is missing")
            continue
        found.append(f"{requirement.name} {version}")
        if not requirement.specifier.contains(version, prereleases=True):
            misfits.append(f"{requirement.name} is {version}, and must be {requirement.specifier}")
    if misfits:
        raise BridgeError(f"{'; '.join(misfits)}.")
    return ", ".join(found)


def plugin() -> str:
    """Describe whether ML-Agents finds this plugin, or raise BridgeError if it is installed but cannot use it."""
    if (version := ml_agents.installed_version()) is None:
        return (
            "ML-Agents is not installed, so train with `unity-bridge train`, which has every bridge trainer. "
            f"Only stock trainers need it. {ml_agents.HOW_TO_GET}"
        )
    if not ml_agents.is_usable():
        raise BridgeError(f"mlagents is {version}, and must be {ml_agents.SUPPORTED}.")
    for group in _ENTRY_POINTS:
        ours = [each for each in metadata.entry_points(group=group) if each.value.startswith("unity_bridge.")]
        if not ours:
            raise BridgeError(f"ML-Agents finds no entry point of ours in {group}; a folder on the path is not enough.")
        ours[0].load()
    try:
        from unity_bridge.host import patches

        unknown = patches.unrecognised()
    except Exception as error:  # A protobuf, numpy or setuptools that is too new each raises another error.
        python = ".".join(map(str, sys.version_info[:2]))
        raise BridgeError(f"mlagents {version} does not load on Python {python}: {repr(error)[:200]}") from error
    if unknown:
        return f"mlagents {version} finds us, but its {', '.join(unknown)} changed, so `unity-bridge train` is safer"
    return f"mlagents {version} finds us"
