import sys

import pytest

from tests.support.optional import HAS_MLAGENTS, needs_mlagents
from unity_bridge.cli import doctor, doctor_versions
from unity_bridge.cli.main import main
from unity_bridge.common import ml_agents


def test_a_sound_installation_passes_every_check(capsys):
    main(["doctor"])
    lines = capsys.readouterr().out.splitlines()
    names = ("Versions", "Plugin", "Server", "Device", "Export", "Mock run")
    assert [line.split(":")[0] for line in lines] == [f"ok    {name}" for name in names]
    assert "the quick one works" in lines[2]
    assert f"{'mlagents-learn' if HAS_MLAGENTS else 'unity-bridge train'} trained" in lines[-1]


def test_each_failure_comes_with_its_fix_and_the_checks_go_on(capsys, monkeypatch):
    real = doctor_versions.metadata.version
    monkeypatch.setattr(doctor_versions.metadata, "version", lambda name: "9.0" if name == "torch" else real(name))
    monkeypatch.setattr(doctor_versions.metadata, "entry_points", lambda group: [])
    monkeypatch.setattr(ml_agents, "installed_version", lambda: "1.1.0")
    monkeypatch.setattr(doctor, "_CHECKS", doctor._CHECKS[:5])
    with pytest.raises(SystemExit, match="1"):
        main(["doctor", "--torch-device", "cuda:99"])
    output = capsys.readouterr().out
    for text in ("torch is 9.0, and must be", "fresh environment", "no entry point", "device cpu", "ok    Export"):
        assert text in output


def test_ml_agents_may_be_absent_but_not_the_old_one_that_pip_picks_on_a_new_python(monkeypatch):
    monkeypatch.setattr(ml_agents, "installed_version", lambda: None)
    assert "not installed, so train with `unity-bridge train`" in doctor_versions.plugin()
    monkeypatch.setattr(ml_agents, "installed_version", lambda: "0.28.0")
    with pytest.raises(doctor.BridgeError, match=r"mlagents is 0\.28\.0, and must be"):
        doctor_versions.plugin()
    assert ml_agents.training_command()[-1] == "train"


def test_an_ml_agents_that_does_not_load_is_named(monkeypatch):
    monkeypatch.setattr(ml_agents, "installed_version", lambda: "1.2.0.dev0")
    monkeypatch.delattr("unity_bridge.host.patches", raising=False)
    monkeypatch.setitem(sys.modules, "unity_bridge.host.patches", None)
    with pytest.raises(doctor.BridgeError, match=r"mlagents 1\.2\.0\.dev0 does not load on Python 3"):
        doctor_versions.plugin()


@needs_mlagents
def test_a_changed_patch_is_named(monkeypatch):
    assert doctor_versions.plugin() == "mlagents 1.1.0 finds us"
    monkeypatch.delattr("mlagents.trainers.trainer.rl_trainer.RLTrainer")
    assert "its _checkpoint changed" in doctor_versions.plugin()


def test_without_onnxruntime_models_are_still_exported(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "no model can be played here" in doctor._export(None)
