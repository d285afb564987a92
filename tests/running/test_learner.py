"""Checkpoints, resuming and summaries, on made-up experience."""

import contextlib
import errno
import math
import os

import pytest
import torch

from tests.support import reading
from tests.support.commands import behavior
from tests.support.experience import GOAL, VECTOR, irregular_experience, spec_of
from tests.support.running import make_run, started
from unity_bridge.checkpoints import run_folder
from unity_bridge.checkpoints.files import FORMAT
from unity_bridge.common.errors import BridgeError
from unity_bridge.running.callbacks.diagnosis import Diagnosis
from unity_bridge.running.callbacks.model_choice import ModelChoice

SETTINGS = behavior(
    hyperparameters={"batch_size": 20, "buffer_size": 50},
    network_settings={"hidden_units": 8, "normalize": True},
    max_steps=10_000,
    summary_freq=100,
    checkpoint_interval=100,
    keep_checkpoints=2,
)


def trained(folder, rounds=5, spec=None, settings=SETTINGS, **run):
    run = make_run(folder, settings, **run)
    with contextlib.closing(run.metrics):  # Windows does not replace or delete an open file
        learner = (whole := started(spec or spec_of(), run, [choice := ModelChoice(run)])).learner
        for seed in range(rounds):
            whole.learn(irregular_experience(learner.agent, seed=seed))
        whole.close()
        Diagnosis(run).conclude(choice.choose("there is no scene"))
    return learner


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.suffix in (".pt", ".onnx")}


def test_files_land_where_the_host_puts_them(tmp_path):
    learner = trained(tmp_path)
    names = set(files(tmp_path))
    assert len(names) == 6
    assert {"Test.onnx", "checkpoint.pt", f"Test-{learner.step}.pt", f"Test-{learner.step}.onnx"} < names
    assert torch.load(tmp_path / "Test" / "checkpoint.pt", weights_only=True)["format"] == FORMAT


def test_a_behaviours_name_stays_inside_the_run(tmp_path):
    trained(tmp_path / "a" / "run", rounds=1, spec=spec_of(name="../../x"))
    assert all((tmp_path / "a" / "run") in path.parents for path in tmp_path.rglob("*") if path.is_file())
    assert (tmp_path / "a" / "run" / "..%2F..%2Fx.onnx").is_file()


def test_summaries_fall_on_round_steps_and_the_last_window_is_kept(tmp_path):
    learner = trained(tmp_path, bridge={"histograms": True})
    folder = tmp_path / "Test" / "canonical"
    curve = reading.scalars(folder)["train/updates"]
    assert reading.steps(curve) == [*range(100, learner.step, 100), learner.step]
    assert curve[-1][1] == learner.updates == int(learner.agent.optimizer.steps)
    assert {"weights/actor/head.log_std", "grads/critic/head.weight"} < set(reading.histograms(folder))


def test_a_damaged_checkpoint_falls_back_and_no_curve_doubles_back(tmp_path, caplog):
    first = trained(tmp_path)
    latest, numbered = tmp_path / "Test" / "checkpoint.pt", tmp_path / "Test" / f"Test-{first.step}.pt"
    latest.write_bytes(latest.read_bytes()[:500])
    flipped = bytearray(numbered.read_bytes())
    flipped[flipped.index(first.agent.optimizer.first_moment.numpy().tobytes())] ^= 1
    numbered.write_bytes(flipped)
    assert 0 < trained(tmp_path, rounds=0, resume=True).step < first.step
    assert "Going back to" in caplog.text
    trained(tmp_path, resume=True)
    steps = reading.steps(reading.scalars(tmp_path / "Test" / "canonical")["train/updates"])
    assert steps == sorted(set(steps))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"settings": {**SETTINGS, "network_settings": {"hidden_units": 9, "normalize": True}}},
            "hidden_units was 8 and is now 9",
        ),
        ({"spec": spec_of(VECTOR, GOAL)}, r"the scene was sensors: vector \[3\];.* goal vector \[2\]"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_named_and_left_alone(tmp_path, change, expected):
    trained(tmp_path)
    before = files(tmp_path)
    with pytest.raises(BridgeError, match=expected):
        trained(tmp_path, resume=True, **change)
    assert files(tmp_path) == before


def test_broken_weights_and_a_full_disk_keep_the_good_files(tmp_path, monkeypatch):
    trained(tmp_path)
    before = files(tmp_path)
    learner = (whole := started(spec_of(), make_run(tmp_path, SETTINGS, resume=True))).learner
    whole.learn(irregular_experience(learner.agent, ticks=4))

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(BridgeError, match="free space"):
        patch.setattr(os, "fsync", no_space)
        whole.save()
    learner.agent.optimizer.flat[0] = math.nan
    with pytest.raises(BridgeError, match="diverged"):
        whole.save()
    assert files(tmp_path) == before
    assert not list(tmp_path.rglob("*.partial"))


def test_initialize_from_takes_the_weights_but_not_the_counters(tmp_path):
    source = trained(tmp_path / "old")
    fresh = trained(tmp_path / "new", rounds=0, initialize_from=tmp_path / "old")
    torch.testing.assert_close(fresh.agent.actor.state_dict(), source.agent.actor.state_dict())
    torch.testing.assert_close(fresh.agent.critic.state_dict(), source.agent.critic.state_dict())
    assert (fresh.step, int(fresh.agent.optimizer.steps)) == (0, 0)


def test_inference_changes_neither_weights_nor_files(tmp_path):
    source = trained(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    watched = trained(tmp_path, resume=True, training=False)
    assert watched.step > source.step
    torch.testing.assert_close(watched.agent.state_dict(), source.agent.state_dict())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_force_clears_only_what_a_trainer_wrote(tmp_path):
    trained(tmp_path)
    trained(tmp_path / "longer-id")
    (tmp_path / "Test" / "notes.txt").touch()
    kept = {path for path in (tmp_path / "longer-id").rglob("*") if path.is_file()}
    run_folder.Leftovers(tmp_path, keep_checkpoints=False).delete()
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {tmp_path / "Test" / "notes.txt", *kept}


@pytest.mark.windows
def test_two_runs_cannot_hold_one_folder(tmp_path):
    lock = run_folder.claim(tmp_path)
    with pytest.raises(BridgeError, match="Another training run"):
        run_folder.claim(tmp_path)
    lock.release()
