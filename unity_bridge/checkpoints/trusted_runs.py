"""Which programs this user has trained with, so that a run's folder can start those again and no others."""

import contextlib
import hashlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import write_atomically


def _marker(folder: Path, env: str, env_args: Sequence[str]) -> Path:
    """It lies outside the run's folder, so that no download can bring one along."""
    # A build's path may be relative, and would name another program from another working folder.
    described = json.dumps([os.path.realpath(folder), os.path.realpath(env), list(map(str, env_args))])
    return platformdirs.user_state_path("unity-bridge", False) / "runs" / hashlib.sha256(described.encode()).hexdigest()


def remember(folder: Path, env: str, env_args: Sequence[str]) -> None:
    """Note that this user has trained the run in `folder` with this scene and these arguments."""
    with contextlib.suppress(BridgeError):  # With a read-only home folder, `eval` asks for --env.
        write_atomically(_marker(folder, env, env_args), b"", patient=False)


def is_remembered(folder: Path, env: str, env_args: Sequence[str]) -> bool:
    """Tell whether `remember` was called with the same."""
    return os.path.isfile(_marker(folder, env, env_args))
