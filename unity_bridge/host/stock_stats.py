"""Translates the statistics of stock trainers into the canonical schema as they train, as a stats-writer plugin."""

import logging
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from mlagents.trainers.stats import StatsPropertyType, StatsReporter, StatsWriter
from mlagents_envs.side_channel.stats_side_channel import StatsAggregationMethod
from mlagents_envs.timers import get_timer_root

from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import BridgeError
from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.diagnoser import Diagnoser
from unity_bridge.diagnosis.stored import setup_of
from unity_bridge.host.trajectories import spec_from_host
from unity_bridge.learning.run import Run
from unity_bridge.metrics import pace, schema, tags, translation
from unity_bridge.metrics.sink import ModelFile

log = logging.getLogger(__name__)

OVERHEAD_ADVICE = (
    "ML-Agents' own loop is the bottleneck: with a bridge trainer_type for every behaviour, the direct loop runs."
)
_TIMERS = {"communicator.exchange": pace.WAITING, "TorchPolicy.evaluate": pace.ACTING, "_update_policy": pace.UPDATING}


def _add_timers(node: Any, seconds: dict[str, float]) -> None:
    for name, child in list(node.children.items()):
        if name in _TIMERS:
            seconds[_TIMERS[name]] += child.total
        else:
            _add_timers(child, seconds)


def _torch_optimizer(trainer: Any) -> Any:
    """Return the optimiser that updates a stock trainer's policy.

    Under self-play, another trainer wraps that trainer.
    """
    optimizer = getattr(getattr(trainer, "trainer", trainer), "optimizer", None)
    return getattr(optimizer, "optimizer", None) or getattr(optimizer, "policy_optimizer", None)


def _steps_taken(optimizer: Any) -> int:
    """Return Adam's own count of its steps, which stock checkpoints keep."""
    return max((int(state.get("step", 0)) for state in list(optimizer.state.values())), default=0)


class _Behavior:
    """Writes one stock behaviour's canonical metrics, and passes its summaries to the diagnosis."""

    def __init__(self, name: str, settings: dict[str, Any], trainer: Any, run: Run, time_spent: pace.TimeSpent) -> None:
        self._trainer = trainer
        self._optimizer = _torch_optimizer(trainer)
        self._initial_rate = settings.get("hyperparameters", {}).get("learning_rate")
        # --initialize-from also loads the other run's count of updates, which is subtracted later.
        self._earlier_updates = _steps_taken(self._optimizer) if self._optimizer and not run.resume else 0
        self._translator = translation.Translator(
            sac=settings["trainer_type"] == "sac", names=run.metrics.user_names(name)
        )
        policies = getattr(trainer, "policies", {}).values()
        if policies and not any(policy.behavior_spec.action_spec.continuous_size for policy in policies):
            self._translator.without_continuous_actions()
        self._writer = run.metrics.open(name, settings["trainer_type"], {"seed": run.seed, **settings})
        self.first_step = self.written_at = self.step
        self.pace = pace.Pace(self.step, time_spent)
        specs = (policy.behavior_spec for policy in policies)
        faulty = next((spec_from_host(name, each) for each in specs if any(getattr(each, "faults", ()))), None)
        setup = setup_of(settings, is_warm=run.initialize_from is not None, spec=faulty)
        self.diagnoser = (
            Diagnoser(name, setup, self.step, run.metrics, run.config.bridge.silence or ()) if run.training else None
        )

    @property
    def step(self) -> int:
        return int(self._trainer.get_step) if self._trainer is not None else 0

    def write(self, stats: Mapping[str, Any], step: int) -> None:
        scalars = self._translator.scalars({key: each.aggregated_value for key, each in stats.items()}, step)
        if rewards := stats[translation.REWARD].full_dist if translation.REWARD in stats else []:
            scalars[schema.ROLLOUT_EPISODES] = len(rewards)
            scalars[schema.ROLLOUT_REWARD_STD] = float(np.std(rewards))
            percentiles = np.percentile(rewards, list(schema.REWARD_PERCENTILES))
            scalars.update(zip(schema.REWARD_PERCENTILES.values(), percentiles, strict=True))
        if self._optimizer is not None:
            scalars[schema.TRAIN_UPDATES] = _steps_taken(self._optimizer) - self._earlier_updates
            scalars.setdefault(schema.TRAIN_LR, self._optimizer.param_groups[0]["lr"])
        elif self._initial_rate is not None and self.written_at == 0:
            scalars.setdefault(schema.TRAIN_LR, self._initial_rate)
        for tag, value in (scalars | self.pace.end_window(step)).items():
            self._writer.add_scalar(tag, value, step)
        for key, each in stats.items():
            if each.aggregation_method == StatsAggregationMethod.HISTOGRAM:
                self._writer.add_histogram(self._translator.tag(key) + tags.HISTOGRAM_SUFFIX, each.full_dist, step)
        self._writer.flush()
        self.written_at = step
        if self.diagnoser is not None:
            self.diagnoser.add_window(step, scalars, rewards)


