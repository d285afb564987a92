"""This module declares the keys under `bridge: cluster`."""

import re
from dataclasses import dataclass

from unity_bridge.common.errors import did_you_mean
from unity_bridge.common.settings import SettingsConflict, setting

LOCAL, AUTO = "local", "auto"


def is_host_and_port(address: str) -> bool:
    """Tell whether the text has the form HOST:PORT."""
    return re.fullmatch(r"[\w.\-\[\]:]+:[0-9]{1,5}", address) is not None and 0 < int(address.split(":")[-1]) < 2**16


def require_ray_address(address: str) -> None:
    """Raise SettingsConflict unless the address is `local`, `auto` or HOST:PORT."""
    if address not in (LOCAL, AUTO) and not is_host_and_port(address):
        hint = did_you_mean(address, (LOCAL, AUTO))
        raise SettingsConflict("address", f"address must be local, auto, or the HOST:PORT of a cluster's head.{hint}")


@dataclass(frozen=True)
class ClusterSettings:
    """These settings say which Ray cluster runs the players, and how many collectors it starts."""

    address: str = setting(
        LOCAL, "`local` starts Ray on this machine. `HOST:PORT` joins a cluster, and `auto` the one that runs here."
    )
    collectors: int = setting(2, "Processes that each run `--num-envs` players.", at_least=1, at_most=1024)
    cpus_per_collector: float = setting(1.0, "The CPUs that Ray reserves for each collector.", at_least=0)
    max_policy_lag: int = setting(
        2, "On-policy trainers do not learn from decisions that are more updates old than this.", at_least=1
    )
    dashboard: bool = setting(
        False,
        "With `local`: start Ray's dashboard. It needs `ray[default]`, and asks the clouds' metadata addresses where "
        "it runs.",
    )

    def __post_init__(self) -> None:
        require_ray_address(self.address)
