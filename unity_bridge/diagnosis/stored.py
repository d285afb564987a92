"""Reads what a diagnosis needs from a run's event files and stored settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.diagnosis.windows import REWARD_HISTOGRAM, Window
from unity_bridge.experience.image_faults import SILENT
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.metrics import schema
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER, NAMES_FILE
from unity_bridge.metrics.sink import Row
from unity_bridge.metrics.stored_runs import read_behavior
from unity_bridge.metrics.user_names import UserNames

# A stock run's file may leave out keys that have their default values.
_STOCK_KEYS = {"ppo": ("beta", "num_epoch"), "sac": ("init_entcoef", "steps_per_update")}


def read_windows(behavior_folder: Path) -> list[Window]:
    """Read a behaviour's summaries from its event files."""
    names = UserNames(behavior_folder / CANONICAL_FOLDER / NAMES_FILE, is_read_only=True)
    segments = read_behavior(behavior_folder, names)
    by_step: dict[int, Row] = {}
    for row in (row for segment in segments for row in segment.rows):
        if (joined := by_step.setdefault(row.step, row)) is not row:
            joined.scalars.update(row.scalars)
            joined.histograms.update(row.histograms)
    resumes, statistics = {segment.rows[0].step for segment in segments[1:]}, names.by_tag(schema.DIAG_ENV)
    return [
        Window.of(step, row.scalars, row.histograms.get(REWARD_HISTOGRAM), statistics, step in resumes)
        for step, row in by_step.items()
    ]


def has_only_played(config: Mapping[str, Any]) -> bool:
    """Tell whether a run's curves are from `--inference`, which replaces earlier ones unless it has `--resume`."""
    started = config.get("checkpoint_settings") or {}
    return bool(started.get("inference") and not started.get("resume"))


def _tuning_keys(trainer: str, hyperparameters: Mapping[str, Any]) -> list[str]:
    if trainer == advice.SELF_TUNING:
        return []
    stock = _STOCK_KEYS.get("ppo" if trainer == "poca" else trainer)
    return sorted({*map(str, hyperparameters), *(("learning_rate", "batch_size", *stock) if stock else ())})


def setup_of(settings: Mapping[str, Any], is_warm: bool, spec: BehaviorSpec | None = None) -> Setup:
    """Pick the settings that the checks need from a behaviour's config section, for a stock or a bridge trainer."""
    own, network, signals = (
        settings.get(key) or {} for key in ("hyperparameters", "network_settings", "reward_signals")
    )
    teachers = [settings.get("behavioral_cloning"), own.get("demo_path")]
    teachers += [signal for name, signal in signals.items() if name != "extrinsic"]
    keys = _tuning_keys(trainer := str(settings.get("trainer_type", "ppo")), own)
    return Setup(
        max_steps=int(float(settings.get("max_steps") or 0)),
        normalizes=bool(network.get("normalize")),
        gamma=(signals.get("extrinsic") or {}).get("gamma"),
        rollout_size=own.get("buffer_size") if "beta" in keys else None,
        has_memory=network.get("memory") is not None,
        has_other_teacher=any(each is not None for each in teachers),
        plays_itself=settings.get("self_play") is not None,
        has_referee=trainer.startswith("bridge_"),
        is_warm=is_warm or bool(settings.get("init_path")),
        image_faults=spec.faults_in_words(SILENT) if spec and not spec.corrects_images else "",
        tuning_keys=keys,
        weighs_risk=own.get("risk", "neutral") != "neutral",
    )
