"""Finding a build's executable, as each system lays it out."""

import os

import pytest

from tests.support.optional import HAS_MLAGENTS, from_mlagents
from unity_bridge.common.errors import PlayerError
from unity_bridge.wire.builds import find_build

CASES = [
    ("linux", ["Game.x86_64", "Game.x86"], ["Game", "Game.x86_64", "Game.exe", "Game.app", " Game ", "G*e"]),
    ("linux", ["Game.x86"], ["Game"]),
    ("linux", ["Game"], ["Game", "Game.x86_64"]),
    ("darwin", ["Game.app/Contents/MacOS/Game", "Game.app/Contents/MacOS/A"], ["Game", "Game.app"]),
    ("darwin", ["Game.app/Contents/MacOS/Product Name"], ["Game", "Game.app"]),
    ("win32", ["Game.exe"], ["Game", "Game.exe", "Game.x86_64"]),
    ("win32", ["Game/Zoo.exe", "Game/UnityCrashHandler64.exe"], ["Game"]),
]


def laid_out(folder, files):
    for path in (folder / name for name in files):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o755)
    return str(folder / files[0])


@pytest.mark.parametrize(("platform", "files", "spellings"), CASES)
def test_every_spelling_finds_the_file_that_ml_agents_finds(tmp_path, monkeypatch, platform, files, spellings):
    monkeypatch.chdir(tmp_path)
    expected = laid_out(tmp_path, files)
    assert {find_build(each, platform) for each in spellings} == {expected}
    if HAS_MLAGENTS:
        host = from_mlagents("mlagents_envs.env_utils")
        monkeypatch.setattr(host, "get_platform", lambda: platform)
        assert {os.path.abspath(host.validate_environment_path(each)) for each in spellings} == {expected}


@pytest.mark.parametrize(("platform", "files", "spellings"), CASES)
def test_a_folders_name_is_only_a_name(tmp_path, platform, files, spellings):
    expected = laid_out(folder := tmp_path / "my.apps [v2]", files)
    assert find_build(str(folder / spellings[0]), platform) == expected
    with pytest.raises(PlayerError, match="There is no Unity build"):
        find_build(str(folder / "Other"), platform)


def test_a_completed_bundles_slash_does_no_harm(tmp_path):
    expected = laid_out(tmp_path, ["Game.app/Contents/MacOS/Game"])
    assert find_build(f"{tmp_path}/Game.app/", "darwin") == expected
