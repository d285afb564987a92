"""Test the installation, and say how to fix what fails. The exit code is 1 if anything does."""

import argparse
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from unity_bridge.cli import doctor_versions
from unity_bridge.common import ml_agents
from unity_bridge.common.errors import BridgeError

REINSTALL = "Install unity-bridge again into a fresh environment: uv venv"
RUN_SECONDS = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declare the flag that chooses the device to test."""
    parser.add_argument(
        "--torch-device", metavar="DEVICE", help="the device to test (default: the GPU, if there is one)"
    )


def _server(device: str | None) -> str:
    from unity_bridge.wire.server import private_layer_fault

    if fault := private_layer_fault():
        return f"grpcio's public one, which is slower, because the quick one fails with this grpcio: {fault}"
    return "the quick one works with this grpcio"


def _device(device: str | None) -> str:
    import torch

    from unity_bridge.learning.devices import choose_device, device_fault, require_numpy_support

    require_numpy_support()
    if not device and torch.cuda.is_available() and (fault := device_fault("cuda")):
        return f"cpu; PyTorch lists a GPU but cannot use it ({fault}), which only slows cameras and wide networks"
    chosen = choose_device(device, heavy=True)
    if chosen.type == "cuda":
        return f"{chosen}: {torch.cuda.get_device_name(chosen)}"
    no_gpu = "this PyTorch is built without CUDA" if torch.version.cuda is None else "PyTorch finds no NVIDIA GPU"
    return str(chosen) if device else f"cpu; {no_gpu}, which only slows cameras and wide networks"


def _export(device: str | None) -> str:
    from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
    from unity_bridge.export.exporter import export_onnx
    from unity_bridge.export.unity_rules import check_model
    from unity_bridge.networks.actor import Actor
    from unity_bridge.networks.heads import GaussianHead
    from unity_bridge.networks.settings import MemorySettings, NetworkSettings

    sensors = (SensorSpec("camera", (3, 36, 36), "image"), SensorSpec("vector", (4,)))
    actor = Actor(
        BehaviorSpec("Trial", sensors, ActionSpec(1, (2,))), NetworkSettings(memory=MemorySettings()), GaussianHead
    )
    if problems := check_model(export_onnx(actor), needs_trial=False).objections:
        raise BridgeError(" ".join(problems))
    if importlib.util.find_spec("onnxruntime") is None:
        return "it works, but without onnxruntime, which this Python may have no wheel of, no model can be played here"
    return "a model with a camera, memory and both kinds of action meets Unity's rules"


def _mock_run(device: str | None) -> str:
    from unity_bridge.wire.ports import any_free_port

    command = "mlagents-learn" if ml_agents.is_usable() else "unity-bridge train"
    settings = {
        "trainer_type": "bridge_ppo",
        "hyperparameters": {"batch_size": 64, "buffer_size": 256},
        "max_steps": 600,
    }
    with tempfile.TemporaryDirectory(prefix="unity-bridge-", ignore_cleanup_errors=True) as folder:
        Path(folder, "doctor.yaml").write_text(
            json.dumps({"bridge": {"wandb": False, "playoff": {"min_seconds": 1}}, "behaviors": {"Basic": settings}}),
            "utf-8",
        )
        flags = [
            "--env",
            "mock:Basic",
            "--base-port",
            str(any_free_port()),
            *(["--torch-device", device] if device else []),
        ]
        done = subprocess.run(
            [*ml_agents.training_command(), "doctor.yaml", *flags],
            cwd=folder,
            env={**os.environ, "PYTHONUTF8": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            timeout=RUN_SECONDS,
        )
        if done.returncode or not Path(folder, "results", "ppo", "Basic.onnx").is_file():
            raise BridgeError(
                f"{command} ended with:\n" + "\n".join(f"      {x}" for x in done.stdout.splitlines()[-8:])
            )
    return f"{command} trained mock:Basic on the {'direct' if 'direct loop runs' in done.stdout else 'host'} loop"


_CHECKS: list[tuple[str, Callable[[str | None], str], str]] = [
    ("Versions", lambda device: doctor_versions.versions(), REINSTALL),
    (
        "Plugin",
        lambda device: doctor_versions.plugin(),
        f"`unity-bridge train` needs no ML-Agents. {ml_agents.HOW_TO_GET}",
    ),
    ("Server", _server, REINSTALL),
    ("Device", _device, "Install a PyTorch build for your GPU and driver, or train with --torch-device cpu."),
    ("Export", _export, 'Install versions that can write opset 9: uv pip install "torch<2.17"'),
    (
        "Mock run",
        _mock_run,
        "If nothing above failed, let Python accept connections from this machine in the firewall.",
    ),
]


def run(arguments: argparse.Namespace) -> None:
    """Run every check, print each result or its fix, and exit with 1 if any failed."""
    failed = False
    for name, check, fix in _CHECKS:
        try:
            print(f"ok    {name}: {check(arguments.torch_device)}", flush=True)
        except Exception as error:  # A broken installation can raise any kind of error.
            failed = True
            print(f"FAIL  {name}: {error if isinstance(error, BridgeError) else repr(error)}\n      {fix}", flush=True)
    if failed:
        sys.exit(1)
