"""A sweep on Ray Tune."""

import json
import logging
import os
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.basic_variant import BasicVariantGenerator

from unity_bridge.cluster.trial import SCORE, STEP, curve_of, run_trial
from unity_bridge.config.sweep import SEED, Parameter, Sweep

log = logging.getLogger(__name__)

TUNE_FOLDER = ".tune"
LAST_POINTS = 3  # a trial's result is the mean of this many, as one summary is noisy


class Outcome(NamedTuple):
    name: str
    drawn: dict[str, Any]
    state: str  # finished, stopped or failed
    score: float | None


def _domain(parameter: Parameter, search: str) -> Any:
    if parameter.choices:
        return (tune.grid_search if search == "grid" else tune.choice)(parameter.corners())
    if parameter.kind == "integer":
        return tune.randint(int(parameter.low), int(parameter.high) + 1)
    return (tune.loguniform if parameter.kind == "log_uniform" else tune.uniform)(parameter.low, parameter.high)


def _tune_config(sweep: Sweep) -> tune.TuneConfig:
    settings, early = sweep.settings, sweep.settings.early_stopping
    if settings.search == "optuna":
        import optuna
        from ray.tune.search import ConcurrencyLimiter
        from ray.tune.search.optuna import OptunaSearch

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        searcher: Any = ConcurrencyLimiter(OptunaSearch(), settings.at_once)
    else:
        searcher = BasicVariantGenerator(max_concurrent=settings.at_once)
    return tune.TuneConfig(
        metric=SCORE,
        mode=settings.goal,
        search_alg=searcher,
        scheduler=early
        and ASHAScheduler(STEP, max_t=10**15, grace_period=early.after_steps, reduction_factor=early.keep_one_in),
        num_samples=1 if settings.search == "grid" else sweep.trial_count,
        trial_name_creator=_name,
        trial_dirname_creator=_name,
    )


def _name(trial: Any) -> str:
    return f"trial-{trial.trial_id.split('_')[-1]}"


class _News(tune.Callback):
    def __init__(self, sweep: Sweep, folder: Path) -> None:
        self._sweep, self._folder, self._ended = sweep, folder, 0

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        log.info("%s starts: %s", _name(trial), json.dumps(self._sweep.shown(trial.config), default=str))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        result = trial.last_result
        log.info("%s ends at step %s with %.4g.", _name(trial), result.get(STEP), result.get(SCORE, float("nan")))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        why = str(trial.get_error()).strip().splitlines()[-1].removeprefix("RuntimeError: ")
        log.warning("%s failed (%s). See %s.log. The sweep goes on.", _name(trial), why, self._folder / _name(trial))

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._ended = sum(trial.is_finished() for trial in trials)  # by the experiment's end, Tune has ended them all

    def on_experiment_end(self, trials: list[Any], **info: Any) -> None:
        if self._ended < self._sweep.trial_count:
            log.warning("The sweep was interrupted. The same command with --resume goes on with it.")


def search(sweep: Sweep, folder: Path, resume: bool) -> list[Outcome]:
    """Ctrl+C ends it early, with its state saved."""
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="2")  # a trial has its own logs
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    folder, cwd = folder.resolve(), Path.cwd()

    def trainable(drawn: dict[str, Any]) -> None:
        run_trial(drawn, sweep, folder, cwd)

    space = {key: _domain(parameter, sweep.settings.search) for key, parameter in sweep.parameters.items()}
    if resume and tune.Tuner.can_restore(folder / TUNE_FOLDER):
        tuner = tune.Tuner.restore(str(folder / TUNE_FOLDER), trainable, param_space=space, resume_errored=False)
    else:
        run_config = tune.RunConfig(TUNE_FOLDER, str(folder), verbose=0, callbacks=[_News(sweep, folder)])
        tuner = tune.Tuner(trainable, param_space=space, tune_config=_tune_config(sweep), run_config=run_config)
    return [_outcome(result, sweep, folder) for result in tuner.fit() if result.path]


def _outcome(result: Any, sweep: Sweep, folder: Path) -> Outcome:
    name = Path(result.path).name
    values = [value for _, value in curve_of(folder / name, sweep)[-LAST_POINTS:]]
    state = "failed" if result.error else "finished" if _has_finished(folder / name, sweep) else "stopped"
    return Outcome(name, result.config, state, statistics.fmean(values) if values else None)


def _has_finished(run: Path, sweep: Sweep) -> bool:
    try:
        status = json.loads((run / "run_logs" / "training_status.json").read_bytes()).get(sweep.behavior, {})
        settings = yaml.safe_load((run / "configuration.yaml").read_bytes())["behaviors"][sweep.behavior]
        return "stop_reason" in status or status["final_checkpoint"]["steps"] >= settings["max_steps"]
    except (OSError, ValueError, KeyError):
        return False


def best_of(outcomes: list[Outcome], sweep: Sweep) -> tuple[dict[str, Any], float] | None:
    """By the mean over a config's seeds. One that was stopped early wins only if none finished."""
    by_config: dict[str, list[Outcome]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.state != "failed" and outcome.score is not None:
            by_config[repr({key: value for key, value in outcome.drawn.items() if key != SEED})].append(outcome)
    sign = 1 if sweep.settings.goal == "max" else -1
    ranked = [
        (
            any(each.state == "finished" for each in seeds),
            sign * statistics.fmean(each.score or 0 for each in seeds),
            index,
        )
        for index, seeds in enumerate(by_config.values())
    ]
    if not ranked:
        return None
    _, score, index = max(ranked)
    return list(by_config.values())[index][0].drawn, sign * score
