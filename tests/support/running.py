"""Runs and Learners in the test's own process."""

import yaml

from tests.support.commands import free_ports
from unity_bridge.config.document import Mistakes, parse
from unity_bridge.config.run_config import bind_config
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.mock.launcher import write_launcher
from unity_bridge.training.loops import loop_for
from unity_bridge.training.run import Run
from unity_bridge.wire.players import Launch
from unity_bridge.wire.process import find_build


def read_config(text, source="test.yaml"):
    mistakes = Mistakes(source)
    return bind_config(
        parse(text if isinstance(text, str) else yaml.safe_dump(text), mistakes), mistakes, ["ppo", "sac", "poca"]
    )


def make_run(folder, settings, bridge=None, **fields):
    config = read_config({"default_settings": settings, "bridge": bridge})
    metrics = RunMetrics(folder, folder.name, resume=fields.get("resume", False), training=fields.get("training", True))
    return Run(folder, config, metrics, **fields)


def launch_of(folder, scene, **fields):
    build = find_build(str(write_launcher(scene, folder / "build")))
    return Launch(**{"build": build, "base_port": free_ports(), "log_folder": folder, **fields})


class NoCurriculum:
    def parameters(self):
        return b""

    def lessons(self):
        return {}

    def go_to(self, lessons):
        pass

    def lesson_length(self, behavior):
        return 1

    def advance(self, learners):
        return False, False


def train(folder, scene, settings, curriculum=None, run=None, **launch):
    """The direct loop against a real mock process."""
    run = run or make_run(folder / "run", settings, seed=launch.get("seed", 0))
    loop = loop_for(run)(run, launch_of(folder, scene, **launch), curriculum or NoCurriculum())
    try:
        loop.train()
    finally:
        run.metrics.close()
    return loop.learners
