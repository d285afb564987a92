"""Notices a trainer that does not suit the scene's groups."""

import logging

from unity_bridge.agents.schemes import no_groups_error
from unity_bridge.experience.transitions import Transitions

log = logging.getLogger(__name__)

PATIENCE = 5000  # decisions within which a group must appear


class GroupWatch:
    def __init__(self, behavior: str, trainer_type: str, for_teams: bool) -> None:
        self._behavior, self._trainer_type, self._for_teams = behavior, trainer_type, for_teams
        self._settled, self._seen = False, 0

    def check(self, data: Transitions, is_last: bool) -> None:
        if self._settled:
            return
        self._seen += data.size
        if self._for_teams:
            self._settled = bool(data.group.id.any())
            if not self._settled and (self._seen > PATIENCE or is_last):
                raise no_groups_error(self._behavior)
        elif data.group.reward.any():
            self._settled = True
            log.warning(
                "%s receives group rewards. %s adds them to each agent's own, so an agent that leaves early gets "
                "nothing for what its team earns later. bridge_mappo and bridge_masac train teams.",
                self._behavior,
                self._trainer_type,
            )
