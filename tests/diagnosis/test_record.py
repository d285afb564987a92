"""Files of every format of `diagnosis.json`, written by real runs, open whole."""

import json
from pathlib import Path

import pytest

from unity_bridge.diagnosis.diagnoser import Diagnoser
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.diagnosis.record import FORMAT, read_record, record_path
from unity_bridge.metrics.run_metrics import RunMetrics

FIXTURES = Path(__file__).parents[1] / "fixtures"
LATER_SETUP = {"image_faults": "", "tuning_keys": [], "scene_changed_at": 0, "weighs_risk": False, "has_referee": False}


def stored(number):
    return json.loads((FIXTURES / f"diagnosis_{number}.json").read_bytes())


def opened(folder, values):
    record_path(folder).parent.mkdir()
    record_path(folder).write_text(json.dumps(values), encoding="utf-8")
    return read_record(folder)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_every_format_opens_and_loses_no_value(tmp_path, number):
    values = stored(number)
    assert values["format"] == number
    expected = {"step": None} | values | {"format": FORMAT}
    expected["setup"] = LATER_SETUP | values["setup"]
    expected["baseline"] = values["baseline"] and {"rewards": []} | values["baseline"]
    assert json.loads(opened(tmp_path, values).as_json()) == expected


def test_format_2_keeps_the_verdict_on_uncorrected_images(tmp_path):
    record = opened(tmp_path, stored(2))
    assert (record.verdict.kind, record.verdict.has_learned) == ("wrong images", False)
    assert "'Crowd-OneHot'" in record.setup.image_faults


@pytest.mark.parametrize("name", ["2_self_play", "2_changed"])
def test_format_2_with_its_optional_fields_opens_whole(tmp_path, name):
    values = stored(name)
    assert json.loads(opened(tmp_path, values).as_json()) == values | {"setup": LATER_SETUP | values["setup"]}


def test_a_resumed_run_still_knows_where_its_scene_changed(tmp_path):
    (folder := tmp_path / "Cues").mkdir()
    record = opened(folder, stored("2_changed"))
    diagnoser = Diagnoser("Cues", Setup(10_000), record.step, RunMetrics(tmp_path, "run", resume=True))
    assert (diagnoser.setup.scene_changed_at, diagnoser.setup.is_warm, diagnoser.has_concluded) == (2640, True, True)


def test_a_newer_format_is_not_read(tmp_path, caplog):
    assert opened(tmp_path, stored(FORMAT) | {"format": FORMAT + 1}) is None
    assert "from a newer Unity Bridge" in caplog.text
