"""The manual's Python and C# listings, as they stand."""

import inspect
import os
import re
import subprocess
import sys
import sysconfig

import pytest

import unity_bridge
from tests.agents.probes import Probe, best_action, make_agent
from tests.docs.pages import DOCS, PAGES, listings
from tests.support import reading
from tests.support.commands import ROOT, free_ports
from unity_bridge import agents, envs, metrics
from unity_bridge.agents import registry
from unity_bridge.config.evaluation import PlayoffSettings
from unity_bridge.config.run_config import BridgeSettings
from unity_bridge.metrics import tags

COMPILER = ROOT.parent / "shared" / "tools" / "compile-csharp"
METHODS_OF_AN_AGENT = "using Unity.MLAgents; using UnityEngine; class Listing{} : Agent {{ {} }}"


@pytest.mark.parametrize(
    ("number", "holds"),
    [
        (0, lambda names, printed: names["actions"].shape == (2,) and 0 < float(printed) < 100),
        (1, lambda names, printed: printed == "{'3DBall': 'the reward has passed 1'}"),
        (2, lambda names, printed: names["env"].action_space.contains(names["model"].predict([1, 0, 0])[0])),
        (3, lambda names, printed: {round(x["r"] - x["l"] / 10, 2) for x in names["model"].ep_info_buffer} == {-1.1}),
        (4, lambda names, printed: printed.splitlines()[-1] == "hello"),
    ],
)
def test_a_listing_of_the_api_runs(tmp_path, monkeypatch, capsys, number, holds):
    """stable-baselines3's is cut short here, and benchmarks/adapter.py runs it whole."""
    monkeypatch.chdir(tmp_path)
    code = (
        listings(DOCS / "reference" / "python.md", "python")[number]
        .replace("100_000", "1500")
        .replace("run_id=", f"base_port={free_ports()}, run_id=")
    )
    monkeypatch.setattr(BridgeSettings, "plays_off", PlayoffSettings(min_seconds=0.5))
    exec(code, names := {})
    assert holds(names, capsys.readouterr().out.strip())


def test_the_metrics_listing_writes_its_tags(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tags, "REGISTRY", dict(tags.REGISTRY))
    exec(listings(DOCS / "reference" / "metrics.md", "python")[0], {})
    assert reading.values(reading.scalars(tmp_path / "logs")["loss/surprise"]) == pytest.approx([0.4])


@pytest.mark.skipif(not COMPILER.is_file() or sys.platform != "linux", reason="needs ../shared/tools/compile-csharp")
def test_the_csharp_listings_compile_against_unitys_assemblies(tmp_path):
    scripts = [text for page in PAGES for text in listings(page, "csharp")]
    assert any("class ForageAgent : Agent" in each for each in scripts)
    for number, text in enumerate(scripts):
        whole = text if text.startswith("using ") else METHODS_OF_AN_AGENT.format(number, text)
        (tmp_path / f"Listing{number}.cs").write_text(whole, "utf-8")
    # The tool's first use needs a `python3` that has pip, and an environment from uv has none.
    path = os.pathsep.join(each for each in os.get_exec_path() if each != sysconfig.get_path("scripts"))
    done = subprocess.run([COMPILER, tmp_path], env={**os.environ, "PATH": path}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_off_policy_example_learns_from_public_names_alone(monkeypatch):
    code = listings(DOCS / "adding-an-algorithm.md", "python")[1]
    assert set(re.findall(r"from (\S+) import", code)) == {"unity_bridge.agents", "unity_bridge.metrics"}
    exec(code, names := {"__name__": "my_agents"})
    monkeypatch.setattr(registry, "_AGENTS", dict(registry._AGENTS))
    unity_bridge.register_agent("bridge_svg", names["SVG"])
    probe = Probe(lambda sign, age, actions: -((actions.continuous[:, 0] - sign / 2) ** 2))
    agent = probe.teach(make_agent("bridge_svg", probe.spec), rounds=300)
    assert best_action(agent, probe.observations([-1, 1])).continuous[:, 0] == pytest.approx([-0.5, 0.5], abs=0.15)


@pytest.mark.parametrize("package", [unity_bridge, agents, envs, metrics], ids=lambda package: package.__name__)
def test_every_public_name_has_its_own_docstring_and_is_in_the_docs(package):
    text = "".join(page.read_text("utf-8") for page in PAGES)
    for name in package.__all__:
        docstring = vars(own).get("__doc__") if inspect.isclass(own := getattr(package, name)) else own.__doc__
        assert docstring and not docstring.startswith(f"{name}("), name
        assert re.search(rf"\b{name}\b", text), name
