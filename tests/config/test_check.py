"""`unity-bridge check` on configs, which is also what `mlagents-learn` does before it starts a player."""

import contextlib
import json
import os
import random

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.config.test_reader import BASE
from tests.support.commands import ROOT
from tests.support.optional import HAS_MLAGENTS, needs_mlagents
from tests.support.running import read_config
from unity_bridge.agents.registry import agent_types
from unity_bridge.cli.check import resolved_settings
from unity_bridge.cli.main import main
from unity_bridge.common.errors import ConfigError

FUZZ_ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 300))
HOSTS = """\
engine_settings:
  no_graphics: "false"
env_settings:
  timeout_wait: 1e2
  env_args: [--agents, 3]
environment_parameters:
  mass: 1e-3
  size:
    curriculum:
      - name: small
        value: {sampler_type: uniform, sampler_parameters: {min_value: 1e-1, max_value: 2}}
        completion_criteria: {behavior: Ball, measure: group_reward, threshold: 5e-1, signal_smoothing: "no"}
      - name: large
        value: {sampler_type: multirangeuniform, sampler_parameters: {intervals: [[1, 2], [4, 5]]}}
bridge:
  evaluation:
  stop: {reward: 9, behaviors: {Ball: {minutes: 5}}}
"""


@pytest.fixture(autouse=True)
def _no_patches(monkeypatch):
    """They would stay in this process, and in the way of other tests."""
    if HAS_MLAGENTS:
        monkeypatch.setattr("unity_bridge.host.patches.install", lambda: None)


@pytest.fixture
def checked(tmp_path, capsys):
    def check(text):
        (tmp_path / "c.yaml").write_text(text, "utf-8")
        main(["check", str(tmp_path / "c.yaml"), "--json"])
        output = capsys.readouterr()
        return json.loads(output.out), output.err

    return check


def test_the_hosts_sections_mean_what_they_look_like_and_the_result_reads_back(checked):
    resolved, _ = checked(BASE + HOSTS)
    assert resolved["engine_settings"]["no_graphics"] is False
    assert [resolved["env_settings"][key] for key in ("timeout_wait", "env_args")] == [100, ["--agents", "3"]]
    criteria = resolved["environment_parameters"]["size"]["curriculum"][0]["completion_criteria"]
    assert [criteria[key] for key in ("measure", "threshold", "signal_smoothing")] == ["group_reward", 0.5, False]
    assert resolved["behaviors"]["Ball"]["hyperparameters"]["num_epoch"] == 3
    assert resolved["bridge"]["evaluation"]["episodes"] == 20
    assert checked(yaml.safe_dump(resolved))[0] == resolved


@needs_mlagents
def test_mistakes_in_every_section_come_together_with_their_lines(checked):
    text = BASE.replace("hidden_units", "hiden_units") + "  Other:\n    max_step: 5\n" + HOSTS
    for old, new in (("no_graphics", "nographics"), ("1e2", "long"), ("5e-1", "high"), ("uniform,", "unifrom,")):
        text = text.replace(old, new, 1)
    with pytest.raises(SystemExit) as raised:
        checked(text)
    assert [line.split("c.yaml:")[1].split(":")[0] for line in raised.value.code.splitlines()] == [
        "9",
        "12",
        "14",
        "16",
        "23",
        "24",
    ]


def test_a_samplers_bounds_are_checked_at_their_line(checked):
    with pytest.raises(SystemExit, match=r"c.yaml:21: the minimum"):
        checked(BASE + HOSTS.replace("1e-1", "3"))


@needs_mlagents
def test_what_only_the_host_objects_to_gets_its_sections_line(checked):
    with pytest.raises(SystemExit, match=r"c.yaml:11: ML-Agents cannot use this: num_areas"):
        checked(BASE.replace("bridge_ppo", "ppo") + "env_settings: {num_areas: 0}")


@needs_mlagents
def test_for_stock_trainers_what_the_host_lets_pass_only_warns(checked):
    text = BASE.replace("bridge_ppo", "ppo").replace("false", '"false"').replace("hidden_units", "hiden_units")
    resolved, warnings = checked(text)
    assert resolved["behaviors"]["Ball"]["network_settings"]["normalize"] is True
    assert "c.yaml:8: ML-Agents reads this normalize as True" in warnings
    assert "c.yaml:9: unknown key 'hiden_units'" in warnings


@pytest.mark.parametrize("trainer", [pytest.param("ppo", marks=needs_mlagents), "bridge_ppo"])
def test_a_file_may_leave_the_build_to_the_command_line(checked, trainer):
    text = BASE.replace("bridge_ppo", trainer) + "env_settings: {num_envs: 4}\nenvironment_parameters: {hard: true}"
    assert checked(text)[0]["env_settings"]["env_path"] is None


@pytest.mark.parametrize("text", ["", "\n", "# to do\n", "---\n", "{}"])
def test_an_empty_config_is_an_error(checked, text):
    with pytest.raises(SystemExit, match="is empty"):
        checked(text)


OLD = """\
default: {trainer: ppo, batch_size: 64, buffer_size: 640, max_steps: 2.0e4, learning_rate: 3e-4, sequence_length: 8}
Ball:
Maze: {trainer: sac, use_recurrent: true, memory_size: 16, reward_signals: {curiosity: {strength: 0.1, gamma: 0.9}}}
"""
OLD_LESSONS = "curriculum: {Ball: {measure: progress, thresholds: [0.5], parameters: {size: [1, 2]}}}"


