"""Plays a trial's model in the scene that all trials of its sweep share. Each trial runs this as a process."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from unity_bridge.api.evaluation import EvaluationReport, evaluate
from unity_bridge.checkpoints.files import BEST
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name, write_atomically
from unity_bridge.config.sweep import Sweep
from unity_bridge.metrics import schema
from unity_bridge.metrics.stored_runs import stored_settings

OPPONENT_FILE = "opponent.txt"  # names the trial whose model all others meet under self-play
_PLAYER_KEYS = ("num_envs", "timeout_wait", "env_args", "no_graphics", "time_scale")


def scoring_command(sweep: Sweep) -> list[str]:
    """Return the command that scores a trial. It takes the trial's folder, and the file to write the score to."""
    settings = sweep.settings
    keywords = {"env": settings.env, "behavior": sweep.behavior, "episodes": settings.episodes, **sweep.shared_scene()}
    return [sys.executable, "-m", __name__, json.dumps({"metric": settings.metric, **keywords})]


def model_of(run: Path, behavior: str) -> Path:
    """Return the model that this run would ship: its best, or its last if it chose none."""
    best = run / f"{safe_name(behavior)}{BEST}.onnx"
    return best if best.is_file() else run / f"{safe_name(behavior)}.onnx"


def _opponent(run: Path, behavior: str, config: dict[str, Any]) -> Path:
    """The first trial to be scored plays the other team for all. In an asymmetric game, that is another behaviour."""
    note = run.parent / OPPONENT_FILE
    with contextlib.suppress(FileExistsError), note.open("x", encoding="utf-8") as file:
        file.write(run.name)
    rivals = (name for name, each in config["behaviors"].items() if name != behavior and each.get("self_play"))
    return model_of(run.parent / note.read_text("utf-8"), next(rivals, behavior))


def _score(report: EvaluationReport, metric: str) -> float:
    if report.wins is not None and report.draws is not None:
        return (report.wins + report.draws / 2) / report.episodes
    own = 0 if metric == schema.ROLLOUT_GROUP_REWARD else report.mean_reward
    return own + (report.mean_group_reward or 0)


def play_trial(run: Path, metric: str, behavior: str, **keywords: Any) -> float:
    """Return the score of a run's model. `keywords` go to `evaluate`, and override the run's own player settings.

    As in a play-off, the better of sampling and the most likely actions counts, and games are played with sampling.
    """
    own, config = stored_settings(run / safe_name(behavior))
    stored = (config.get("env_settings") or {}) | (config.get("engine_settings") or {})
    keywords = {key: stored[key] for key in _PLAYER_KEYS if stored.get(key) is not None} | keywords
    opponent = _opponent(run, behavior, config) if own.get("self_play") else None
    reports = (
        evaluate(model_of(run, behavior), behavior=behavior, deterministic=deterministic, opponent=opponent, **keywords)
        for deterministic in ((False,) if opponent else (False, True))
    )
    return max(_score(report, metric) for report in reports)


if __name__ == "__main__":
    _, request, folder, result = sys.argv
    try:
        write_atomically(Path(result), json.dumps(play_trial(Path(folder), **json.loads(request))))
    except BridgeError as error:
        sys.exit(f"[ERROR] This trial's model could not be scored. {error}")