class StockStats(StatsWriter):
    """Writes canonical metrics for stock behaviours. Bridge behaviours write their own, so they are ignored here."""

    def __init__(self, options: Any, run: Run, on_start: Callable[[], None]) -> None:
        self.trainers: Mapping[str, Any] = {}
        self._run, self._on_start = run, on_start
        self._players = options.env_settings.num_envs
        self._main_timers = get_timer_root()
        self._announced: dict[str, dict[str, Any]] = {}
        self._behaviors: dict[str, _Behavior] = {}

    def time_spent(self) -> dict[str, float]:
        """Return the seconds spent waiting, acting and updating, from ML-Agents' timers.

        A threaded trainer has timers of its own. The players wait at the same time, so their sum is divided by their
        number.
        """
        seconds = dict.fromkeys(_TIMERS.values(), 0.0)
        _add_timers(self._main_timers, seconds)
        if get_timer_root() is not self._main_timers:
            _add_timers(get_timer_root(), seconds)
        seconds[pace.WAITING] /= self._players
        return seconds

    def add_property(self, category: str, property_type: Any, value: Any) -> None:
        """Remember a stock trainer's settings when it announces them."""
        if property_type == StatsPropertyType.HYPERPARAMETERS and value.get("trainer_type") not in agent_types():
            self._announced[category] = value

    def on_add_stat(self, category: str, key: str, value: float, aggregation: Any = None) -> None:
        """Open a stock behaviour's metrics when its first statistic arrives."""
        # The first statistic shows that the trainer has loaded its checkpoint and is running.
        if category in self._announced:
            settings = self._announced.pop(category)
            self._on_start()
            try:
                trainer = self.trainers.get(category)
                self._behaviors[category] = _Behavior(category, settings, trainer, self._run, self.time_spent)
            except (BridgeError, OSError) as error:
                log.warning("%s trains on without canonical metrics. %s", category, error)

    def write_stats(self, category: str, values: dict[str, Any], step: int) -> None:
        """Translate and write one summary of a stock behaviour. A failure is logged, and training goes on."""
        if category in self._behaviors:
            try:
                self._behaviors[category].write(values, step)
            except BridgeError as error:
                log.warning("%s", error)

    def start_learning(self, original: Any, controller: Any, env_manager: Any) -> None:
        """Run ML-Agents' loop with its trainers in view, and write the last summaries when it ends.

        A plain stats writer cannot count a trainer's updates, and is told nothing after the last full summary.
        """
        self.trainers = controller.trainers
        try:
            original(controller, env_manager)
        finally:
            self._write_last_windows()

    def _write_last_windows(self) -> None:
        """Write each behaviour's unfinished summary, and log its verdict and speed, as training ends."""
        for name, behavior in self._behaviors.items():
            if behavior.step > behavior.written_at:
                reporter = StatsReporter(name)
                keys = [key for key, values in StatsReporter.stats_dict[name].items() if values]
                self.write_stats(name, {key: reporter.get_stats_summaries(key) for key in keys}, behavior.step)
            if behavior.step > behavior.first_step and behavior.diagnoser is not None:
                verdict, model = behavior.diagnoser.conclude(behavior.step), self._run.folder / f"{name}.onnx"
                if model.is_file():
                    self._run.metrics.show(name, "model", ModelFile(model, "It is the last model."), behavior.step)
                of_updates = advice.quicker_updates(behavior.diagnoser.setup, would_use_gpu=False)
                log.info("%s: %s", name, behavior.pace.closing_line(verdict.has_learned, OVERHEAD_ADVICE, of_updates))
                self._run.metrics.check_contract(name)
