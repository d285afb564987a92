"""Our options and curriculum agree with ML-Agents' own."""

import dataclasses
from collections import defaultdict, deque
from types import SimpleNamespace

import attr
import numpy as np
import pytest
import yaml
from mlagents.trainers import settings as host
from mlagents.trainers.cli_utils import parser
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.training_status import GlobalTrainingStatus, StatusMetaData
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.options import FLAGS, RunOptions
from unity_bridge.config.parameters import as_section, bind_parameters
from unity_bridge.running.callbacks.status import FORMAT_VERSION, TrainingStatus
from unity_bridge.running.curriculum import Curriculum

SAMPLERS = [
    2.5,
    {"sampler_type": "constant", "sampler_parameters": {}},
    {"sampler_type": "uniform", "sampler_parameters": {"max_value": 3}},
    {"sampler_type": "gaussian", "sampler_parameters": {"mean": 4, "seed": 77}},
    {"sampler_type": "multirangeuniform", "sampler_parameters": {"intervals": [[1, 2], [4, 5]]}},
    {"sampler_type": "multirangeuniform", "sampler_parameters": {}},
]


@pytest.fixture(autouse=True)
def _the_hosts_lessons_start_afresh(monkeypatch):
    monkeypatch.setattr(GlobalTrainingStatus, "saved_state", defaultdict(dict))


def test_the_options_have_the_hosts_keys_and_defaults():
    ours, hosts = dataclasses.asdict(RunOptions()), attr.asdict(host.RunOptions())
    assert ours == {key: hosts[key] for key in set(hosts) - {"behaviors", "default_settings", "environment_parameters"}}
    assert StatusMetaData().stats_format_version == FORMAT_VERSION


def test_every_flag_that_does_something_is_a_keyword():
    flags = {text.lstrip("-").replace("-", "_") for action in parser._actions for text in action.option_strings}
    assert flags - {"h", "help", "load", "train", "torch", "tensorflow"} == {*FLAGS, "deterministic"}


@pytest.mark.parametrize("in_file", [(), ("resume",), ("initialize_from",), ("resume", "initialize_from")])
def test_resume_and_initialize_from_give_way_as_in_the_host(in_file, monkeypatch):
    both = {"resume": True, "initialize_from": "old"}
    typed = {key: value for key, value in both.items() if key not in in_file}
    monkeypatch.setattr(host.DetectDefault, "non_default_args", set(typed))
    (hosts := host.CheckpointSettings(**both)).prioritize_resume_init()
    ours = RunOptions().with_values(**{key: both[key] for key in in_file}).with_flags(typed, ConfigErrors(""))
    assert dataclasses.asdict(ours.checkpoint_settings) == attr.asdict(hosts)


def random_section(random):
    def lesson(number):
        criteria = {
            "behavior": "AB"[random.integers(2)],
            "measure": ["reward", "progress"][random.integers(2)],
            "min_lesson_length": int(random.integers(12)),
            "threshold": float(random.random()),
            "require_reset": bool(random.integers(2)),
        }
        kept = {key: value for key, value in criteria.items() if key == "behavior" or random.random() < 0.8}
        kept["signal_smoothing"] = False  # The host's smoothing starts from 0, and ours does not.
        return {"name": str(number), "value": SAMPLERS[random.integers(len(SAMPLERS))], "completion_criteria": kept}

    curricula = {name: {"curriculum": [*map(lesson, range(3)), {"name": "last", "value": 1}]} for name in "pq"}
    return curricula | {"plain": SAMPLERS[random.integers(len(SAMPLERS))]}


@pytest.mark.parametrize("seed", range(20))
def test_a_curriculum_sends_the_hosts_bytes_and_changes_lessons_when_it_does(tmp_path, seed):
    random = np.random.default_rng(seed)
    section, errors = random_section(random), ConfigErrors("")
    curricula = bind_parameters(Node.of(section), errors)
    options = host.RunOptions.from_dict({"environment_parameters": section})
    assert as_section(curricula) == yaml.safe_load(yaml.safe_dump(options.as_dict()["environment_parameters"]))

    status = TrainingStatus(tmp_path, PendingWrites(), {name: len(each) for name, each in curricula.items()})
    ours, hosts = Curriculum(curricula, seed, status), EnvironmentParameterManager(options.environment_parameters, seed)
    learners = {name: SimpleNamespace(name=name, step=0, settings=SimpleNamespace(max_steps=60)) for name in "AB"}
    buffers = {name: deque(maxlen=hosts.get_minimum_reward_buffer_size(name)) for name in learners}
    for step in range(1, 80):
        for name, learner in learners.items():
            returns, learner.step = random.normal(step / 50, 0.3, random.integers(4)), step
            ours.on_batch(learner, SimpleNamespace(episode_return=returns, ends_in_lesson=np.ones(len(returns), bool)))
            buffers[name].extendleft(returns)
        steps = [dict.fromkeys(learners, each) for each in (step, 60)]
        changed, must_reset = hosts.update_lessons(*steps, {name: list(each) for name, each in buffers.items()})
        for buffer in buffers.values() if changed else ():
            buffer.clear()
        assert ours.advance(learners, {}) == (changed, must_reset)
        assert status.lessons() == hosts.get_current_lesson_number()
        channel = EnvironmentParametersChannel()
        for name, sampler in hosts.get_current_samplers().items():
            sampler.apply(name, channel)
        assert ours.parameters() == SideChannelManager([channel]).generate_side_channel_messages()
    assert status.lessons()["p"] > 0
