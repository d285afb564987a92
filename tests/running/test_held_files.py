"""A file that another program has open. On Windows it really is held; elsewhere the system is made to act so."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

from tests.running.test_learner import SETTINGS, files, trained
from tests.support import reading
from tests.support.experience import irregular_experience, spec_of
from tests.support.running import make_run, started
from unity_bridge.checkpoints.run_folder import Leftovers
from unity_bridge.common import files as file_writing
from unity_bridge.common.errors import BridgeError
from unity_bridge.metrics.event_files import event_files

pytestmark = pytest.mark.windows


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(file_writing, "RETRY_SECONDS", 0)


@contextlib.contextmanager
def holding(*paths):
    def unless_held(function, place):
        def call(*arguments, **keywords):
            if Path(arguments[place]) in paths:
                raise PermissionError(13, "Access is denied")
            return function(*arguments, **keywords)

        return call

    with contextlib.ExitStack() as stack, pytest.MonkeyPatch.context() as patch:
        for path in paths:
            stack.enter_context(path.open("rb"))
        if sys.platform != "win32":
            patch.setattr(os, "replace", unless_held(os.replace, 1))
            patch.setattr(Path, "unlink", unless_held(Path.unlink, 0))
        yield


def go_on(whole, rounds=5):
    for seed in range(rounds):
        whole.learn(irregular_experience(whole.learner.agent, seed=seed))


def test_held_copies_and_old_checkpoints_cost_one_warning_each_and_are_made_up_for(tmp_path, caplog):
    whole = started(spec_of(), make_run(tmp_path, SETTINGS))
    go_on(whole)
    held = [path for path in tmp_path.rglob("*") if path.suffix in (".pt", ".onnx")]
    with holding(*held):
        go_on(whole, 10)
    assert caplog.text.count("It will be tried again") == len(held) == 6
    whole.close()
    left = files(tmp_path)
    assert len(left) == 6
    assert left["Test.onnx"] == left[f"Test-{whole.learner.step}.onnx"]
    assert left["checkpoint.pt"] == left[f"Test-{whole.learner.step}.pt"]
    assert not list(tmp_path.rglob("*.outdated"))


def test_files_held_to_the_end_lose_no_step_and_the_right_model_is_named(tmp_path, caplog):
    trained(tmp_path)
    with holding(tmp_path / "Test.onnx", tmp_path / "Test" / "checkpoint.pt"):
        step = trained(tmp_path, resume=True).step
    assert caplog.messages[-2].endswith(f"Test-{step}.onnx")
    assert trained(tmp_path, rounds=0, settings=SETTINGS | {"max_steps": step}, resume=True).step == step
    assert files(tmp_path)["Test.onnx"] == files(tmp_path)[f"Test-{step}.onnx"]


def test_resuming_a_finished_run_writes_its_missing_model(tmp_path):
    settings = SETTINGS | {"max_steps": 100}
    trained(tmp_path, settings=settings)
    before = files(tmp_path)
    (tmp_path / "Test.onnx").unlink()
    trained(tmp_path, rounds=0, settings=settings, resume=True)
    assert files(tmp_path) == before


def test_force_works_while_tensorboard_holds_the_old_curves(tmp_path):
    trained(tmp_path)._run.metrics.close()
    run, canonical = make_run(tmp_path, SETTINGS), tmp_path / "Test" / "canonical"
    (old,) = event_files(canonical)
    with holding(old):
        Leftovers(tmp_path, keep_checkpoints=False, writes=run.writes).delete()
        assert not files(tmp_path)
        assert not reading.scalars(canonical)
    go_on(started(spec_of(), run))
    assert not old.exists()


def test_an_old_run_that_cannot_be_moved_aside_stays_whole(tmp_path, monkeypatch):
    trained(tmp_path / "run")
    before = files(tmp_path)
    monkeypatch.setattr("shutil.copy2", lambda *_: os.stat(tmp_path / "no room"))
    with pytest.raises(BridgeError, match="cannot be moved"):
        Leftovers(tmp_path / "run", keep_checkpoints=False).move_aside()
    assert files(tmp_path / "run") == before
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
