"""A sweep on Ray Tune."""

import json
import logging
import os
import statistics
import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.basic_variant import BasicVariantGenerator

from unity_bridge.cluster.trial import SCORE, STEP, Plan, Trial
from unity_bridge.common.files import write_atomically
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
        from ray.tune.search import ConcurrencyLimiter
        from ray.tune.search.optuna import OptunaSearch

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


class _Steward(tune.Callback):
    """Writes each trial's config, and tells how the trials go."""

    def __init__(self, sweep: Sweep, folder: Path) -> None:
        self._sweep, self._folder = sweep, folder

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        write_atomically(self._folder / f"{_name(trial)}.yaml", self._sweep.trial_text(trial.config))
        log.info("%s starts: %s", _name(trial), json.dumps(self._sweep.shown(trial.config), default=str))

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        result = trial.last_result
        log.info("%s ends at step %s with %.4g.", _name(trial), result.get(STEP), result.get(SCORE, float("nan")))

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        log.warning("%s failed, and the sweep goes on. See %s.log", _name(trial), self._folder / _name(trial))


def search(sweep: Sweep, folder: Path, resume: bool) -> list[Outcome]:
    """Raises KeyboardInterrupt after Ctrl+C, once all has been saved."""
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # the older one can be silenced
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="2")  # a trial has its own logs
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    if sweep.settings.search == "optuna":
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        warnings.filterwarnings("ignore", "The reported value is ignored")  # a resumed trial reports its past again
    folder, settings = folder.resolve(), sweep.settings
    plan = Plan(folder, Path.cwd(), settings.env, settings.flags or [], sweep.behavior or "", settings.metric)
    trainable = tune.with_parameters(Trial, plan=plan)
    space = {key: _domain(parameter, sweep.settings.search) for key, parameter in sweep.parameters.items()}
    if resume and tune.Tuner.can_restore(folder / TUNE_FOLDER):
        tuner = tune.Tuner.restore(str(folder / TUNE_FOLDER), trainable, param_space=space, resume_errored=False)
    else:
        run_config = tune.RunConfig(
            TUNE_FOLDER,
            str(folder),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
            callbacks=[_Steward(sweep, folder)],
        )
        tuner = tune.Tuner(trainable, param_space=space, tune_config=_tune_config(sweep), run_config=run_config)
    results = list(tuner.fit())
    if sum(bool(each.error or (each.metrics or {}).get("done")) for each in results) < sweep.trial_count:
        log.warning("The sweep was interrupted. The same command with --resume goes on with it.")
        raise KeyboardInterrupt
    return [_outcome(result, plan) for result in results]


def _outcome(result: Any, plan: Plan) -> Outcome:
    name = Path(result.path).name
    values = [value for _, value in plan.curve(name)[-LAST_POINTS:]]
    state = "failed" if result.error else "finished" if _has_finished(plan.folder / name, plan.behavior) else "stopped"
    return Outcome(name, result.config, state, statistics.fmean(values) if values else None)


def _has_finished(run: Path, behavior: str) -> bool:
    try:
        status = json.loads((run / "run_logs" / "training_status.json").read_bytes()).get(behavior, {})
        settings = yaml.safe_load((run / "configuration.yaml").read_bytes())["behaviors"][behavior]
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
