"""Each of a newcomer's mistakes, made by the mock player, and what a run says of it."""

import logging
import re

import pytest

from tests.support.running import api_train
from unity_bridge.common.errors import ConfigError
from unity_bridge.diagnosis.record import read_record
from unity_bridge.report.review import review_runs
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.callbacks.model_choice import ModelChoice


def forager(max_steps=7000, **changes):
    return {
        "trainer_type": "bridge_ppo",
        "hyperparameters": {"batch_size": 512, "buffer_size": 2048, "num_epoch": 2, "learning_rate": 1e-5},
        "network_settings": {"hidden_units": 16, "num_layers": 1},
        "max_steps": max_steps,
        "summary_freq": 1000,
        **changes,
    }


def diagnosed(folder, *mistakes, settings=None, bridge=None, flags=(), **keywords):
    config = {"behaviors": {"Forage": settings or forager()}, "bridge": bridge}
    arguments = [*flags, *(word for mistake in mistakes for word in ("--mistake", mistake))]
    result = api_train(folder, config, "mock:Forage", env_args=arguments, seed=1, **keywords)
    return read_record(result.folder / "Forage")


def warnings_of(record):
    return {each.code: each.message for each in record.findings if each.level == "warning"}


@pytest.mark.parametrize(
    ("mistake", "steps", "code", "words"),
    [
        (
            "far-away",
            7000,
            "large-observations",
            r"index [01] of sensor 'VectorSensor_size5' \[5\] reaches 85\d.*normalize",
        ),
        ("no-reward", 7000, "no-reward", r"every reward has been 0 for [56],\d\d\d decisions.*AddReward"),
        ("no-collider", 14_000, "same-reward", r"lasted 100 and earned -0.2,"),
        ("frozen-rays", 7000, "frozen-sensor", r"'RayPerceptionSensor' \[36\] has not changed.*Ray Layer Mask"),
        ("ignored-actions", 7000, "ignored-actions", r"no action \(2 continuous and discrete.*OnActionReceived"),
        ("endless", 22_000, "endless-episodes", r"no episode has ended.*Max Step"),
        ("bad-spawn", 7000, "instant-endings", r"[456]\d% of episodes end at their first decision"),
    ],
)
def test_a_mistake_gets_its_warning_once_and_before_the_end(tmp_path, caplog, mistake, steps, code, words):
    caplog.set_level(logging.INFO)
    record = diagnosed(tmp_path, mistake, settings=forager(steps))
    assert list(warnings_of(record)) == [code]
    assert re.search(words, message := warnings_of(record)[code])
    assert [each.levelname for each in caplog.records if each.getMessage() == message] == ["WARNING"]
    assert caplog.text.index(message) < caplog.text.index(f"Step: {steps}.")
    assert record.verdict.kind == "never learned"
    assert code in record.verdict.reason
    assert "bottleneck" not in caplog.text


def test_hints_are_notes(tmp_path):
    record = diagnosed(tmp_path, "ignored-turn", "time-limit", "padded")
    notes = {each.code: each.message for each in record.findings if each.level == "note"}
    assert not warnings_of(record)
    assert "for index 1 of ContinuousActions, though" in notes["ignored-actions"]
    assert "always 0 from index 5 on" in notes["padded-observations"]
    assert "at exactly 100 decisions" in notes["time-limit"]
    assert "only 3 updates" in notes["few-updates"]


def test_a_run_that_learns_has_no_finding_and_closes_with_its_verdict(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    settings = forager(24_000, network_settings={"normalize": True, "hidden_units": 32}, summary_freq=3000)
    settings["hyperparameters"] = {"batch_size": 256, "buffer_size": 1024, "num_epoch": 5, "learning_rate": 3e-3}
    record = diagnosed(tmp_path, "far-away", "padded", settings=settings)
    assert record.findings == []
    assert record.verdict.has_learned
    assert "sensors: vector 'RayPerceptionSensor' [36], vector 'VectorSensor_size8' [8]" in caplog.text
    verdict, model, speed = caplog.messages[-5:-2]
    assert verdict == f"Forage: {record.verdict}"
    assert "the model for Unity" in model
    assert "of the time waiting for Unity" in speed
    assert [each["constant_values"] for each in record.sensors] == [0, 3]
    assert record.sensors[1]["high"] == pytest.approx(856, abs=0.5)


def test_a_blank_camera(tmp_path):
    config = {"behaviors": {"GridWorld": forager(1500, hyperparameters={"buffer_size": 5000})}}
    config["behaviors"]["GridWorld"]["network_settings"]["vis_encode_type"] = "fully_connected"
    result = api_train(tmp_path, config, "mock:GridWorld", env_args=["-nographics"])
    assert "one flat colour" in warnings_of(read_record(result.folder / "GridWorld"))["blank-camera"]


def test_findings_are_silenced_by_their_code(tmp_path, caplog):
    record = diagnosed(tmp_path, "far-away", "no-reward", bridge={"silence": ["no-reward"]})
    assert list(warnings_of(record)) == ["large-observations"]
    assert "no-reward" not in caplog.text
    with pytest.raises(ConfigError, match=r"no finding has the code 'no_reward'\. Did you mean 'no-reward'"):
        diagnosed(tmp_path, bridge={"silence": ["no_reward"]})


def test_a_resumed_run_keeps_its_findings_until_it_has_seen_the_mended_scene(tmp_path):
    first = diagnosed(tmp_path, "far-away")
    assert diagnosed(tmp_path, resume=True) == first
    unseen = diagnosed(tmp_path, settings=forager(7500), resume=True)
    assert (warnings_of(unseen), unseen.baseline) == (warnings_of(first), first.baseline)
    mended = diagnosed(tmp_path, settings=forager(14_000), resume=True)
    assert list(warnings_of(mended)) == ["scene-changed"]  # Mending it has moved its observations.
    assert mended.baseline is None  # The untrained reward was that of another scene.
    assert diagnosed(tmp_path, settings=forager(500), force=True).findings == []


def test_a_run_that_was_killed_in_its_play_off_gets_its_verdict_when_resumed(tmp_path, monkeypatch):
    def run(**keywords):
        return diagnosed(tmp_path, settings=forager(2500), bridge={"playoff": False}, **keywords)

    with monkeypatch.context() as killed:
        killed.setattr(Diagnosis, "conclude", lambda *_: None)
        assert run().verdict is None
    # Its model plays far better than the exploring policy did.
    choice = ModelChoice._choice
    monkeypatch.setattr(ModelChoice, "_choice", lambda *x: choice(*x)._replace(scores=[9.0, 8.0] * 10))
    record = run(resume=True)
    assert (record.verdict.kind, record.model["score"], record.step) == ("learned", 8.5, 2500)


def test_a_fault_in_a_check_does_not_end_the_run(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("unity_bridge.diagnosis.diagnoser.check_sensors", lambda *_: 1 / 0)
    assert diagnosed(tmp_path).verdict.kind == "never learned"
    assert caplog.text.count("training goes on without it") == 1
    caplog.clear()


def test_a_run_records_how_its_episodes_end(tmp_path):
    folder = api_train(tmp_path, {"behaviors": {"3DBall": forager(1000)}}, "mock:3DBall", seed=1).folder
    assert review_runs([folder])[0].endings == {"max_step": 0, "gain": 0, "loss": 1, "other": 0}
