"""The registry maps each trainer type to its algorithm. Settings, export, resuming and tests all follow from it."""

import functools
import logging
import re
from importlib.metadata import entry_points

from unity_bridge.agents.a2c import A2C
from unity_bridge.agents.a3c import A3C
from unity_bridge.agents.adhdp import ADHDP
from unity_bridge.agents.adp import ADP
from unity_bridge.agents.auto import Auto
from unity_bridge.agents.base import Agent
from unity_bridge.agents.ddpg import DDPG
from unity_bridge.agents.dqn import DQN
from unity_bridge.agents.dsac import DSAC
from unity_bridge.agents.gail import GAIL
from unity_bridge.agents.mappo import MAPPO
from unity_bridge.agents.masac import MASAC
from unity_bridge.agents.off_policy import OffPolicyAgent
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.agents.ppo import PPO
from unity_bridge.agents.sac import SAC
from unity_bridge.agents.vpg import VPG

log = logging.getLogger(__name__)

PREFIX = "bridge_"
ENTRY_POINTS = "unity_bridge.agents"

_AGENTS: dict[str, type[Agent]] = {
    "bridge_auto": Auto,
    "bridge_ppo": PPO,
    "bridge_vpg": VPG,
    "bridge_a2c": A2C,
    "bridge_a3c": A3C,
    "bridge_dqn": DQN,
    "bridge_ddpg": DDPG,
    "bridge_sac": SAC,
    "bridge_dsac": DSAC,
    "bridge_adhdp": ADHDP,
    "bridge_adp": ADP,
    "bridge_gail": GAIL,
    "bridge_mappo": MAPPO,
    "bridge_masac": MASAC,
}


def register_agent(trainer_type: str, agent: type[Agent]) -> None:
    """Make `agent` a `trainer_type`. An installed package does this with an entry point in `unity_bridge.agents`."""
    if not re.fullmatch(rf"{PREFIX}[a-z0-9_]+", trainer_type):
        raise ValueError(f"A trainer type is '{PREFIX}' and a lowercase name, not '{trainer_type}'.")
    if not (isinstance(agent, type) and issubclass(agent, OnPolicyAgent | OffPolicyAgent)):
        raise TypeError(f"{agent!r} must be a subclass of OnPolicyAgent or OffPolicyAgent.")
    if _AGENTS.setdefault(trainer_type, agent) is not agent:
        raise ValueError(f"'{trainer_type}' is taken. Choose another name.")


@functools.cache
def _load_other_packages() -> None:
    for entry_point in entry_points(group=ENTRY_POINTS):
        try:
            register_agent(entry_point.name, entry_point.load())
        except Exception as error:  # One broken package must not stop the other trainers from loading.
            log.warning("The trainer %s (%s) could not be loaded: %r", entry_point.name, entry_point.value, error)


def agent_types() -> dict[str, type[Agent]]:
    """Return every algorithm by its trainer type, including those that other installed packages provide."""
    _load_other_packages()
    return dict(_AGENTS)
