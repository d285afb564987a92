"""Reads what a diagnosis needs from a run's event files and stored settings."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unity_bridge.diagnosis.findings import Setup
from unity_bridge.diagnosis.verdict import Window
from unity_bridge.experience.image_faults import SILENT
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.metrics import schema, tags
from unity_bridge.metrics.stored_runs import read_behavior


def read_windows(behavior_folder: Path) -> list[Window]:
    """Read a behaviour's summaries from its event files.

    Stock runs and older ones have the number and spread of their episodes only in a histogram, if at all.
    """
    by_step: dict[int, dict[str, float]] = {}
    for row in (row for segment in read_behavior(behavior_folder) for row in segment.rows):
        scalars = by_step.setdefault(row.step, {})
        rewards = row.histograms.get(schema.ROLLOUT_EPISODE_REWARD + tags.HISTOGRAM_SUFFIX)
        if rewards and (count := sum(rewards.counts)):
            variance = max(rewards.total_of_squares / count - (rewards.total / count) ** 2, 0)
            scalars |= {schema.ROLLOUT_EPISODES: count, schema.ROLLOUT_REWARD_STD: math.sqrt(variance)}
        scalars |= row.scalars
    return [Window(step, scalars) for step, scalars in by_step.items()]


def setup_of(settings: Mapping[str, Any], is_warm: bool, spec: BehaviorSpec | None = None) -> Setup:
    """Pick the settings that the checks need from a behaviour's config section, for a stock or a bridge trainer."""
    own, network, signals = (
        settings.get(key) or {} for key in ("hyperparameters", "network_settings", "reward_signals")
    )
    teachers = [settings.get("behavioral_cloning"), own.get("demo_path")]
    teachers += [signal for name, signal in signals.items() if name != "extrinsic"]
    return Setup(
        max_steps=int(float(settings.get("max_steps") or 0)),
        normalizes=bool(network.get("normalize")),
        gamma=(signals.get("extrinsic") or {}).get("gamma"),
        rollout_size=None if "buffer_init_steps" in own else own.get("buffer_size"),
        has_memory=network.get("memory") is not None,
        has_other_teacher=any(each is not None for each in teachers),
        plays_itself=settings.get("self_play") is not None,
        is_warm=is_warm or bool(settings.get("init_path")),
        image_faults=spec.faults_in_words(SILENT) if spec and not spec.corrects_images else "",
    )
