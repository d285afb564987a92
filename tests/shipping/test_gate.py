"""The gate, and the card in a model that it reads."""

import functools
import json
import shutil

import numpy as np
import pytest

import unity_bridge
from tests.command.test_bridge_runs import scripted
from tests.running.test_playoff import UNHURRIED
from tests.shipping.drive import Drive
from tests.support.commands import ROOT
from tests.support.running import api_train
from unity_bridge.cli.main import main
from unity_bridge.evaluation import race
from unity_bridge.evaluation.model_card import ModelCard, SensorCard, read_card, with_card
from unity_bridge.shipping import gating

FORMAT_1 = (ROOT / "tests" / "fixtures" / "card_1.json").read_text("utf-8")


def gate(run, **changes):
    return unity_bridge.gate(run, functools.partial(Drive, **changes), 24, as_trained=True, num_envs=8, seed=5)


def test_an_unchanged_build_passes_and_a_flipped_one_fails(trained):
    same, flipped = gate(trained(True)), gate(trained(True), flip=True)
    assert (same.passed, same.problems, same.notes) == (True, [], [])
    assert same.bar < same.trained_score == pytest.approx(2, abs=0.15)
    assert not flipped.passed and "is below the bar" in flipped.problems[0]


@pytest.mark.parametrize(("units", "words"), [(2.237, "have left their trained range"), (0.447, "much smaller")])
def test_a_speed_in_other_units_is_named_although_the_score_holds(trained, units, words):
    result = gate(trained(True), units=units)
    assert result.score > result.bar and not result.passed
    (problem,) = result.problems
    assert "the values at 1 " in problem and words in problem


@pytest.mark.parametrize(("stored", "played"), [(12, 100), (100, 20)])
def test_rare_disasters_raise_no_false_alarm_but_frequent_ones_do(monkeypatch, stored, played):
    monkeypatch.setattr(gating, "SHUFFLES", 1000)
    random = np.random.default_rng(0)

    def fails(chance):
        old, new = (np.where(random.random(n) < p, -1, 5).tolist() for n, p in ((stored, 0.05), (played, chance)))
        return np.mean(new) < gating.bar_for(ModelCard("run", "Push", []).with_scores(old), new)

    assert sum(fails(0.05) for _ in range(100)) <= 1
    assert all(fails(0.8) for _ in range(5))


def test_the_command_plays_a_copied_model_under_its_own_parameters(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(race, "MOST_EPISODES", 8)
    config = scripted(max_steps=600) | {"environment_parameters": {"pay": 3}, "bridge": UNHURRIED}
    model = shutil.copy(api_train(tmp_path, config, seed=0).models["Scripted"], tmp_path / "Shipped.onnx")
    card = read_card(model, model.read_bytes())
    assert (card.run, card.parameters["pay"]["sampler_parameters"]["value"]) == ("run", 3)
    command = ["eval", str(model), "--env", "mock:Scripted", "--episodes", "12", "--as-trained"]
    capsys.readouterr()
    main([*command, "--json"])
    assert json.loads(capsys.readouterr().out)["gate"]["score"] == pytest.approx(card.score, rel=0.1)
    with pytest.raises(SystemExit) as failure:
        main([*command, "--at-least", "1000"])
    assert failure.value.code == 1 and "below the bar of 1000" in capsys.readouterr().out


def test_a_model_without_a_score_needs_a_bar(trained):
    last = trained(True) / "Drive.onnx"
    with pytest.raises(unity_bridge.BridgeError, match="use --at-least"):
        unity_bridge.gate(last, Drive, as_trained=True)
    assert [unity_bridge.gate(last, Drive, 4, at_least=bar).passed for bar in (1, 3)] == [True, False]


def test_a_card_of_format_1_opens(tmp_path):
    card = read_card(tmp_path, with_card(b"", FORMAT_1))
    assert (card.run, card.score, card.scores, card.max_length) == ("kart é", 4.5, [4, 5], 2000)
    assert card.sensors == [SensorCard("VectorSensor_size2", [-1, 0], [1, 0.5], [1, 0.25]), SensorCard("Camera")]
    assert read_card(tmp_path, with_card(b"", card.as_text())) == card


@pytest.mark.parametrize(
    "change",
    [
        {"format": "1"},
        {"format": 2},
        {"score": float("nan")},
        {"scores": []},
        {"scores": [[1]]},
        {"max_length": 0},
        {"sensors": [{"name": "a", "low": [0], "high": []}]},
        {"sensors": [{"name": "a", "low": [1], "high": [0]}]},
        {"parameters": {"gravity": {"sampler_type": "other"}}},
        {"parameters": [1]},
        "[" * 100_000,
        " " * 2**20,
    ],
    ids=lambda change: str(change)[:40],
)
def test_a_damaged_card_is_an_error_that_says_so(tmp_path, change):
    text = change if isinstance(change, str) else json.dumps(json.loads(FORMAT_1) | change)
    with pytest.raises(unity_bridge.BridgeError, match=r"is damaged|from a newer"):
        read_card(tmp_path, with_card(b"", text))
