"""Faster trainers and one metric schema for Unity ML-Agents."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from unity_bridge import envs
    from unity_bridge.agents import register_agent
    from unity_bridge.api.evaluation import EvaluationReport, evaluate
    from unity_bridge.api.models import Model, load
    from unity_bridge.api.training import TrainResult, train
    from unity_bridge.checkpoints.actors import load_actor
    from unity_bridge.common.errors import BridgeError
    from unity_bridge.learning.callback import Callback
    from unity_bridge.shipping.distilling import DistillReport, distill
    from unity_bridge.shipping.gating import GateReport, gate
    from unity_bridge.shipping.leveling import Level, levels

__all__ = [
    "BridgeError",
    "Callback",
    "DistillReport",
    "EvaluationReport",
    "GateReport",
    "Level",
    "Model",
    "TrainResult",
    "distill",
    "envs",
    "evaluate",
    "gate",
    "levels",
    "load",
    "load_actor",
    "register_agent",
    "train",
]
_HOMES = {
    "BridgeError": "common.errors",
    "Callback": "learning.callback",
    "load_actor": "checkpoints.actors",
    "register_agent": "agents",
    **dict.fromkeys(("EvaluationReport", "evaluate"), "api.evaluation"),
    **dict.fromkeys(("Model", "load"), "api.models"),
    **dict.fromkeys(("TrainResult", "train"), "api.training"),
    **dict.fromkeys(("DistillReport", "distill"), "shipping.distilling"),
    **dict.fromkeys(("GateReport", "gate"), "shipping.gating"),
    **dict.fromkeys(("Level", "levels"), "shipping.leveling"),
}


def __getattr__(name: str) -> Any:
    # On demand, so that the mock and the metrics start without torch.
    if name == "envs":
        return importlib.import_module("unity_bridge.envs")
    if name in _HOMES:
        return getattr(importlib.import_module(f"unity_bridge.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unity_bridge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
