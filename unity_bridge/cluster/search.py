"""Runs a sweep on Ray Tune."""

import json
import logging
import math
import os
import warnings
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.search import ConcurrencyLimiter, Repeater
from ray.tune.search.basic_variant import BasicVariantGenerator
from ray.tune.search.repeater import TRIAL_INDEX

from unity_bridge.cluster.early_stopping import SuccessiveHalving
from unity_bridge.cluster.outcomes import Outcome
from unity_bridge.cluster.trial import SCORE, Plan, Trial
from unity_bridge.common.files import write_atomically
from unity_bridge.config.sweep import SEED, Parameter, Sweep

log = logging.getLogger(__name__)

TUNE_FOLDER = ".tune"


def _domain(parameter: Parameter, is_grid: bool) -> Any:
    if parameter.choices:
        return (tune.grid_search if is_grid else tune.choice)(parameter.corners())
    if parameter.kind == "integer":
        return tune.randint(int(parameter.low), int(parameter.high) + 1)
    return (tune.loguniform if parameter.kind == "log_uniform" else tune.uniform)(parameter.low, parameter.high)


def search_space(sweep: Sweep) -> dict[str, Any]:
    """Return the parameters as Ray Tune takes them. A list of seeds is never searched: each config gets them all."""
    space = {key: _domain(each, sweep.search == "grid" or key == SEED) for key, each in sweep.parameters.items()}
    if sweep.search == "optuna" and SEED in space:
        del space[SEED]  # Optuna takes no grid, so the Repeater counts through the seeds.
    return space


def _drawn(config: dict[str, Any]) -> dict[str, Any]:
    return {SEED if key == TRIAL_INDEX else key: value for key, value in config.items()}


def optuna_searcher(sweep: Sweep, seed: int | None = None) -> ConcurrencyLimiter:
    """Return a searcher that draws a third of the configs at random, and the others from the results so far."""
    import optuna
    from ray.tune.search.optuna import OptunaSearch

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    # The Repeater warns so when no seed of a config has a score.
    warnings.filterwarnings("ignore", "Mean of empty slice")
    # Optuna's own default is 10 random draws, which would be all of a small sweep.
    sampler = optuna.samplers.TPESampler(n_startup_trials=min(max(sweep.config_count // 3, 2), 10), seed=seed)
    # Configs that start together cannot learn from each other.
    at_once = min(sweep.settings.at_once, max(sweep.config_count // 3, 2) * sweep.seed_count)
    if at_once < sweep.settings.at_once:
        log.info("Only %d trials run at once, so that Optuna can learn from results. Raise trials for more.", at_once)
    repeater = Repeater(OptunaSearch(sampler=sampler), sweep.seed_count, set_index=SEED in sweep.parameters)
    return ConcurrencyLimiter(repeater, at_once)


def _tune_config(sweep: Sweep) -> tune.TuneConfig:
    searcher: Any = BasicVariantGenerator(max_concurrent=sweep.settings.at_once, constant_grid_search=True)
    samples = {"grid": 1, "random": sweep.config_count, "optuna": sweep.trial_count}
    return tune.TuneConfig(
        metric=SCORE,
        mode=sweep.settings.goal,
        search_alg=optuna_searcher(sweep) if sweep.search == "optuna" else searcher,
        num_samples=samples[sweep.search],
        trial_name_creator=_name,
        trial_dirname_creator=_name,
    )


def _name(trial: Any) -> str:
    return f"trial-{trial.trial_id.split('_')[-1]}"


class _Steward(tune.Callback):
    """Writes each trial's config, stops poor trials, and logs how the trials go.

    Tune pickles it into a sweep's folder, so a new name for this class would keep stored sweeps from resuming.
    """

    def __init__(self, sweep: Sweep, plan: Plan) -> None:
        self._sweep, self._plan = sweep, plan
        early = sweep.settings.early_stopping
        self._halving = SuccessiveHalving(early) if early else None

    def get_state(self) -> dict[str, Any]:
        return {"halving": self._halving}

    def set_state(self, state: dict[str, Any]) -> None:
        self._halving = state["halving"]

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        drawn = _drawn(trial.config)
        write_atomically(self._plan.folder / f"{_name(trial)}.yaml", self._sweep.trial_text(drawn))
        log.info("%s starts: %s", _name(trial), json.dumps(self._sweep.shown(drawn), default=str))

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: dict, **info: Any) -> None:
        sweep, drawn = self._sweep, _drawn(trial.config)
        conditions = (sweep.environment_id(drawn), *result["lessons"])
        value = sweep.sign * result["value"]
        if self._halving and self._halving.should_stop(sweep.config_id(drawn), conditions, result["step"], value):
            self._plan.stop_file(_name(trial)).touch()

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        name, result = _name(trial), trial.last_result
        if math.isnan(result[SCORE]):
            log.warning("%s ends with no score. See %s.log", name, self._plan.folder / name)
        else:
            log.info("%s ends at step %s with %.4g.", name, result["step"], result[SCORE])

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        log.warning("%s failed, and the sweep goes on. See %s.log", _name(trial), self._plan.folder / _name(trial))


def search(sweep: Sweep, folder: Path, resume: bool, scoring_command: list[str] | None) -> list[Outcome]:
    """Run all trials and return their outcomes. After Ctrl+C, save the sweep and raise KeyboardInterrupt."""
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # Only Tune's older console output can be silenced.
    # Tune's loggers are off because each trial writes its own logs.
    os.environ.update(TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1", TUNE_GLOBAL_CHECKPOINT_S="2")
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    folder, settings = folder.resolve(), sweep.settings
    run = (settings.env, settings.flags or [], sweep.behavior or "", settings.metric)
    plan = Plan(folder, Path.cwd(), *run, scoring_command, sweep.playoffs_compare)
    trainable, space, tune_config = tune.with_parameters(Trial, plan=plan), search_space(sweep), _tune_config(sweep)
    if resume and tune.Tuner.can_restore(folder / TUNE_FOLDER):
        tuner = tune.Tuner.restore(str(folder / TUNE_FOLDER), trainable, param_space=space, resume_errored=False)
    else:
        run_config = tune.RunConfig(
            TUNE_FOLDER,
            str(folder),
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            verbose=0,
            callbacks=[_Steward(sweep, plan)],
        )
        tuner = tune.Tuner(trainable, param_space=space, tune_config=tune_config, run_config=run_config)
    results = list(tuner.fit())
    if sum(bool(each.error or (each.metrics or {}).get("done")) for each in results) < sweep.trial_count:
        log.warning("The sweep was interrupted. The same command with --resume goes on with it.")
        raise KeyboardInterrupt
    return [_outcome(result, plan) for result in results]


def _outcome(result: Any, plan: Plan) -> Outcome:
    name, score = Path(result.path).name, (result.metrics or {}).get(SCORE, math.nan)
    state = "failed" if result.error else "finished" if plan.has_finished(name) else "stopped"
    is_scored = plan.scoring_command is not None and not math.isnan(score)
    drawn = _drawn(result.config or {})  # Tune has no config for a trial whose process never started.
    return Outcome(name, drawn, state, score if is_scored else None, plan.final_metric(name))
