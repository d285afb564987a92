"""Runs beside a default device that is not the CPU, and beside a GPU that does not work.

torch's `meta` device stands in for CUDA: its tensors hold no values, so any use of one fails.
"""

import sys

import pytest
import torch

from tests.running.test_agents_in_runs import small
from tests.support.commands import Learn, behavior
from tests.support.optional import needs_mlagents
from tests.support.running import api_train
from unity_bridge.cli import doctor
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.learning import devices
from unity_bridge.networks.capture.capturer import Capturer

CPU = torch.device("cpu")
# Wide enough for bfloat16, where the CPU has that.
WIDE_PPO = behavior(
    hyperparameters={"batch_size": 256, "buffer_size": 256},
    network_settings={"hidden_units": 256, "num_layers": 1, "normalize": True},
    max_steps=3000,  # the second behaviour of Harbor appears late
)


def weights_after(folder, settings):
    run = api_train(folder, {"behaviors": {"Scripted": settings}}, seed=1)
    return torch.load(run.folder / "Scripted" / "checkpoint.pt", map_location="cpu", weights_only=True)["agent"]


def test_the_callers_default_device_changes_nothing_and_stays(tmp_path, monkeypatch):
    monkeypatch.setattr(Capturer, "has_warned", False)
    settings = small("bridge_auto") | {"threaded": False, "max_steps": 500}
    expected = weights_after(tmp_path / "plain", settings)
    with torch.device("meta"):
        found = weights_after(tmp_path / "meta", settings)
        assert torch.ones(1).is_meta
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert not Capturer.has_warned


@needs_mlagents
def test_the_host_loop_trains_and_captures_under_another_default_device(tmp_path):
    program = "import torch; from mlagents.trainers import learn; torch.set_default_device('meta'); learn.main()"
    config = {"behaviors": {"Tug": WIDE_PPO, "Crane": small("bridge_auto") | {"max_steps": 600}}}
    how = {"env": {"UNITY_BRIDGE_LOOP": "host"}, "command": [sys.executable, "-c", program]}
    run = Learn(tmp_path, config, "--env", "mock:Harbor", **how).finish()
    assert "host loop" in run.output
    assert "could not be captured" not in run.output
    assert "before its first update" not in run.output
    assert {path.stem for path in run.folder.glob("*.onnx")} >= {"Tug", "Crane"}


@pytest.fixture(params=["ones", "conv2d"])
def _old_gpu(request, monkeypatch):
    """torch lists it, and then either its own kernels or cuDNN's fail."""
    ones, on_gpu = torch.ones, []

    def fail(*arguments, **keywords):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore lines.")

    def ones_on_gpu(*shape, device=None):
        on_gpu[:] = [True] * (torch.device(device or "cpu").type == "cuda")
        return fail() if on_gpu and request.param == "ones" else ones(*shape)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones_on_gpu)
    monkeypatch.setattr(torch.nn.functional, "conv2d", lambda *given: fail() if on_gpu else torch.conv2d(*given))


@pytest.mark.usefixtures("_old_gpu")
def test_a_gpu_that_does_not_work_is_passed_over_unless_it_was_asked_for(caplog):
    assert devices.choose_device(None, heavy=False) == CPU
    assert not caplog.text
    assert devices.choose_device(None, heavy=True) == CPU
    assert "cannot use it (CUDA error: no kernel image is available for execution on the device)" in caplog.text
    assert doctor._device(None).startswith("cpu; PyTorch lists a GPU but cannot use it (CUDA error")
    with pytest.raises(ConfigError, match="--torch-device cuda cannot be used: CUDA error: no kernel image"):
        devices.choose_device("cuda", heavy=False)


def test_a_torch_that_cannot_read_numpys_arrays_stops_the_run_with_the_fix(tmp_path, monkeypatch):
    def from_numpy(array):
        raise RuntimeError("Numpy is not available")

    monkeypatch.setattr(torch, "from_numpy", from_numpy)
    with pytest.raises(BridgeError, match='pip install "numpy<2"'):
        api_train(tmp_path, {"behaviors": {"Scripted": behavior()}})
    assert not (tmp_path / "results").exists()
