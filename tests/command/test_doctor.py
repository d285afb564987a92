import pytest

from unity_bridge.cli import doctor
from unity_bridge.cli.main import main


def test_a_sound_installation_passes_every_check(capsys):
    main(["doctor"])
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == [
        f"ok    {name}" for name in ("Versions", "Plugin", "Device", "Export", "Mock run")
    ]


def test_each_failure_comes_with_its_fix_and_the_checks_go_on(capsys, monkeypatch):
    real = doctor.metadata.version
    monkeypatch.setattr(doctor.metadata, "version", lambda name: "9.0" if name == "torch" else real(name))
    monkeypatch.setattr(doctor.metadata, "entry_points", lambda group: [])
    monkeypatch.setattr(doctor, "_CHECKS", doctor._CHECKS[:4])
    with pytest.raises(SystemExit, match="1"):
        main(["doctor", "--torch-device", "cuda:99"])
    output = capsys.readouterr().out
    for text in (
        "torch is 9.0, and must be",
        "fresh Python 3.10",
        "no entry point",
        "--torch-device cpu",
        "ok    Export",
    ):
        assert text in output
