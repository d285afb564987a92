"""What an environment tells at each exchange, whichever kind it is."""

from typing import NamedTuple

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Steps


class Stat(NamedTuple):
    """A value from the scene's StatsRecorder."""

    name: str
    value: float
    aggregation: str


class Team(NamedTuple):
    """The entries under one name on the wire: a behaviour's agents of one team."""

    wire_name: str
    spec: BehaviorSpec
    steps: Steps


class Report(NamedTuple):
    player: int
    teams: list[Team]
    stats: list[Stat]
