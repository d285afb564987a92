"""`report` and `compare` on results folders as people have them: stock runs, aborted tries and changed scenes."""

import html
import json

import numpy as np
import pytest
import yaml

from unity_bridge.cli.main import main
from unity_bridge.common.files import safe_name
from unity_bridge.diagnosis.findings import Setup, Verdict
from unity_bridge.diagnosis.record import Record, record_path
from unity_bridge.metrics import schema, translation
from unity_bridge.metrics.event_files import encode_row, encode_start
from unity_bridge.metrics.sink import Histogram, Row

NAME = "Kart: 50%?"


def write_run(folder, means, length=100, more=lambda number: {}, config=None, begun=0, first=0):
    """Write a stock run of up to 20 summaries, each of 100 episodes."""
    rows = []
    for number, mean in enumerate(means, first):
        scalars = {translation.REWARD: mean, translation.LENGTH: length - 1} | more(number)
        histograms = {f"{translation.REWARD}_hist": Histogram.of(mean + np.linspace(-1, 1, 100))}
        rows.append(Row(10_000 * (number + 1), begun + number + 1, scalars, histograms))
    (own := folder / safe_name(NAME)).mkdir(parents=True, exist_ok=True)
    (own / f"events.out.tfevents.{begun}").write_bytes(encode_start(begun) + b"".join(map(encode_row, rows)))
    settings = {"behaviors": {NAME: {"trainer_type": "ppo", "max_steps": 200_000}}} | (config or {})
    (folder / "configuration.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    return own


def printed(capsys, command, folder):
    main([command, str(folder), "--json"])
    return json.loads(capsys.readouterr().out)


RISE = np.minimum(np.arange(20.0), 10)


def test_compare_takes_only_finished_runs_of_one_scene_for_seeds(tmp_path, capsys):
    for run, means in {"a-1": RISE, "a-2": 0.9 * RISE, "a-3": RISE[:2], "a-4": RISE[:5], "b": RISE - 50}.items():
        write_run(tmp_path / run, means)
    write_run(tmp_path / "c", RISE, length=500)
    write_run(tmp_path / "d", RISE, config={"checkpoint_settings": {"initialize_from": "a-1"}})
    rows = printed(capsys, "compare", tmp_path)
    assert {row["behavior"] for row in rows} == {NAME}
    assert [(row["name"], row["seeds"], row["note"]) for row in rows] == [
        ("a-*", 2, None),
        ("b", 1, "another scene: another reward at the start"),
        ("c", 1, "another scene: another length of episodes at the start"),
        ("d", 1, None),
        ("a-4", 1, "stopped at step 50,000"),
        ("a-3", 1, "stopped at step 20,000"),
    ]
    assert rows[0]["final_reward"]["value"] == pytest.approx(9.5)


def test_compare_goes_by_the_rating_under_self_play(tmp_path, capsys):
    for run, gain in (("strong", 50), ("weak", 10)):
        own = tmp_path / run / "Duel" / "canonical"
        own.mkdir(parents=True)
        scalars = [
            {schema.ROLLOUT_EPISODE_REWARD: 0.1, schema.DIAG_ELO: 2000, schema.DIAG_RATING: gain * x} for x in RISE
        ]
        rows = [encode_row(Row(1000 * n, n, each, {})) for n, each in enumerate(scalars, 1)]
        (own / "events.out.tfevents.0").write_bytes(encode_start(0) + b"".join(rows))
    rows = printed(capsys, "compare", tmp_path)
    assert [(row["final_rating"]["value"], row["reached"]) for row in rows] == [(500, 1), (100, 0)]
    main(["compare", str(tmp_path)])
    assert "final rating" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("steps", "inference", "kind"), [(20, False, "collapsed"), (10, False, "learned"), (20, True, "unclear")]
)
def test_a_stored_verdict_stands_only_for_its_own_curves(tmp_path, capsys, steps, inference, kind):
    own = write_run(tmp_path, RISE, config={"checkpoint_settings": {"inference": inference}})
    record_path(own).parent.mkdir()
    record = Record(NAME, Setup(200_000), verdict=Verdict("collapsed", ""), step=10_000 * steps)
    record_path(own).write_text(record.as_json(), encoding="utf-8")
    (run,) = printed(capsys, "report", tmp_path)["runs"]
    assert (run["behavior"], run["verdict"]) == (NAME, kind)


def test_a_fall_at_a_resume_is_no_collapse(tmp_path, capsys):
    write_run(tmp_path / "falls", [*RISE[:15], *[0] * 5])
    write_run(tmp_path / "resumed", RISE[:15])
    write_run(tmp_path / "resumed", [0] * 5, begun=1000, first=15)
    assert [run["verdict"] for run in printed(capsys, "report", tmp_path)["runs"]] == ["collapsed", "unclear"]


def test_the_page_shows_what_the_agent_is_paid_for(tmp_path, capsys):
    def statistics(number):
        return {"Reward/<b>Gate": RISE[number], "Reward/Goal": 1 - RISE[number] / 10, "Laps <i>": 3}

    own = write_run(tmp_path, RISE + 1, more=statistics)
    (own / "canonical").mkdir()
    (own / "canonical" / "names.json").write_text("[1]", encoding="utf-8")
    main(["report", str(tmp_path), "--out", str(tmp_path / "page.html")])
    page = (tmp_path / "page.html").read_text("utf-8")
    for words in ("Misses the goal", "Parts of the reward", "Episodes by their reward", "Reward/<b>Gate", "Laps <i>"):
        assert html.escape(words) in page
    assert "<b>Gate" not in page and "Laps <i>" not in page
    assert (own / "canonical" / "names.json").read_text("utf-8") == "[1]"
    capsys.readouterr()
    assert printed(capsys, "report", tmp_path)["runs"][0]["statistics"] == statistics(19)
