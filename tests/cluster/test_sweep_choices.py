"""Which trials a sweep draws, which it stops, and which it calls the best. No Ray is started."""

import shutil
import statistics
from collections import defaultdict

import pytest
from ray.tune.search.variant_generator import generate_variants

import unity_bridge
from tests.cluster.test_sweep import written
from tests.command.test_bridge_runs import scripted
from tests.support.commands import behavior, free_ports, without_playoff
from unity_bridge.cli.sweep_scoring import OPPONENT_FILE, play_trial
from unity_bridge.cluster import search
from unity_bridge.cluster.early_stopping import SuccessiveHalving
from unity_bridge.cluster.outcomes import Outcome, best_of
from unity_bridge.cluster.trial import SCORE, Plan, Point
from unity_bridge.config.sweep import EarlyStopping, read_sweep
from unity_bridge.metrics import schema

BETA = "hyperparameters.beta"
RANGE = {BETA: {"uniform": [0, 1]}}


def lessons(first, last):
    never = {"measure": "reward", "behavior": "Scripted", "threshold": 1000}
    return {"curriculum": [{"name": "a", "value": first, "completion_criteria": never}, {"name": "b", "value": last}]}


def optuna_draws(sweep, score_of, seed):
    """Keeps as many trials going as the searcher allows, as Tune does."""
    searcher, running, draws = search.optuna_searcher(sweep, seed), [], []
    searcher.set_search_properties(SCORE, "max", search.search_space(sweep))
    while len(draws) < sweep.trial_count:
        if (config := searcher.suggest(str(len(draws)))) is None:
            number = running.pop(0)
            searcher.on_trial_complete(str(number), {SCORE: score_of(draws[number])})
        else:
            running.append(len(draws))
            draws.append(search._drawn(config))
    return draws


@pytest.mark.parametrize("at_once", [2, 10])
def test_optunas_last_trials_of_the_default_ten_follow_the_scores(tmp_path, at_once):
    sweep = read_sweep(written(tmp_path, RANGE, search="optuna", at_once=at_once))

    def late_draws(sign):
        runs = [optuna_draws(sweep, lambda drawn: sign * drawn[BETA], seed) for seed in range(10)]
        return statistics.fmean(drawn[BETA] for run in runs for drawn in run[6:])

    assert late_draws(1) > late_draws(-1) + 0.1  # drawn at random, the two would be equal


def test_optuna_runs_each_config_with_every_seed_and_learns_their_mean(tmp_path):
    sweep = read_sweep(written(tmp_path, RANGE | {"seed": [7, 8, 9]}, search="optuna"))
    plain = optuna_draws(sweep, lambda drawn: drawn[BETA], 0)
    # Each seed alone prefers another beta, but the mean is as before.
    noisy = optuna_draws(sweep, lambda drawn: drawn[BETA] * (-2, 7, -2)[drawn["seed"]], 0)
    assert noisy == plain
    assert [sweep.shown(drawn)["seed"] for drawn in plain] == [7, 8, 9] * 10
    assert all(len({drawn[BETA] for drawn in plain[start : start + 3]}) == 1 for start in range(0, 30, 3))


@pytest.mark.parametrize("key", ["seed", "env_settings.seed"])
def test_a_random_search_runs_each_config_with_every_seed(tmp_path, key):
    sweep = read_sweep(written(tmp_path, RANGE | {key: [7, 8, 9]}, search="random", trials=4))
    config, seeds = search._tune_config(sweep), defaultdict(list)
    for _ in range(config.num_samples):
        for _, drawn in generate_variants(search.search_space(sweep), config.search_alg._constant_grid_search):
            seeds[drawn[BETA]].append(sweep.shown(drawn)["seed"])
    assert (list(seeds.values()), sweep.trial_count) == ([[7, 8, 9]] * 4, 12)


def test_seeds_alone_run_once_each(tmp_path):
    assert read_sweep(written(tmp_path, {"seed": [1, 2]}, search="optuna")).trial_count == 2


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        pytest.param([("finished", 20, 99)], [("finished", 100, 60)], id="by score, not training reward"),
        pytest.param([("finished", 90, 0), ("finished", 0, 0)], [("finished", 50, 0)] * 2, id="by the mean"),
        pytest.param([("finished", None, 99)], [("finished", -5, -9)], id="a curve is no score"),
        pytest.param([("finished", 20, 99)], [("stopped", 100, 9)], id="stopped, and better"),
        pytest.param([("stopped", 100, 99)], [("finished", 100, 9)], id="stopped, and equal"),
        pytest.param([("finished", 90, 0), ("failed", None, 0)], [("finished", 50, 0)] * 2, id="a seed is missing"),
        pytest.param([("stopped", None, 99)], [("finished", None, 9)], id="curves of unequal length"),
        pytest.param([("finished", None, 1)], [("finished", None, 2)], id="curves alone"),
    ],
)
def test_the_best_config(tmp_path, loser, winner):
    sweep = read_sweep(written(tmp_path, {BETA: [0.1, 0.2], "seed": [1, 2]}))
    outcomes = [
        Outcome("trial", {BETA: choice, "seed": seed}, *result)
        for choice, results in enumerate((loser, winner))
        for seed, result in enumerate(results)
    ]
    assert {best_of(order, sweep).trials[0].drawn[BETA] for order in (outcomes, outcomes[::-1])} == {1}


