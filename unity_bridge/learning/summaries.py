"""One behaviour's numbers, from its logger to its curves."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch

from unity_bridge.agents.base import EXTRINSIC, Agent, Measurements
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.experience.reports import Stat
from unity_bridge.experience.scene_stats import reduced_stats
from unity_bridge.experience.steps import TERMINATED, TRUNCATED
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.run import Run
from unity_bridge.metrics import MetricsLogger, schema, tags
from unity_bridge.metrics.pace import Pace

_REDUCTIONS = {schema.VALUE_TD_ERROR_MAX: "max", schema.VALUE_TD_ERROR_MIN: "min"}
_TAGGED, _SPREAD, _REWARDS = "tagged", "reward_percentiles", "rewards"
_STANDS_OUT = 4.0  # A last reward is a gain or a loss if it is this many times the others' root mean square.


class Window(NamedTuple):
    """What a summary had besides its scalars."""

    episode_rewards: list[float]  # Where there were very many, these are the latest.
    scene_stats: list[tuple[Stat, list[float]]]  # A histogram comes with its single values.
    lessons: Mapping[str, int]


class Summaries:
    """Gathers one behaviour's numbers, and writes a point on each curve at the end of each window."""

    def __init__(self, behavior: str, settings: BehaviorSettings, run: Run, first_step: int) -> None:
        self.logger, self.pace = MetricsLogger(), Pace(first_step, run.time_spent)
        self.last_window = Window([], [], {})
        trainer_type = run.config.settings_for(behavior).trainer_type  # It stays `bridge_auto`, whatever its method.
        self._writer = run.metrics.open(behavior, trainer_type, {"seed": run.seed, **settings.as_dict()})
        self._names, self._lessons = run.metrics.user_names(behavior), run.lessons
        self._paid, self._squares, self._decisions = 0.0, 0.0, 0
        # With learned rewards, their updater reports every signal.
        self._only_strength = None if settings.reward_signals.learned() else settings.signals[0].strength

    def record(self, measurements: Measurements, reduce: str | None = None) -> None:
        """Add measurements to the open window. They are averaged, unless `reduce` or their tag says otherwise."""
        for tag, value in measurements.items():
            rule = reduce or _REDUCTIONS.get(tags.base_tag(tag) or tag, "mean")
            self.logger.log_value((_TAGGED, tag), value, reduce=rule)

    def record_episodes(self, data: Transitions) -> list[float]:
        """Record the episodes that end in these rows, and return their rewards."""
        paid, is_last = data.scene_reward, data.ending == TERMINATED
        self._paid, self._decisions = self._paid + float(paid.sum()), self._decisions + data.size
        self._squares += float(np.square(paid[~is_last], dtype=float).sum())
        ended = np.flatnonzero(data.ending)
        if not len(ended):
            return []
        rewards, ending, logger = data.episode_return[ended].tolist(), data.ending[ended], self.logger
        logger.log_values((_TAGGED, schema.ROLLOUT_EPISODE_REWARD), rewards)
        logger.log_values((_TAGGED, schema.ROLLOUT_EPISODE_LENGTH), (data.step[ended] + 1).tolist())
        logger.log_values(_SPREAD, rewards, reduce="percentiles")
        logger.log_values(_REWARDS, rewards, reduce=None)
        if (grouped := ended[data.group.id[ended] != 0]).size:
            logger.log_values((_TAGGED, schema.ROLLOUT_GROUP_REWARD), data.group.episode_return[grouped].tolist())
        least = _STANDS_OUT * np.sqrt(self._squares / self._decisions)
        counts = {
            schema.ROLLOUT_EPISODES: len(ended),
            schema.DIAG_TERMINATED_COUNT: (ending == TERMINATED).sum(),
            schema.DIAG_TRUNCATED_COUNT: (ending == TRUNCATED).sum(),
            schema.DIAG_GAIN_COUNT: (paid[is_last] > least).sum(),
            schema.DIAG_LOSS_COUNT: (paid[is_last] < -least).sum(),
        }
        if data.is_stale is not None and (old := data.is_stale[ended].sum()):
            counts[schema.DIAG_OLD_LESSON_COUNT] = old
        self.record(counts, reduce="sum")
        return rewards

    def record_worker(self, worker: int, updates: int, measured: list[dict[str, float]]) -> None:
        """Record a worker's losses, under both the plain tags and its own."""
        for each in measured:
            self.record(each | {tags.for_worker(tag, worker): value for tag, value in each.items()})
        self.record({tags.for_worker(schema.TRAIN_UPDATES, worker): updates}, reduce="lifetime_sum")

    def record_share(self, worker: int, data: Transitions) -> None:
        """Record one worker's steps and episodes under its own tags, which add up to the plain ones."""
        ended = np.flatnonzero(data.ending)
        for tag, values in (
            (schema.ROLLOUT_EPISODE_REWARD, data.episode_return),
            (schema.ROLLOUT_EPISODE_LENGTH, data.step + 1),
        ):
            self.logger.log_values((_TAGGED, tags.for_worker(tag, worker)), values[ended].tolist())
        self.record({tags.for_worker(schema.ROLLOUT_EPISODES, worker): len(ended)}, reduce="sum")
        self.record({tags.for_worker(schema.ROLLOUT_TOTAL_STEPS, worker): data.size}, reduce="lifetime_sum")

    def record_lag(self, lag: np.ndarray, most: float) -> None:
        """Record how many updates old the policy of each row was, and how many rows were too old."""
        self.logger.log_values((_TAGGED, schema.DIAG_POLICY_LAG), lag.tolist())
        self.record({schema.DIAG_STALE_STEPS: int((lag > most).sum())}, reduce="sum")

    @torch.no_grad()
    def write_histograms(self, agent: Agent, step: int) -> None:
        """Write the histograms of the agent's weights and gradients."""
        gradients = {p: gradient for optimizer in agent.optimizers() for p, gradient in optimizer.gradients().items()}
        has_learned = any(int(optimizer.steps) for optimizer in agent.optimizers())
        for group, network in agent.histogram_groups().items():
            for name, parameter in network.named_parameters():
                self._writer.add_histogram(f"weights/{group}/{name}", parameter, step)
                if has_learned and parameter in gradients:
                    self._writer.add_histogram(f"grads/{group}/{name}", gradients[parameter], step)

    def _derived(self, scalars: Mapping[str, float]) -> dict[str, float]:
        derived = {schema.ROLLOUT_REWARD_PER_STEP: self._paid / self._decisions} if self._decisions else {}
        self._paid, self._squares, self._decisions = 0.0, 0.0, 0
        if rewards := self.last_window.episode_rewards:
            derived[schema.ROLLOUT_REWARD_STD] = float(np.std(rewards))
            if self._only_strength is not None:
                reward = scalars[schema.ROLLOUT_EPISODE_REWARD] + scalars.get(schema.ROLLOUT_GROUP_REWARD, 0.0)
                derived[tags.member(schema.ROLLOUT_SIGNAL_REWARD, EXTRINSIC)] = self._only_strength * reward
        return derived

    @contextlib.contextmanager
    def writing(self, step: int, gauges: Mapping[str, float]) -> Iterator[dict[str, float]]:
        """End the window, and give its scalars. They are written after the block, even after an error."""
        results, lessons = self.logger.reduce(), self._lessons()
        scalars = {schema.ROLLOUT_TOTAL_STEPS: step, **results.get(_TAGGED, {}), **gauges, **self.pace.end_window(step)}
        scalars |= {schema.REWARD_PERCENTILES[rank]: value for rank, value in results.get(_SPREAD, {}).items()}
        scalars |= {self._names.tag(schema.TRAIN_LESSON, name): lessons[name] for name in sorted(lessons)}
        self.last_window = Window(results.get(_REWARDS, []), list(reduced_stats(results)), lessons)
        scalars |= self._derived(scalars)
        histograms = {schema.ROLLOUT_EPISODE_REWARD: self.last_window.episode_rewards}
        for stat, values in self.last_window.scene_stats:
            tag = self._names.tag(schema.DIAG_ENV, stat.name)
            scalars[tag], histograms[tag] = stat.value, values
        try:
            yield scalars
        finally:
            self.pace.include_time_since()
            for tag, value in scalars.items():
                self._writer.add_scalar(tag, value, step)
            for tag, values in histograms.items():
                self._writer.add_histogram(tag + tags.HISTOGRAM_SUFFIX, values, step)
            self._writer.flush()
