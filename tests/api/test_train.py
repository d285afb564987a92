"""`unity_bridge.train`, as a script or a notebook calls it."""

import json
import logging
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
import yaml

import unity_bridge
from tests.command.test_bridge_runs import scripted
from tests.running.test_agents_in_runs import small
from tests.support import reading, wine
from tests.support.commands import behavior
from tests.support.running import api_train, train_command
from tests.support.tasks import Counter


def test_it_gives_the_commands_weights_files_and_curves_and_needs_no_mlagents(tmp_path):
    config = scripted() | {"environment_parameters": {"pay": {"sampler_type": "uniform", "sampler_parameters": {}}}}
    command = train_command(tmp_path, config, "--env", "mock:Scripted", "--seed", 5)
    script = (
        "import sys, unity_bridge; sys.modules['mlagents'] = None\n"
        "print(unity_bridge.train('config.yaml', 'mock:Scripted', run_id='api', seed=5, base_port=sys.argv[1]).steps)"
    )
    port = yaml.safe_load((command / "configuration.yaml").read_bytes())["env_settings"]["base_port"]
    output = subprocess.check_output([sys.executable, "-c", script, str(port)], cwd=tmp_path, encoding="utf-8")
    assert "[INFO] Scripted. Step: 400. Time Elapsed" in output
    assert output.endswith("{'Scripted': 1000}\n")

    def left_in(run):
        names = {path.relative_to(run).as_posix().split("events.out")[0] for path in run.rglob("*")}
        stored = yaml.safe_load((run / "configuration.yaml").read_bytes())
        del stored["checkpoint_settings"]["run_id"]
        gauges = json.loads((run / "run_logs" / "timers.json").read_bytes())["gauges"]
        return names, stored, gauges, reading.scalars(run / "Scripted"), (run / "Scripted.onnx").read_bytes()

    assert left_in(command.with_name("api")) == left_in(command)


def test_calls_in_one_process_keep_apart_and_leave_it_as_it_was(tmp_path):
    def process_state():
        logger = logging.getLogger("unity_bridge")
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, list(logger.handlers), logger.level, torch.get_num_threads(), torch.get_rng_state().tolist()

    before = process_state()
    lessons = [{"name": "a", "value": 1, "completion_criteria": {"behavior": "Scripted"}}, {"name": "b", "value": 2}]
    config = scripted(summary_freq=8, max_steps=200) | {"environment_parameters": {"pay": {"curriculum": lessons}}}
    results = [api_train(tmp_path, config, run_id=name, seed=1, debug=True) for name in ("first", "second")]
    assert process_state() == before
    for result in results:
        assert result.models == {"Scripted": result.folder / "Scripted.onnx"}
        assert (result.steps, result.stop_reasons) == ({"Scripted": 200}, {"Scripted": "it has reached max_steps"})
        curve = reading.scalars(result.folder / "Scripted" / "canonical")["train/lesson/pay"]
        assert (reading.steps(curve), curve[0][1], curve[-1][1]) == (list(range(8, 201, 8)), 0, 1)
    assert results[0].models["Scripted"].read_bytes() == results[1].models["Scripted"].read_bytes()


class Watcher(unity_bridge.Callback):
    def __init__(self, stop_at=None):
        self.events, self.decisions, self._stop_at = [], np.int64(0), stop_at

    def on_start(self, learner):
        self.events.append(("start", learner.name, learner.step))

    def on_batch(self, learner, data):
        self.decisions += data.size

    def on_summary(self, learner, scalars):
        self.events.append(("summary", learner.step, "eval/episode_reward" in scalars))
        scalars["diagnostics/elo"] = 2 * learner.step
        if learner.step == self._stop_at:
            learner.stop("the test has seen enough")

    def on_checkpoint(self, learner, kept):
        self.events.append(("checkpoint", kept[-1].step, kept[-1].model.is_file()))

    def on_end(self, learner):
        self.events.append(("end", learner.stop_reason))

    def state_dict(self, learner):
        return {"decisions": self.decisions}

    def load_state_dict(self, learner, state):
        self.decisions = state["decisions"]


def test_a_callback_follows_tags_and_stops_a_run_and_its_state_is_resumed(tmp_path):
    config, first, second = {"default_settings": behavior(), "bridge": {"evaluation": True}}, Watcher(800), Watcher()
    result = api_train(tmp_path, config, Counter, callbacks=[first])
    assert first.events == [
        ("start", "Counter", 0),
        ("summary", 400, True),
        ("summary", 800, True),
        ("checkpoint", 800, True),
        ("end", "the test has seen enough"),
    ]
    assert result.models["Counter"].name == "Counter-best.onnx"
    assert reading.scalars(result.folder / "Counter" / "canonical")["diagnostics/elo"] == [(400, 800), (800, 1600)]
    assert api_train(tmp_path, config, Counter, callbacks=[second], resume=True).seed == result.seed
    assert (first.decisions, second.decisions) == (800, 1000)


