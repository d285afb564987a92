"""A Learner's news, passed on to ML-Agents' stats writers and status file as a stock trainer's would be."""

import time
from collections.abc import Callable
from pathlib import Path

from mlagents.trainers.stats import StatsPropertyType, StatsReporter
from mlagents.trainers.training_status import GlobalTrainingStatus, StatusType
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod

from unity_bridge.common.files import safe_name
from unity_bridge.common.renewals import Renewals
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.host.status import write_status
from unity_bridge.metrics import translation
from unity_bridge.training.run import Listener, Saved, Summary

STOP_REASON = "stop_reason"
_STOCK_NAMES = [
    *translation.CURRENT_NAMES.items(),
    *((name, translation.SAC_NAMES[name]) for name in (translation.POLICY_LOSS, translation.VALUE_LOSS)),
]


class HostReports(Listener):
    def __init__(self, folder: Path, training: bool, on_start: Callable[[], None], renewals: Renewals) -> None:
        self._renewals = renewals
        self._folder, self._training, self._on_start = folder, training, on_start

    def started(self, behavior: str, settings: BehaviorSettings) -> None:
        self._on_start()
        GlobalTrainingStatus.saved_state[behavior].pop(STOP_REASON, None)
        # The host's writers make a folder of this name.
        StatsReporter(safe_name(behavior)).add_property(StatsPropertyType.HYPERPARAMETERS, settings.as_dict())

    def summarized(self, summary: Summary) -> None:
        reporter = StatsReporter(safe_name(summary.behavior))
        for name, tag in _STOCK_NAMES:
            if tag in summary.scalars and name != translation.REWARD:
                reporter.add_stat(name, summary.scalars[tag] - (name == translation.LENGTH))
        for reward in summary.episode_rewards:
            reporter.add_stat(translation.REWARD, reward, StatsAggregationMethod.HISTOGRAM)
        for stat, values in summary.scene_stats:
            for value in values or [stat.value]:
                reporter.add_stat(stat.name, value, StatsAggregationMethod[stat.aggregation.upper()])
        for parameter, lesson in summary.lessons.items():
            reporter.set_stat(translation.LESSON_PREFIX + parameter, lesson)
        reporter.set_stat("Step", summary.step)
        reporter.add_stat("Is Training", float(self._training))
        reporter.write_stats(summary.step)

    def finished(self, behavior: str, reason: str) -> None:
        GlobalTrainingStatus.saved_state[behavior][STOP_REASON] = reason
        write_status(self._folder, self._renewals)

    def saved(self, behavior: str, kept: list[Saved], final_model: Path, reward: float | None) -> None:
        known = GlobalTrainingStatus.get_parameter_state(behavior, StatusType.CHECKPOINTS) or []
        by_step = {entry["steps"]: entry for entry in known}
        newest = kept[-1]
        by_step[newest.step] = {
            "steps": newest.step,
            "file_path": str(newest.model),
            "reward": reward,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(newest.checkpoint)],  # spelt as in the host
        }
        entries = [by_step[each.step] for each in kept if each.step in by_step]
        GlobalTrainingStatus.set_parameter_state(behavior, StatusType.CHECKPOINTS, entries)
        final = {**by_step[newest.step], "file_path": str(final_model)}
        GlobalTrainingStatus.set_parameter_state(behavior, StatusType.FINAL_CHECKPOINT, final)
        write_status(self._folder, self._renewals)
