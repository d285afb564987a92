"""A version of torch that lacks any of the private names which we use trains to the same weights."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.agents.probes import DEVICE
from tests.agents.test_capture import agent_for, captures_of, trained
from tests.support.experience import VECTOR
from unity_bridge.networks.capture import steps
from unity_bridge.networks.capture.capturer import Capturer

pytestmark = pytest.mark.skipif(DEVICE.type != "cpu", reason="only the CPU captures")
FOR_CAPTURING = [
    "torch.utils._python_dispatch.TorchDispatchMode",
    "torch._foreach_copy_",
    *(f"torch._C.{name}" for name in ("Graph", "Value", "TensorType", "ListType", "OptionalType", "_InferenceMode")),
    "torch._C._create_function_from_graph",
    "torch._C._get_graph_executor_optimize",
    "torch._C._set_graph_executor_optimize",
]
KERNELS = ["torch._fused_adam_", "torch._foreach_lerp_"]
PROGRAM = """
import sys, torch, torch.utils._python_dispatch
for name in sys.argv[1:]:
    exec(f"del {name}")
import unity_bridge.agents
from tests.agents.test_capture import VECTOR, agent_for, trained
for name in ("ppo", "sac"):
    agent = agent_for(name, (VECTOR,))
    before = agent.optimizers()[0].flat.clone()
    trained(agent)
    assert 0 < (agent.optimizers()[0].flat - before).abs().max() < 1
"""


def test_the_agents_import_and_train_without_all_of_them():
    command = [sys.executable, "-c", PROGRAM, *FOR_CAPTURING, *KERNELS]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("could not be captured") == 1


@pytest.fixture(scope="module")
def expected():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps, "PATIENCE", 2)
        trained(agent := agent_for("sac", (VECTOR,)), rounds=8)
    return agent


@pytest.mark.parametrize("name", FOR_CAPTURING + KERNELS)
def test_the_public_way_gives_the_same_weights(monkeypatch, expected, name):
    monkeypatch.setattr(steps, "PATIENCE", 2)
    monkeypatch.setattr(Capturer, "has_warned", False)
    monkeypatch.delattr(name)
    if name.endswith("TorchDispatchMode"):  # It is looked up when the tape's module is imported.
        monkeypatch.delitem(sys.modules, "unity_bridge.networks.capture.tape")
    trained(found := agent_for("sac", (VECTOR,)), rounds=8)
    assert (captures_of(found) > 0) == (name in KERNELS)
    for own, other in zip(found.parameters(), expected.parameters(), strict=True):
        assert torch.allclose(own, other, rtol=0, atol=1e-4)