@pytest.mark.parametrize("hook", ["on_batch", "on_summary", "state_dict"])
def test_a_broken_callback_loses_no_work(tmp_path, caplog, hook):
    def fail(self, learner, *arguments):
        if learner.step >= 400:
            raise ZeroDivisionError

    broken = type("Broken", (unity_bridge.Callback,), {hook: fail})()
    if hook == "state_dict":
        api_train(tmp_path, {"default_settings": behavior(max_steps=400)}, Counter, callbacks=[broken])
        assert "The state of Broken is not saved" in caplog.text
    else:
        with pytest.raises(ZeroDivisionError):
            api_train(tmp_path, {"default_settings": behavior()}, Counter, callbacks=[broken])
    folder = tmp_path / "results" / "run" / "Counter"
    assert torch.load(folder / "checkpoint.pt", weights_only=True)["step"] == 400
    assert reading.steps(reading.scalars(folder / "canonical")["train/updates"]) == [400]


def test_ctrl_c_saves_and_then_stops_the_script(tmp_path):
    class PressesCtrlC(unity_bridge.Callback):
        def on_summary(self, learner, scalars):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        api_train(tmp_path, {"default_settings": behavior()}, Counter, callbacks=[PressesCtrlC()])
    assert torch.load(tmp_path / "results" / "run" / "Counter" / "checkpoint.pt")["step"] == 400


@pytest.mark.parametrize(
    ("config", "keywords", "expected"),
    [
        ("nowhere.yaml", {}, "Cannot read the config file"),
        (7, {}, "config must be the path of a YAML file, or a dict"),
        ({}, {}, "is empty"),
        (scripted(max_step=5), {}, "unknown key 'max_step'.*Did you mean 'max_steps'"),
        (scripted(trainer_type="ppo"), {}, "'Scripted' has ppo, whose equivalent is bridge_ppo"),
        (scripted(), {"sead": 1}, "unknown keyword 'sead'. Did you mean 'seed'"),
        (scripted(), {"num_envs": "many"}, "num_envs must be a number"),
        (scripted(), {"num_envs": 0}, "must be from 1 to 1024"),
        (scripted(), {"env_args": "--agents 2"}, "env_args must be a list"),
        (scripted(), {"wandb": {"projekt": "a"}}, "Did you mean 'project'"),
        (scripted(), {"env": "mock:Scriptd"}, "Did you mean 'Scripted'"),
        (scripted(), {"env": Counter()}, "give a function that makes one"),
        (scripted(), {"env": dict}, "The function returned a dict"),
        (scripted(), {"env": "mock:Basic"}, "behaviour named 'Basic'"),
        (scripted(), {"callbacks": [print]}, "instances of unity_bridge.Callback"),
        (scripted(), {"resume": True}, "no run to resume"),
        ({"default_settings": small("bridge_a3c")}, {"env": Counter}, "cannot run with a function as env"),
        (scripted(behavioral_cloning={"demo_path": "x.demo"}), {}, "no demonstration at"),
    ],
)
def test_bad_input_raises_one_error_and_leaves_nothing(tmp_path, config, keywords, expected):
    with pytest.raises(unity_bridge.BridgeError, match=expected):
        api_train(tmp_path, config, **keywords)
    assert {path.name for path in (tmp_path / "results" / "run").glob("*")} <= {"run_logs"}


def test_only_the_keyword_force_deletes_a_run(tmp_path):
    config = {"default_settings": behavior(max_steps=100)}
    api_train(tmp_path, config, Counter)
    with pytest.raises(unity_bridge.BridgeError, match="Previous data"):
        api_train(tmp_path, config, Counter)
    api_train(tmp_path, config, Counter, force=True)
    assert [path.name for path in (tmp_path / "results").iterdir()] == ["run"]
    api_train(tmp_path, config | {"checkpoint_settings": {"force": True}}, Counter)
    assert (tmp_path / "results" / "run-replaced-1" / "Counter.onnx").is_file()


@wine.imports_wandb
def test_wandbs_keywords_go_over_the_configs(tmp_path):
    config = {"default_settings": behavior(max_steps=100), "bridge": {"wandb": {"project": "old", "group": "kept"}}}
    (stored,) = reading.wandb_runs(api_train(tmp_path, config, Counter, wandb_project="new", wandb_tags=["a"]).folder)
    assert (stored.run.project, stored.run.run_group, list(stored.run.tags)) == ("new", "kept", ["a"])
    assert not reading.wandb_runs(api_train(tmp_path, config, Counter, run_id="off", wandb=False).folder)
