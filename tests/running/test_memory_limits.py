"""Buffers that do not fit, on a machine, in a container or under ulimit."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.support.commands import behavior
from tests.support.experience import CAMERA, irregular_experience, spec_of
from tests.support.running import make_run, started
from unity_bridge.common import memory
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.experience import tables
from unity_bridge.experience.specs import SensorSpec
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.updaters import replay, rollouts

MIB = 2**20


def pictures(learner, as_floats):
    data = irregular_experience(learner.agent)
    sensors = tuple(tables.as_floats(each) * 0.37 if as_floats else each for each in data.observations.sensors)
    return data._replace(observations=data.observations._replace(sensors=sensors))


def test_a_ppo_buffer_that_can_never_fit_is_refused_at_the_start(tmp_path):
    settings = behavior(hyperparameters={"buffer_size": 10**8})
    with pytest.raises(ConfigError, match=r"needs 3,7\d\d\.\d GiB .* Lower buffer_size to [\d,]+ or less"):
        Learner(spec_of(SensorSpec("wide", (10_000,))), make_run(tmp_path, settings))
    assert not list(tmp_path.iterdir())


def test_a_ppo_buffer_of_float_images_is_warned_of_when_they_come(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(rollouts, "available_memory", lambda: memory.Memory(2000 * CAMERA.size, 10**12))
    for as_floats in (False, True):
        learner = started(spec_of(CAMERA), make_run(tmp_path, behavior(hyperparameters={"buffer_size": 1024}))).learner
        learner.learn(pictures(learner, as_floats))
        assert caplog.text.count("Lower buffer_size") == as_floats


@pytest.mark.parametrize("as_floats", [False, True])
def test_replay_takes_what_it_announces(tmp_path, caplog, as_floats):
    learner = started(spec_of(CAMERA), make_run(tmp_path, small("bridge_sac", buffer_size=5000))).learner
    learner.learn(pictures(learner, as_floats))
    (announced,) = re.findall(r"([\d.]+) MiB when full", caplog.text)
    taken = sum(column.nbytes for column in learner.updater._replay._data.values())
    assert float(announced) == pytest.approx(taken / MIB, abs=0.1)


def test_replay_shrinks_and_keeps_its_rows_when_images_turn_to_floats(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "available_memory", lambda: memory.Memory(10_000 * CAMERA.size, 10**12))
    learner = started(spec_of(CAMERA), make_run(tmp_path, small("bridge_sac", buffer_size=5000))).learner
    for as_floats in (False, True):
        learner.learn(pictures(learner, as_floats))
    assert learner.updater._replay.size == learner.step
    assert sum(column.nbytes for column in learner.updater._replay._data.values()) < 10_000 * CAMERA.size


@pytest.mark.parametrize(
    ("line", "folder", "names"), [("0::/job/step", "job", memory._V2), ("7:memory:/docker/id", "memory", memory._V1)]
)
def test_a_containers_cap_counts_and_its_cache_does_not(tmp_path, monkeypatch, line, folder, names):
    (tmp_path / folder).mkdir()
    texts = {names[0]: f"{50 * MIB}\n", names[1]: f"{30 * MIB}\n", "memory.stat": f"anon 5\n{names[2]} {10 * MIB}\n"}
    for name, text in (texts | {"own": f"3:cpu:/\n{line}\n"}).items():
        (tmp_path / folder / name).write_text(text, encoding="utf-8")
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / folder / "own")
    assert memory.available_memory() == (30 * MIB, 30 * MIB)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_ulimit_counts_also_on_condas_python_which_has_no_prlimit():
    code = (
        "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30)); vars(resource).pop('prlimit', None);"
        "from unity_bridge.common.memory import available_memory; print(available_memory().most)"
    )
    assert 0 < int(subprocess.check_output([sys.executable, "-c", code])) < 2**30


@pytest.mark.parametrize("allocate", [np.ones, torch.ones])
def test_an_allocators_failure_is_one_message(allocate):
    with pytest.raises(BridgeError, match=r"Out of memory .* Lower buffer_size"), memory.explaining_lack_of_memory():
        allocate(2**56)
    with pytest.raises(RuntimeError, match="another"), memory.explaining_lack_of_memory():
        raise RuntimeError("another")
