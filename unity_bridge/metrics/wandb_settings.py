"""This module asks W&B whether it may upload, so that `wandb offline`, `disabled` and `login --host` are obeyed."""

import json
import logging
import os
import subprocess
import sys
from typing import Any

log = logging.getLogger(__name__)

ASKING_SECONDS = 60.0
_LOCAL_MODES = ("offline", "dryrun", "disabled")


def switched_on_by_environment() -> str | None:
    """Return the name of the environment variable that turns W&B on, or None if none is set."""
    return next((name for name in ("WANDB_PROJECT", "WANDB_API_KEY") if os.environ.get(name, "").strip()), None)


def _settings() -> dict[str, Any]:
    command = [sys.executable, "-m", "unity_bridge.metrics.wandb_process", "--settings"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=ASKING_SECONDS, check=True)
    return json.loads(done.stdout)


def choose_mode() -> str:
    """Return the mode for W&B to run in. Without a key, ask for one on a terminal, or else warn and go offline."""
    if (mode := os.environ.get("WANDB_MODE", "").strip()) in _LOCAL_MODES:  # The variable overrides W&B's files.
        return mode
    try:
        settings = _settings()
        if settings["mode"] in _LOCAL_MODES or settings["has_key"]:
            return settings["mode"]
        if sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty():
            subprocess.run([sys.executable, "-m", "wandb", "login"], check=False)
            if (settings := _settings())["has_key"]:
                return settings["mode"]
    except (subprocess.SubprocessError, ValueError):
        log.warning("W&B could not read its settings, so it logs offline. `wandb status` shows them.")
        return "offline"
    log.warning("W&B has no key, so it logs offline. Upload later with `wandb sync`, or run `wandb login` first.")
    return "offline"
