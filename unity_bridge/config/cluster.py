"""The keys under `bridge: cluster`."""

import re
from dataclasses import dataclass

from unity_bridge.common.settings import SettingsConflict, setting

LOCAL, AUTO = "local", "auto"


def require_ray_address(address: str) -> None:
    if address not in (LOCAL, AUTO) and not re.fullmatch(r"[\w.\-\[\]:]+:[0-9]{1,5}", address):
        raise SettingsConflict(
            "address", "address must be local, auto, or the HOST:PORT that `ray start --head` printed."
        )


@dataclass(frozen=True)
class ClusterSettings:
    address: str = setting(
        LOCAL, "`local` starts Ray on this machine. `HOST:PORT`, or `auto`, joins a cluster begun with `ray start`."
    )
    collectors: int = setting(2, "Processes that each run `--num-envs` players.", at_least=1, at_most=1024)
    cpus_per_collector: float = setting(1.0, "What each takes of a node's CPUs, as Ray counts them.", at_least=0)
    max_policy_lag: int = setting(
        2, "On-policy trainers do not learn from decisions that are more updates old than this.", at_least=1
    )
    dashboard: bool = setting(False, "With `local`: start Ray's dashboard, which needs `ray[default]`.")

    def __post_init__(self) -> None:
        require_ray_address(self.address)