@needs_mlagents
def test_the_command_that_is_advised_for_an_old_config_converts_it(checked, tmp_path, capsys):
    def upgraded(text, new):
        with pytest.raises(SystemExit) as raised:
            checked(text)
        paths = {"OLD.yaml": str(tmp_path / "c.yaml"), "NEW.yaml": str(tmp_path / new)}
        command = [paths.get(word, word) for word in raised.value.code.split("with: unity-bridge ")[1].split()]
        main(command)
        with pytest.raises(SystemExit, match="exists"):
            main(command)
        capsys.readouterr()
        resolved, warnings = checked((tmp_path / new).read_text("utf-8"))
        assert not warnings
        return resolved

    resolved = upgraded(OLD, "a.yaml")
    ball, maze = resolved["behaviors"]["Ball"], resolved["behaviors"]["Maze"]
    assert (ball["max_steps"], ball["hyperparameters"]["learning_rate"]) == (20_000, 3e-4)
    assert maze["network_settings"]["memory"] == {"sequence_length": 8, "memory_size": 16}
    assert upgraded(OLD.splitlines()[0], "d.yaml")["default_settings"]["hyperparameters"]["buffer_size"] == 640
    lessons = upgraded(BASE.replace("bridge_", "") + OLD_LESSONS, "b.yaml")["environment_parameters"]["size"]
    assert len(lessons["curriculum"]) == 2


@pytest.mark.parametrize("agent", agent_types())
def test_init_writes_a_config_for_every_agent(tmp_path, agent):
    main(["init", "--agent", agent.removeprefix("bridge_"), "--behavior", "Mine", "--out", str(tmp_path / "a.yaml")])
    assert resolved_settings(tmp_path / "a.yaml")["behaviors"]["Mine"]["trainer_type"] == agent


def test_every_sample_can_be_run():
    for path in ROOT.glob("trainer_configs/*/*.yaml"):
        assert resolved_settings(path)["behaviors"]


@needs_mlagents
def test_unitys_own_configs_pass_with_no_warning(shared, caplog):
    paths = list((shared / "unity" / "configs").glob("*/*.yaml"))
    assert all(resolved_settings(path)["behaviors"] for path in paths)
    assert (len(paths), caplog.text) == (39, "")


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 10**12), st.sampled_from(["{}", "{:_}", "'{}'", "{}.0", "{:.13e}", "+{}", "0{}", "{}  # steps"]))
def test_a_number_means_the_same_however_it_is_written(number, form):
    assert read_config(BASE.replace("3000", form.format(number))).ours["Ball"].max_steps == number


def mutated(text, choose):
    lines = text.splitlines()
    values = [
        r"",
        r"null",
        r"[]",
        r"{}",
        r"[1, [2]]",
        r"{a: b}",
        r"-1",
        r"0",
        r".nan",
        r"1e999",
        r"yes",
        r"*x",
        r"&x 1",
        r"!!set x",
        r"é",
        r"2024-01-01",
        r"'",
        r'"\0"',
        r"~/",
        r"? a",
    ]
    for _ in range(choose.randint(1, 3)):
        index, kind = choose.randrange(len(lines)), choose.randrange(6)
        key, _, value = lines[index].partition(":")
        if kind < 2:
            lines[index] = f"{key}: {choose.choice(values)}"
        elif kind == 2:  # a whole section becomes one value
            depth, end = len(key) - len(key.lstrip()), index + 1
            while end < len(lines) and lines[end].startswith(" " * (depth + 1)):
                end += 1
            lines[index:end] = [f"{key}: {choose.choice(values)}"]
        elif kind == 3:
            lines.insert(choose.randrange(len(lines)), lines[index])
        elif kind == 4:
            lines[index] = choose.choice(["", "  ", "- "]) + lines[index][choose.randrange(3) :]
        elif value:
            lines[index] = f"{key}:{value.replace(choose.choice(value), choose.choice(values), 1)}"
    return "\n".join(lines)


def test_any_config_gives_settings_or_a_clear_error(tmp_path):
    """FUZZ_ROUNDS makes this a fuzz run."""
    choose, passed = random.Random(0), 0
    samples = [path.read_text("utf-8") for path in sorted(ROOT.glob("trainer_configs/*/*.yaml"))]
    samples += [BASE + HOSTS, BASE.replace("bridge_ppo", "sac") + HOSTS.split("bridge:")[0]] * 20
    for _ in range(FUZZ_ROUNDS):
        (tmp_path / "c.yaml").write_text(mutated(choose.choice(samples), choose), "utf-8")
        with contextlib.suppress(ConfigError):
            passed += bool(json.dumps(resolved_settings(tmp_path / "c.yaml")))
    assert FUZZ_ROUNDS / 50 < passed < FUZZ_ROUNDS / 2


def test_init_writes_only_auto_unless_told_otherwise(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["init", "--behavior", "Mine"])
    assert (capsys.readouterr().out, [path.name for path in tmp_path.iterdir()]) == ("auto.yaml\n", ["auto.yaml"])
    written = yaml.safe_load((tmp_path / "auto.yaml").read_bytes())["behaviors"]
    assert written == {"Mine": {"trainer_type": "bridge_auto", "max_steps": 200_000}}
    (tmp_path / "auto.yaml").write_bytes(b"mine")
    with pytest.raises(SystemExit, match="--force"):
        main(["init"])
    assert (tmp_path / "auto.yaml").read_bytes() == b"mine"


def test_init_takes_ppo_for_a_scene_with_no_sample_for_auto(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["init", "--scene", "Basic"])
    assert yaml.safe_load((tmp_path / "ppo.yaml").read_bytes())["behaviors"]["Basic"]["trainer_type"] == "bridge_ppo"
