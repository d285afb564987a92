"""`translate` and `compare`."""

import json
import math

import numpy as np
import pytest
import yaml
from PIL import Image
from torch.utils.tensorboard import SummaryWriter

from tests.support import reading
from unity_bridge.cli.main import main
from unity_bridge.evaluation.intervals import mean_over_seeds
from unity_bridge.metrics import tags
from unity_bridge.metrics.event_files import encode_row, encode_start
from unity_bridge.metrics.sink import Row
from unity_bridge.metrics.translation import REWARD, Translator
from unity_bridge.report.comparison import Curve, Group
from unity_bridge.report.plot import chart
from unity_bridge.report.seeds import Trial

REAL_RUNS = [
    "3dball_ppo_0.23",
    "asteroids_gail_curiosity_1.1.0",
    "soccer_poca_selfplay_0.30",
    "vehicle_pre1.0_2020-03",
    "walljump_two_behaviours_0.23",
]


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def write_segment(folder, name, begun, rewards):
    """Ten steps take a second."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = [Row(step, begun + 1 + (step - min(rewards)) / 10, {REWARD: value}, {}) for step, value in rewards.items()]
    (folder / f"events.out.tfevents.{name}").write_bytes(encode_start(begun) + b"".join(map(encode_row, rows)))


def compared(capsys, *arguments):
    main(["compare", "--json", *map(str, arguments)])
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", REAL_RUNS)
def test_real_runs_translate_with_no_statistic_dropped(shared, tmp_path, name):
    run = shared / "runs" / name
    main(["translate", str(run), "--out", str(tmp_path)])
    for folder in (child for child in run.iterdir() if child.is_dir()):
        out = tmp_path / folder.name / "canonical"
        before, after = reading.scalars(folder), reading.scalars(out)
        before.pop("Is Training", None)
        length = before.pop("Environment/Episode Length")
        assert reading.values(after.pop("rollout/episode_length")) == pytest.approx([v + 1 for _, v in length])
        assert all(step == value for step, value in after.pop("rollout/total_steps"))
        own, group = dict(before[REWARD]), dict(after.get("rollout/group_reward", []))
        per_step = {step: (own[step] + group.get(step, 0)) / (n + 1) for step, n in length if step in own}
        assert dict(after.pop("rollout/reward_per_step")) == pytest.approx(per_step, rel=1e-5)
        assert sorted(after.values()) == sorted(before.values())
        assert after["rollout/episode_reward"] == before[REWARD]
        assert all(tags.base_tag(tag) and not tag.startswith("diagnostics/env") for tag in after)
        counts = [
            sorted([(step, h.num) for step, h in each] for each in reading.histograms(f).values())
            for f in (folder, out)
        ]
        assert counts[0] == counts[1]


def test_real_runs_are_compared_and_plotted(shared, tmp_path, capsys):
    results = compared(capsys, shared / "runs", "--threshold", 95, "--plot", tmp_path / "curves.png")
    assert len(results) == 6
    (ball,) = (row for row in results if row["behavior"] == "3DBall")
    assert (ball["trainer"], ball["steps_to_threshold"]["value"]) == ("ppo", 132_000)
    assert ball["steps_per_second"]["value"] == pytest.approx(655, rel=0.02)
    assert Image.open(tmp_path / "curves.png").height > 2000


def test_the_old_layout_in_place_twice_changes_nothing(tmp_path):
    folder = tmp_path / "summaries" / "first_Brain"
    with SummaryWriter(str(folder)) as writer:
        writer.add_scalar("Losses/Q1 Loss", 1, 10)
        writer.add_scalar("Losses/Value Loss", 2, 10)
        writer.add_scalar("Policy/Discrete Entropy Coeff", math.nan, 10)
        writer.add_scalar("My Game/Kills", 3, 10, new_style=True)
    originals = contents(tmp_path)
    main(["translate", str(tmp_path / "summaries")])
    once = contents(tmp_path)
    main(["translate", str(folder)])
    assert contents(tmp_path) == once
    assert originals.items() < once.items()
    assert reading.scalars(folder / "canonical") == {
        "loss/q1": [(10, 1)],
        "loss/value": [(10, 2)],
        "diagnostics/env/my_game_kills": [(10, 3)],
        "rollout/total_steps": [(10, 10)],
    }


def test_overlapping_and_cut_off_files_give_one_curve_without_the_pauses(tmp_path, capsys):
    folder = tmp_path / "run" / "B"
    write_segment(folder, "z", 1e9, {10: 1, 20: 1, 30: 1, 40: 1})
    write_segment(folder, "m", 1e9 + 5000, {30: 2, 40: 2, 50: 2})
    write_segment(folder, "a", 1e9 + 9000, {40: 3, 50: 3, 60: 3})
    last = folder / "events.out.tfevents.a"
    last.write_bytes(last.read_bytes()[:-5])
    (folder / "events.out.tfevents.empty").touch()
    main(["translate", str(tmp_path / "run")])
    assert "cut-off" in capsys.readouterr().err
    assert reading.scalars(folder / "canonical")["rollout/episode_reward"] == [
        (10, 1),
        (20, 1),
        (30, 2),
        (40, 3),
        (50, 3),
    ]
    (row,) = compared(capsys, tmp_path / "run", "--threshold", 3)
    assert (row["steps_to_threshold"]["value"], row["seconds_to_threshold"]["value"]) == (40, 4)


def test_seeds_of_one_config_make_one_row(tmp_path, capsys):
    name = "$x^2$ [red] _a"
    for run, rate, final in [("a-1", 1, 10), ("a-2", 1, 20), ("a-3", 1, 30), ("a-4", 1, 1000), ("_b", 2, 5)]:
        write_segment(tmp_path / run / name, "0", 1e9, {10: 0, 100: final})
        config = {"behaviors": {name: {"trainer_type": "ppo", "rate": rate}}, "env_settings": {"seed": final}}
        (tmp_path / run / "configuration.yaml").write_text(yaml.safe_dump(config), encoding="utf-8")
    other, seeds = compared(capsys, tmp_path, "--threshold", 15, "--plot", tmp_path / "curves.svg")
    assert (seeds["name"], seeds["seeds"], seeds["reached"], seeds["final_reward"]["value"]) == ("a-*", 4, 3, 25)
    assert (other["reached"], other["steps_to_threshold"]) == (0, None)
    main(["compare", str(tmp_path)])
    assert name in capsys.readouterr().out


def test_the_legend_covers_no_curve_and_no_two_lines_look_alike():
    steps = np.arange(1.0, 4)
    groups = [
        Group(f"agent {n}", "Ball", 2, [Curve("run", "Ball", Trial(), steps, steps, steps * n, 1)]) for n in range(20)
    ]
    figure = chart(groups)
    figure.draw_without_rendering()
    legend = figure.axes[-1].get_legend()
    assert not any(legend.get_window_extent().overlaps(axes.bbox) for axes in figure.axes)
    assert len({(line.get_color(), line.get_linestyle()) for line in legend.get_lines()}) == 20


@pytest.mark.parametrize("command", ["translate", "compare"])
def test_a_folder_with_no_events_is_a_clear_error(tmp_path, command):
    with pytest.raises(SystemExit, match="no TensorBoard event files"):
        main([command, str(tmp_path)])


def test_the_interval_brackets_the_interquartile_mean():
    value, low, high = mean_over_seeds([1, 2, 3, 4, 5, 6, 7, 800])
    assert low < value == 4.5 < high


@pytest.mark.parametrize(
    ("continuous", "discrete", "expected"),
    [
        (1, math.nan, {"policy/alpha": 1}),
        (math.nan, 2, {"policy/alpha": 2}),
        (1, 2, {"policy/alpha": 1, "policy/alpha_discrete": 2}),
    ],
)
def test_sacs_temperatures(continuous, discrete, expected):
    stats = {"Policy/Continuous Entropy Coeff": continuous, "Policy/Discrete Entropy Coeff": discrete}
    assert Translator(sac=True).scalars(stats, 5) == {**expected, "rollout/total_steps": 5}
