"""bfloat16 is taken only where it is safe and quicker, and changes a gradient by no more than its rounding."""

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
    ("is_native", "gain", "changes", "chosen"),
    [
        (True, 2.0, {}, True),
        (True, 1.1, {}, False),
        (False, 2.0, {}, False),
        (True, 2.0, {"precision": "float32"}, False),
        (True, 2.0, {"batch_size": 64}, False),
        (True, 2.0, {"network": {"hidden_units": 128}}, False),
        (True, 2.0, {"network": {"hidden_units": 256, "normalize": False}}, False),
    ],
)
def test_auto_needs_the_cpu_a_large_step_and_a_clear_gain(monkeypatch, caplog, is_native, gain, changes, chosen):
    caplog.set_level("INFO")
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: is_native)
    monkeypatch.setattr(precision, "_seconds", lambda body, observed, in_bfloat16: 1 if in_bfloat16 else gain)
    assert agent_for("ppo", (VECTOR,), **WIDE | changes).in_bfloat16 == chosen == ("use bfloat16" in caplog.text)


def test_the_timing_leaves_a_seeded_run_as_it_was(monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    found = []
    for each in ("float32", "auto"):
        found.append((agent_for("ppo", (VECTOR, GOAL), precision=each, **WIDE).optimizer.flat, torch.get_rng_state()))
    assert all(map(torch.equal, *found))


@pytest.mark.parametrize(
    ("sensor", "network"), [(CAMERA, {}), (VECTOR, {"memory": MEMORY}), (VECTOR, {"normalize": False})]
)
def test_where_it_would_do_harm_it_is_declined_with_a_warning(caplog, sensor, network):
    assert not agent_for("ppo", (sensor,), network, precision="bfloat16").in_bfloat16
    assert "stays in float32" in caplog.text