def test_a_trial_is_stopped_only_by_better_ones_in_its_conditions_and_with_all_its_seeds():
    should_stop = SuccessiveHalving(EarlyStopping(after_steps=100)).should_stop
    assert not should_stop("a", "easy", 100, 10)
    assert not should_stop("b", "easy", 99, 1)
    assert should_stop("b", "easy", 100, 1)
    assert not should_stop("c", "hard", 100, 1)
    assert not should_stop("a", "easy", 100, -50)  # a second seed
    assert should_stop("b", "easy", 100, 50)
    assert not should_stop("d", "easy", 150, 20)
    assert not should_stop("d", "easy", 200, 20)
    assert should_stop("a", "easy", 250, 15)


@pytest.mark.parametrize(
    ("parameters", "environment", "keys", "expected"),
    [
        ({BETA: [0.1]}, {"pay": 1}, {}, True),
        ({BETA: [0.1]}, {"pay": lessons(1, 2)}, {}, False),
        ({"environment_parameters.pay": [1, 2]}, {}, {}, False),
        ({"environment_parameters": [{"pay": 1}]}, {}, {}, False),
        ({"env_settings.env_args": [["--agents", 2]]}, {}, {}, False),
        ({BETA: [0.1]}, {}, {"metric": schema.ROLLOUT_GROUP_REWARD}, False),
    ],
)
def test_playoffs_compare_only_in_one_scene_and_lesson(tmp_path, parameters, environment, keys, expected):
    config = scripted() | {"environment_parameters": environment}
    assert read_sweep(written(tmp_path, parameters, config, **keys)).playoffs_compare is expected


def trained(folder, name, config, scene):
    keywords = {"results_dir": str(folder), "run_id": name, "seed": 1, "base_port": free_ports()}
    unity_bridge.train(without_playoff(config), f"mock:{scene}", **keywords)
    return folder / name


def test_a_model_is_played_in_the_unchanged_configs_last_lesson(tmp_path, monkeypatch):
    """With two agents, each of Scripted's episodes pays `pay` four times, and its group 2."""
    config = scripted(max_steps=200, summary_freq=100) | {"env_settings": {"env_args": ["--agents", "2"]}}
    run = trained(tmp_path, "trial", config | {"environment_parameters": {"pay": lessons(100, 200)}}, "Scripted")
    plan = Plan(tmp_path, tmp_path, "", [], "Scripted", schema.ROLLOUT_EPISODE_REWARD, None, False)
    assert plan.curve("trial")[-1] == Point(200, 400, (0,))

    def score(environment, metric=schema.ROLLOUT_EPISODE_REWARD):
        base = config | {"environment_parameters": environment}
        scene = read_sweep(written(tmp_path, {"environment_parameters.pay": [100]}, base)).shared_scene()
        return play_trial(run, metric, "Scripted", env="mock:Scripted", episodes=4, **scene)

    assert score({"pay": lessons(9, 3)}) == 4 * 3 + 2
    assert score({}) == 4 * 0.25 + 2  # the scene's own value
    assert score({}, schema.ROLLOUT_GROUP_REWARD) == 2
    monkeypatch.setattr("unity_bridge.cli.sweep_scoring.CUT_OFF", 3)
    assert score({}) == 3 * 0.25  # no episode ends by then


def test_under_self_play_a_model_meets_the_first_trials(tmp_path):
    name = "RockPaperScissors"
    config = {"behaviors": {name: behavior(max_steps=200, self_play={})}}
    first = trained(tmp_path, "first", config, name)
    second = shutil.copytree(first, tmp_path / "second")
    for run in (first, second):
        score = play_trial(run, schema.ROLLOUT_EPISODE_REWARD, name, env=f"mock:{name}", episodes=40)
        assert score == pytest.approx(0.5, abs=0.25)  # a share of games; the mean reward is near 0
    assert (tmp_path / OPPONENT_FILE).read_text("utf-8") == "first"
