"""Defines the two plugin entry points. ML-Agents loads them on every run, so they import no more than they need."""

from typing import Any


def trainer_types() -> tuple[dict[str, Any], dict[str, Any]]:
    """Install the patches, and return the bridge trainers and their settings classes by name, for ML-Agents."""
    from unity_bridge.agents.registry import agent_types
    from unity_bridge.host import patches, stand_ins

    patches.install()
    names = agent_types()
    return dict.fromkeys(names, _trainer), {name: stand_ins.hyperparameter_class(name) for name in names}


def _trainer(*arguments: Any) -> Any:
    from unity_bridge.host.trainer import BridgeTrainer

    return BridgeTrainer(*arguments)


def stats_writers(options: Any) -> list[Any]:
    """Return the stats writer that translates stock trainers' statistics, and open the run's session if need be."""
    from unity_bridge.host.session import session_for

    return [session_for(options).stock_stats]
