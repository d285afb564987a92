"""Notices a trainer that does not suit the scene's groups."""

import logging

from unity_bridge.experience.transitions import Transitions

log = logging.getLogger(__name__)

PATIENCE = 5000  # A group must appear within this many decisions.


class GroupCheck:
    """Warns once of a team trainer whose agents have no group, or of group rewards without a team trainer."""

    def __init__(self, behavior: str, trainer_type: str, for_teams: bool, lacks_its_team: bool) -> None:
        self._behavior, self._trainer_type, self._for_teams = behavior, trainer_type, for_teams
        self._settled, self._seen = False, 0
        if lacks_its_team:  # Under ctce, the first message's groups have already shaped the network.
            self._warn_of_no_groups()

    def _warn_of_no_groups(self) -> None:
        self._settled = True
        log.warning(
            "%s has the team trainer %s, but none of its agents is in a group, so each learns alone. For teamwork, "
            "register them with a SimpleMultiAgentGroup in Unity before their first decision.",
            self._behavior,
            self._trainer_type,
        )

    def check(self, data: Transitions, is_last: bool) -> None:
        """Look at the next rows. `is_last` says that the run ends with them."""
        if self._settled:
            return
        self._seen += data.size
        if self._for_teams:
            self._settled = bool(data.group.id.any())
            if not self._settled and (self._seen > PATIENCE or is_last):
                self._warn_of_no_groups()
        elif data.group.reward.any():
            self._settled = True
            log.warning(
                "%s receives group rewards. %s adds them to each agent's own, so an agent that leaves early gets "
                "nothing for what its team earns later. bridge_mappo and bridge_masac train teams.",
                self._behavior,
                self._trainer_type,
            )
