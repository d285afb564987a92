"""The plugin works beside other plugins, and in an ML-Agents that has changed."""

import json
import os
import subprocess

import torch

from tests.command.test_bridge_runs import scripted
from tests.command.test_faults import after, checkpoint_of
from tests.support.commands import Learn, free_ports, installed, on_path, without_playoff
from tests.support.running import launch_of

WRITER = """
import json
from mlagents.trainers.stats import StatsWriter

class Writer(StatsWriter):
    def write_stats(self, category, values, step):
        print("WRITER", json.dumps([category, step, values["Environment/Cumulative Reward"].full_dist[0]]))

def writers(options):
    return [Writer()]
"""


def installed_writer(folder):
    (folder / "their_writer.py").write_text(WRITER, "utf-8")
    (metadata := folder / "their_writer-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: their-writer\nVersion: 1\n", "utf-8")
    (metadata / "entry_points.txt").write_text("[mlagents.stats_writer]\ntheirs = their_writer:writers\n", "utf-8")
    return on_path(folder)


def assert_fed_once(output):
    fed = [json.loads(line.removeprefix("WRITER")) for line in output.splitlines() if line.startswith("WRITER")]
    assert [each[:2] for each in fed] == [["Scripted", 400], ["Scripted", 500]]
    assert {each[2] for each in fed} <= {1, 2}
    assert output.count("Scripted. Step: 400.") == 1


def test_the_experiment_command_trains_on_the_direct_loop_and_feeds_another_plugins_stats_writer(tmp_path):
    config = scripted(max_steps=500) | {"env_settings": {"env_path": "mock:Scripted", "base_port": free_ports()}}
    (tmp_path / "config.yaml").write_text(json.dumps(without_playoff(config)), "utf-8")
    command, env = [*installed("mlagents-run-experiment"), "config.yaml"], os.environ | installed_writer(tmp_path)
    output = subprocess.check_output(command, cwd=tmp_path, env=env, stderr=subprocess.STDOUT, encoding="utf-8")
    assert "the direct loop runs" in output
    assert_fed_once(output)
    assert torch.load(tmp_path / "results" / "ppo" / "Scripted" / "checkpoint.pt")["step"] == 500


def test_a_patch_that_does_not_fit_is_left_out_and_the_host_loop_trains(tmp_path):
    changed = (
        "from mlagents.trainers import learn; run = learn.run_training\n"
        "learn.run_training = lambda seed, options, areas, new=None: run(seed, options, areas)"
    )
    build, env = launch_of(tmp_path, "Scripted").build, installed_writer(tmp_path)
    run = Learn(tmp_path, scripted(max_steps=500), "--env", build, command=after(changed), env=env).finish()
    assert run.output.count("does not recognise this ML-Agents' run_training") == 1
    assert checkpoint_of(run)["step"] == 500
    assert_fed_once(run.output)


ALL_CHANGED = """
import inspect
from mlagents.trainers import learn
from unity_bridge.host import patches

for patch in (*patches._reading_patches(), *patches._running_patches()):
    (owner,) = patches._owners(patch)
    if patch.parameters:
        changed = (lambda original: lambda *args, **kwargs: original(*args, **kwargs))(getattr(owner, patch.name))
        is_static = isinstance(inspect.getattr_static(owner, patch.name), staticmethod)
        setattr(owner, patch.name, staticmethod(changed) if is_static else changed)
import mlagents.trainers.trainer.rl_trainer as moved
del moved.RLTrainer
"""


def test_a_host_in_which_every_signature_has_changed_and_a_class_has_moved_still_trains(tmp_path):
    (tmp_path / "plain.yaml").write_text(json.dumps(scripted(max_steps=500)), "utf-8")
    run = Learn(tmp_path, "plain.yaml", "--env", launch_of(tmp_path, "Scripted").build, command=after(ALL_CHANGED))
    (warning,) = [line for line in run.finish().output.splitlines() if "does not recognise" in line]
    assert all(name in warning for name in ("load_config", "run_training", "_checkpoint", "unity-bridge train"))
    assert checkpoint_of(run)["step"] == 500
    assert (run.folder / "Scripted.onnx").is_file()
