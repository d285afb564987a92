"""Every kind of environment returns these types at each exchange."""

from typing import NamedTuple

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import Steps


class Stat(NamedTuple):
    """A stat is one value from the scene's StatsRecorder."""

    name: str
    value: float
    aggregation: str


class Team(NamedTuple):
    """A team holds the entries that came under one name on the wire: one behaviour's agents with one team id."""

    wire_name: str
    spec: BehaviorSpec
    steps: Steps


class Report(NamedTuple):
    """A report is one message from one player, with the steps of each team and the scene's statistics."""

    player: int
    teams: list[Team]
    stats: list[Stat]
