"""Train with many different settings, and find the best config. This needs the cluster extra."""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING

from unity_bridge.cli import compare
from unity_bridge.cli.check import resolved_settings
from unity_bridge.common.errors import BridgeError, ConfigError, did_you_mean
from unity_bridge.common.files import safe_name, write_atomically

if TYPE_CHECKING:
    from unity_bridge.cluster.outcomes import Outcome
    from unity_bridge.config.sweep import Sweep

JOIN_SECONDS = 60


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the sweep file, its results folder, and --resume."""
    parser.add_argument("sweep", type=Path, metavar="SWEEP.yaml", help="the config, and the settings to try")
    parser.add_argument("--run-id", help="the sweep's name and folder (default: the file's name)")
    parser.add_argument(
        "--results-dir", type=Path, default=Path("results"), help="the folder that holds all runs (default: results)"
    )
    parser.add_argument("--resume", action="store_true", help="continue an interrupted sweep")


def _checked(path: Path) -> "Sweep":
    """Read the sweep and check a config with each of its choices, so that mistakes show before any trial starts."""
    from unity_bridge.config.behavior import with_demos_found
    from unity_bridge.config.sweep import read_sweep

    sweep = read_sweep(path)
    sweep = dataclasses.replace(sweep, base=with_demos_found(sweep.base, sweep.config_path))
    names = resolved_settings(sweep.config_path)["behaviors"]
    if sweep.behavior is None or (names and sweep.behavior not in names):
        raise ConfigError(
            f"{path}: set behavior to the one whose metric counts: {', '.join(names) or 'its name in Unity'}."
            f"{did_you_mean(sweep.behavior or '', names)}"
        )

    def errors_in(drawn: dict[str, float]) -> str:
        try:
            resolved_settings(sweep.config_path, sweep.trial_config(drawn).without_lines())
        except ConfigError as error:
            return f"{path}: the trial {sweep.shown(drawn)} could not run.\n{error}"
        return ""

    for first, second in sweep.corner_cases():
        if (errors := errors_in(first)) and errors_in(second):
            raise ConfigError(errors)
    return sweep


def run(arguments: argparse.Namespace) -> None:
    """Check the sweep, run its trials on Ray, and report the best config."""
    from unity_bridge.checkpoints.run_folder import claim
    from unity_bridge.cluster.ray_session import prepare_ray, ray_running
    from unity_bridge.mock.catalog import find_scene
    from unity_bridge.mock.launcher import SCHEME, is_mock
    from unity_bridge.wire.builds import find_build

    sweep = _checked(arguments.sweep)
    settings, folder = sweep.settings, arguments.results_dir / safe_name(arguments.run_id or arguments.sweep.stem)
    prepare_ray(settings.address, "pandas", *["optuna"] * (settings.search == "optuna"))
    find_scene(settings.env.removeprefix(SCHEME)) if is_mock(settings.env) else find_build(settings.env)
    is_used = any(folder.glob("trial-*"))
    if is_used and not arguments.resume:
        raise BridgeError(f"{folder} holds a sweep. Add --resume to go on with it, or choose another --run-id.")

    from unity_bridge.cli.sweep_scoring import scoring_command
    from unity_bridge.cluster.search import search

    with claim(folder), ray_running(settings.address, JOIN_SECONDS, settings.at_once):
        outcomes = search(sweep, folder, arguments.resume, scoring_command(sweep) if sweep.ranks_models else None)
    _conclude(sweep, folder, outcomes)


def _conclude(sweep: "Sweep", folder: Path, outcomes: "list[Outcome]") -> None:
    """Write best.yaml, and print every trial's result, the comparison of their curves, and the winner."""
    from unity_bridge.cli.sweep_scoring import model_of
    from unity_bridge.cluster.outcomes import best_of

    metric = sweep.settings.metric
    for each in outcomes:
        values = {"model's score": each.score, metric: each.metric}
        results = [f"{name} {value:.4g}" for name, value in values.items() if value is not None]
        print(f"{each.name}: {', '.join([each.state, *results])}; {each.drawn and sweep.shown(each.drawn)}")
    if (best := best_of(outcomes, sweep)) is None:
        raise BridgeError(f"No trial wrote {metric}. Their logs are in {folder}.")
    trial = max(best.trials, key=lambda each: (each.score is not None, sweep.sign * (each.score or 0)))
    write_atomically(folder / "best.yaml", sweep.trial_text(trial.drawn))
    runs = [folder / each.name for each in outcomes if each.metric is not None]
    by_group = "group_reward" in metric
    compare.run(
        argparse.Namespace(runs=runs, threshold=None, group_reward=by_group, json=False, plot=folder / "curves.png")
    )
    result = f"{metric} {best.metric:.4g}" if best.score is None else f"a model's score of {best.score:.4g}"
    mean = f" as the mean of {len(best.trials)} trials" if len(best.trials) > 1 else ""
    print(f"The best config, with {result}{mean}, is {folder / 'best.yaml'}")
    if best.score is not None:
        print(f"Its best model is {model_of(folder / trial.name, sweep.behavior or '')}")
    elif sweep.ranks_models:
        print("No model could be played, so training reward chose it. The trials' logs say why.")
