"""Runs and Learners in the test's own process."""

import contextlib

import pytest
import yaml

import unity_bridge
from tests.support.commands import ROOT, free_ports, without_playoff
from unity_bridge.cli.main import main
from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.config.document import ConfigErrors, Node, parse
from unity_bridge.config.parameters import bind_parameters
from unity_bridge.config.run_config import bind_config
from unity_bridge.envs.source import EnvSource
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.mock.launcher import write_launcher
from unity_bridge.running.auto_choice import AutoChoice
from unity_bridge.running.behavior import Behavior
from unity_bridge.running.callbacks.status import TrainingStatus
from unity_bridge.running.curriculum import Curriculum
from unity_bridge.running.demonstrations import Demonstrations
from unity_bridge.running.runner import Runner
from unity_bridge.wire.builds import find_build
from unity_bridge.wire.players import LaunchOptions


def read_config(text, source="test.yaml"):
    errors = ConfigErrors(source)
    return bind_config(parse(text if isinstance(text, str) else yaml.safe_dump(text), errors), errors)


def make_run(folder, settings, bridge=None, config=None, **fields):
    config = read_config(without_playoff(config or {"default_settings": settings, "bridge": bridge}))
    metrics = RunMetrics(folder, folder.name, resume=fields.get("resume", False), training=fields.get("training", True))
    return Run(folder, config, metrics, Demonstrations(config).auxiliaries_for, **fields)


def started(spec, run, callbacks=(), **keywords):
    """A Behavior that has been started, with no scene."""
    callbacks = [auto := AutoChoice(run), *callbacks]
    learner = Learner(spec, run, callbacks, plan=auto.plan_for(spec), **keywords)
    (behavior := Behavior(learner, run, callbacks)).start()
    return behavior


def launch_of(folder, scene, **fields):
    build = find_build(str(write_launcher(scene, folder / "build")))
    return LaunchOptions(**{"build": build, "base_port": free_ports(), "log_folder": folder, **fields})


class Parameters(Curriculum):
    """Constant ones, if any."""

    def __init__(self, **values):
        curricula = bind_parameters(Node.of(values), ConfigErrors("the test"))
        super().__init__(curricula, 0, TrainingStatus(ROOT, PendingWrites(), dict.fromkeys(values, 1)))


def run_with(run, launch, curriculum=None):
    """Returns the Runner, after it has run."""
    with contextlib.closing(run.metrics):
        runner = Runner(run, EnvSource(launch), curriculum or Parameters())
        runner.run()
    return runner


def train(folder, scene, settings, curriculum=None, run=None, **launch):
    """The direct loop against a real mock process. Returns the Learners."""
    run = run or make_run(folder / "run", settings, seed=launch.get("seed", 0))
    return run_with(run, launch_of(folder, scene, **launch), curriculum).learners


def api_train(folder, config, env="mock:Scripted", **keywords):
    """The public function, into the place where `Learn` puts a run."""
    where = {"results_dir": folder / "results", "run_id": "run", "base_port": free_ports()}
    config = without_playoff(config) if config and isinstance(config, dict) else config
    return unity_bridge.train(config, env, **where | keywords)


def train_command(folder, config, *flags):
    """`unity-bridge train`, as `Learn` would run it. Returns the run's folder."""
    (folder / "config.yaml").write_text(yaml.safe_dump(without_playoff(config)), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        main(["train", "config.yaml", "--run-id", "run", "--base-port", str(free_ports()), *map(str, flags)])
    return folder / "results" / "run"
