"""This module scores a trial's model in the scene that all trials share. Each trial runs it as a process."""

import contextlib
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from unity_bridge.api.evaluation import playing
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.console import log_to
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.config.stored import CONFIGURATION_FILE, stored_behavior, stored_sections
from unity_bridge.config.sweep import Sweep
from unity_bridge.metrics import schema

OPPONENT_FILE = "opponent.txt"  # Under self-play, this file names the trial whose model all others play against.
# An episode is cut off after this many decisions. Without a Max Step, a model may get stuck or survive for ever.
CUT_OFF = 10_000
_PLAYER_KEYS = ("num_envs", "timeout_wait", "env_args", "no_graphics", "time_scale")


def scoring_command(sweep: Sweep) -> list[str]:
    """Return the command that scores a trial. It takes the trial's folder, and the file to write the score to."""
    settings = sweep.settings
    keywords = {"env": settings.env, "behavior": sweep.behavior, "episodes": settings.episodes, **sweep.shared_scene()}
    return [sys.executable, "-m", __name__, json.dumps({"metric": settings.metric, **keywords})]


def model_of(run: Path, behavior: str) -> Path:
    """Return the model that this run would ship: its best, or its last if it chose none."""
    if (model := StoredRun(run).model_of(behavior)) is None:
        raise BridgeError(f"The run has no model of {behavior}.")
    return model


def _opponent(run: Path, behavior: str, config: dict[str, Any]) -> Path:
    """Return the opponent of all trials, which is the model of the first trial to be scored.

    In an asymmetric game, it is that trial's model of the other behaviour.
    """
    note = run.parent / OPPONENT_FILE
    with contextlib.suppress(FileExistsError), note.open("x", encoding="utf-8") as file:
        file.write(run.name)
    rivals = (name for name, each in config["behaviors"].items() if name != behavior and each.get("self_play"))
    return model_of(run.parent / note.read_text("utf-8"), next(rivals, behavior))


def _mean_score(model: Path, metric: str, behavior: str, **keywords: Any) -> float:
    with playing([model], behavior=behavior, max_length=CUT_OFF, cuts_off=True, **keywords) as play:
        played = play(0, behavior, None)
    by_group = metric == schema.ROLLOUT_GROUP_REWARD
    return statistics.fmean([each.group_reward for each in played.episodes] if by_group else played.scores)


def play_trial(run: Path, metric: str, behavior: str, **keywords: Any) -> float:
    """Return the score of a run's model. `keywords` are `evaluate`'s, and override the run's own player settings.

    As in a play-off, the better of sampling and the most likely actions counts, and games are played with sampling.
    """
    own, config = stored_behavior(run / safe_name(behavior)), stored_sections(run)
    stored = (config.get("env_settings") or {}) | (config.get("engine_settings") or {})
    keywords = {key: stored[key] for key in _PLAYER_KEYS if stored.get(key) is not None} | keywords
    with tempfile.TemporaryDirectory(prefix="unity-bridge-", ignore_cleanup_errors=True) as folder:
        # The models are copied beside an empty config, so that the run's own environment parameters cannot apply.
        for path in run.glob("*.onnx"):
            shutil.copy(path, folder)
        Path(folder, CONFIGURATION_FILE).write_text("{}", "utf-8")
        model = model_of(Path(folder), behavior)
        if own.get("self_play"):
            opponent = _opponent(run, behavior, config)
            return _mean_score(model, schema.DIAG_ELO, behavior, deterministic=False, opponent=opponent, **keywords)
        return max(_mean_score(model, metric, behavior, deterministic=each, **keywords) for each in (False, True))


if __name__ == "__main__":
    _, request, folder, result = sys.argv
    log_to(sys.stdout)
    try:
        write_atomically(Path(result), json.dumps(play_trial(Path(folder), **json.loads(request))))
    except BridgeError as error:
        sys.exit(f"[ERROR] This trial's model could not be scored. {error}")
