"""bfloat16 is taken only where it is safe and native, and changes a gradient by no more than its rounding."""

from types import SimpleNamespace

import pytest
import torch

from tests.agents.probes import DEVICE
from tests.agents.test_capture import agent_for, captures_of, trained
from tests.export.test_export import MEMORY
from tests.support.experience import CAMERA, GOAL, VECTOR
from unity_bridge.networks import precision

pytestmark = pytest.mark.skipif(DEVICE.type != "cpu", reason="bfloat16 is for the CPU")
WIDE = {"network": {"hidden_units": 256}, "batch_size": 256, "buffer_size": 256}


@pytest.mark.parametrize("name", ["ppo", "a2c", "mappo"])
def test_gradients_differ_by_rounding_alone_and_weights_stay_float32(name):
    agents = []
    for each in ("float32", "bfloat16"):
        agents.append(agent_for(name, (VECTOR, GOAL), precision=each, learning_rate=0))
        trained(agents[-1])
    exact, rounded = (torch.cat([x.flatten() for x in each.optimizer.gradients().values()]) for each in agents)
    assert 1e-4 < (exact - rounded).norm() / exact.norm() < 0.05
    assert rounded.dtype == agents[1].optimizer.flat.dtype == torch.float32
    assert captures_of(agents[1]) == captures_of(agents[0])


@pytest.mark.parametrize(
    ("is_native", "changes", "chosen"),
    [
        (True, {}, True),
        (False, {}, False),
        (True, {"precision": "float32"}, False),
        (True, {"batch_size": 64}, False),
        (True, {"network": {"hidden_units": 128}}, False),
        (True, {"network": {"hidden_units": 256, "normalize": False}}, False),
    ],
)
def test_auto_needs_the_cpu_and_a_large_step(monkeypatch, caplog, is_native, changes, chosen):
    caplog.set_level("INFO")
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: is_native)
    assert agent_for("ppo", (VECTOR,), **WIDE | changes).in_bfloat16 == chosen == ("use bfloat16" in caplog.text)


@pytest.mark.parametrize(
    ("functions", "is_native"),
    [
        ({"get_capabilities": lambda: {"avx512_bf16": True}}, True),
        ({"get_capabilities": lambda: {"avx512_bf16": False, "amx_bf16": True}}, True),
        ({"get_capabilities": lambda: {"avx512_f": True, "avx512_bf16": False}}, False),
        ({"_is_avx512_bf16_supported": lambda: True}, True),
        ({"_is_avx512_bf16_supported": lambda: False}, False),
        ({}, False),
    ],
)
def test_the_cpus_flags_decide_in_every_version_of_torch(monkeypatch, functions, is_native):
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(torch, "cpu", SimpleNamespace(**functions))
    assert precision.cpu_has_bfloat16() is is_native


@pytest.mark.parametrize(
    ("sensor", "network"), [(CAMERA, {}), (VECTOR, {"memory": MEMORY}), (VECTOR, {"normalize": False})]
)
def test_where_it_would_do_harm_it_is_declined_with_a_warning(caplog, sensor, network):
    assert not agent_for("ppo", (sensor,), network, precision="bfloat16").in_bfloat16
    assert "stays in float32" in caplog.text
