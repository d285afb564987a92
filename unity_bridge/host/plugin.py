"""The two entry points. The host loads them on every run, so they import no more than they need."""

from typing import Any


def trainer_types() -> tuple[dict[str, Any], dict[str, Any]]:
    from unity_bridge.agents.registry import agent_types
    from unity_bridge.host import patches, stand_ins

    patches.install()
    names = agent_types()
    return dict.fromkeys(names, _trainer), {name: stand_ins.hyperparameter_class(name) for name in names}


def _trainer(*arguments: Any) -> Any:
    from unity_bridge.host.trainer import BridgeTrainer

    return BridgeTrainer(*arguments)


def stats_writers(options: Any) -> list[Any]:
    from unity_bridge.host.session import session_for

    return [session_for(options).stock_stats]
