"""Finding the executable of the Unity build that `--env` names."""

import glob
import os
import re
import sys
from pathlib import Path

from unity_bridge.common.errors import PlayerError

_SUFFIX = re.compile(r"\.(app|exe|x86_64|x86)[/\\]?$")


def _patterns(stem: str, platform: str) -> list[str]:
    """Return the glob patterns with which ML-Agents looks for a build on this platform, in its order."""
    if platform == "darwin":
        inside = os.path.join(f"{stem}.app", "Contents", "MacOS")
        return [os.path.join(inside, os.path.basename(stem)), os.path.join(inside, "*")]
    if platform == "win32":
        return [f"{stem}.exe", os.path.join(stem, "*.exe")]
    return [f"{stem}.x86_64", f"{stem}.x86", stem]


def find_build(env_path: str, platform: str = sys.platform) -> str:
    """Return the absolute path of the build's executable, or raise PlayerError.

    The suffix may be left out, or be another system's. A path that does not exist as written is tried as a glob
    pattern.
    """
    stem = _SUFFIX.sub("", env_path.strip())
    patterns = [*_patterns(glob.escape(stem), platform), *_patterns(stem, platform)]
    matches = (path for pattern in patterns for path in sorted(glob.glob(pattern)) if os.path.isfile(path))
    players = (path for path in matches if not os.path.basename(path).startswith("UnityCrashHandler"))
    found = env_path if os.path.isfile(env_path) and os.access(env_path, os.X_OK) else next(players, None)
    if found is None:
        raise PlayerError(
            f"There is no Unity build at {Path(env_path).resolve()}. Give --env the path of the built player, or "
            "mock:3DBall for the mock; leave --env out to train in the Editor."
        )
    if not os.access(found, os.X_OK):
        raise PlayerError(f'The build {found} is not executable. Run: chmod +x "{found}"')
    return os.path.abspath(found)
