"""No lesson is passed unearned, and a user can go back one."""

import json

import numpy as np
import pytest

from tests.command.test_bridge_runs import scripted
from tests.support.experience import spec_of
from tests.support.running import api_train
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import ZeroPolicy
from unity_bridge.common.errors import ConfigError
from unity_bridge.experience.reports import Report
from unity_bridge.experience.steps import CONTINUES, TERMINATED, Observations, Steps


def curriculum(pays, **criteria):
    """Scripted's episodes have 4 or 8 decisions, so they earn 5.3 times `pay` on average."""
    criteria = {"behavior": "Scripted", "measure": "reward", "min_lesson_length": 6, **criteria}
    lessons = [{"name": str(n), "value": pay, "completion_criteria": criteria} for n, pay in enumerate(pays)]
    return {"environment_parameters": {"pay": {"curriculum": lessons}}}


def status_file(folder):
    return folder / "results" / "run" / "run_logs" / "training_status.json"


def lesson(folder):
    return json.loads(status_file(folder).read_bytes())["pay"]["lesson_num"]


@pytest.mark.parametrize(("pays", "threshold", "reached"), [([-1, 0], -4.5, 0), ([100, 0, 0], 1, 1)])
def test_smoothing_starts_afresh_in_each_lesson(tmp_path, pays, threshold, reached):
    api_train(tmp_path, scripted(max_steps=2000) | curriculum(pays, threshold=threshold, min_lesson_length=48))
    assert lesson(tmp_path) == reached


def test_a_fall_at_a_harder_lesson_passes_nothing_and_is_no_collapse(tmp_path, caplog):
    config = scripted(max_steps=4000) | curriculum([100, 0, 0], threshold=1, signal_smoothing=False)
    api_train(tmp_path, config, env_args=["--agents", 64])
    assert lesson(tmp_path) == 1
    assert "collapsed" not in caplog.text
    assert "Scripted: learned" not in caplog.text


class LateDeciders:
    """One agent, whose episode reads the parameters as it begins, and makes its first decision four messages later."""

    numbers, waited_seconds, renders_no_cameras = (0,), 0.0, False

    def __init__(self):
        self.tick, self.sent, self.known, self.in_episode, self.spec = 0, b"\0", b"\0", b"\0", spec_of()

    def set_parameters(self, parameters):
        self.sent = parameters

    def send(self, number, actions):
        self.known = self.sent

    def receive(self):
        self.tick += 1
        if (age := self.tick % 8) in (1, 2, 3):
            return [Report(0, [], [])], []
        sensors = tuple(np.zeros((1, *each.shape), np.float32) for each in self.spec.sensors)
        seen = Observations(sensors, np.ones((1, self.spec.actions.mask_size), bool), np.zeros((1, 0), np.float32))
        columns = dict.fromkeys(Steps._fields, np.zeros(1, np.int64)) | {
            "observations": seen,
            "ending": np.int8([CONTINUES if age else TERMINATED]),
            "reward": np.float32([self.in_episode[0] * (not age)]),
            "group_reward": np.float32([0]),
            "invalid": np.zeros(1, bool),
        }
        self.in_episode = self.in_episode if age else self.known
        return [Report(0, [("Test", self.spec, Steps(**columns))], [])], []


@pytest.mark.parametrize("batches", range(1, 6))
def test_an_episode_counts_only_if_unity_began_it_in_the_current_lesson(batches):
    collector = Collector(LateDeciders(), lambda spec, team: ZeroPolicy(spec), parameters=b"\0")
    for _ in range(batches):
        before = collector.collect({"Test": 1})
    collector.set_parameters(b"\1", reset=False)
    rows = [data for _ in range(40) for data in collector.collect({"Test": 1}).transitions.values()]
    assert {reward for data in rows for reward in data.episode_return[data.ending != 0]} == {0, 1}
    assert {reward for data in rows for reward in data.episode_return[data.ends_in_lesson]} == {1}
    assert all(data.is_stale.all() for data in before.under(b"\1").transitions.values())


def test_an_edited_lesson_number_is_obeyed_and_one_that_a_kill_left_behind_is_not(tmp_path):
    def resumed_in(change):
        status = json.loads(status_file(tmp_path).read_bytes())
        change(status)
        status_file(tmp_path).write_text(json.dumps(status), encoding="utf-8-sig")
        steps.append(steps[-1] + 100)
        api_train(tmp_path, scripted(max_steps=steps[-1]) | curriculum([1, 1, 1], threshold=1000), resume=True)
        return lesson(tmp_path)

    def as_before_the_last_save(status):
        status["pay"]["lesson_num"], status["Scripted"]["checkpoints"] = 0, [{"steps": 1, "file_path": "a"}]

    api_train(tmp_path, scripted(max_steps=(steps := [1200])[0]) | curriculum([1, 1, 1], threshold=1))
    assert resumed_in(as_before_the_last_save) == 2
    assert resumed_in(lambda status: status["pay"].update(lesson_num=1)) == 1
    with pytest.raises(ConfigError, match=r"lesson_num of 'pay' is \"0\"\. Write a whole number"):
        resumed_in(lambda status: status["pay"].update(lesson_num="0"))
