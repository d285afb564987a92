"""A file that starts the mock, laid out as ML-Agents expects a build on each system."""

import shlex
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from unity_bridge.mock.arguments import parse_arguments
from unity_bridge.mock.catalog import GYM, find_scene
from unity_bridge.mock.errors import MockError

SCHEME = "mock:"
# `python -m` imports from the working folder, which may be a download. Only a user's own Gymnasium task needs that.
_START_WITHOUT_WORKING_FOLDER = "import sys; sys.path[:] = filter(None, sys.path); import unity_bridge.mock.__main__"


def is_mock(env: str) -> bool:
    """Return whether the mock plays this `--env`."""
    return env.startswith((SCHEME, GYM))


def write_launcher(scene_name: str, folder: Path, platform: str = sys.platform) -> Path:
    """Write a file that starts this scene, and return the path to give to `--env` or to `UnityEnvironment`."""
    scene, folder = find_scene(scene_name).name, folder.resolve()
    name = quote(scene, safe="").replace(".", "%2E")  # ML-Agents cuts ".app" and the like out of a build's name.
    try:
        if platform == "win32":
            # Only an .exe will do there. The installed command is one, and takes the scene from its own name.
            scripts = sysconfig.get_path("scripts")
            command = shutil.which("unity-bridge-mock", path=scripts) or shutil.which("unity-bridge-mock")
            if command is None:
                raise MockError(f"unity-bridge-mock is not in {scripts}. Install unity-bridge again.")
            folder.mkdir(parents=True, exist_ok=True)
            return Path(shutil.copy(command, folder / f"{name}.exe"))
        build = folder / f"{name}{'.app' if platform == 'darwin' else '.x86_64'}"
        script = build / "Contents" / "MacOS" / name if platform == "darwin" else build
        script.parent.mkdir(parents=True, exist_ok=True)
        start = ["-m", "unity_bridge.mock"] if scene.startswith(GYM) else ["-c", _START_WITHOUT_WORKING_FOLDER]
        command = shlex.join([sys.executable, *start, "--scene", scene])
        script.write_text(f'#!/bin/sh\nexec {command} "$@"\n', encoding="utf-8")
        script.chmod(0o755)
        return build
    except OSError as error:
        raise MockError(f"Could not write a launcher in {folder}: {error.strerror}.") from error


def resolve_env(env: str, env_args: Sequence[str], folder: Path) -> str:
    """Return the path that starts `env`.

    For `mock:<scene>` or `gym:<id>`, check the arguments and write a launcher in `folder`. A build's path is returned
    unchanged.
    """
    if not is_mock(env):
        return env
    parse_arguments(env_args)
    return str(write_launcher(env.removeprefix(SCHEME), folder))
