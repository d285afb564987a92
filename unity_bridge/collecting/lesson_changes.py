"""Which episodes began before the environment parameters last changed."""

from collections.abc import Collection, Mapping

from unity_bridge.collecting.agent_manager import AgentManager
from unity_bridge.experience.transitions import Transitions

# Unity runs OnEpisodeBegin up to one decision period before the episode's first decision reaches us. A Decision
# Requester's longest period is 20 steps, and each message is at least one step.
MESSAGES_IN_DOUBT = 20


class LessonChanges:
    """A scene reads its parameters as an episode begins, so for a while its agents are still in the lesson before."""

    def __init__(self, parameters: bytes) -> None:
        self.parameters = parameters
        self._messages_left: dict[int, int] = {}  # This has the players whose new episodes are still in doubt.
        self._first_episode: dict[str, int] | None = {}  # By behaviour. It is None while a player is in doubt.
        self._is_by_reset = False

    def change(self, parameters: bytes, players: Collection[int], reset: bool) -> None:
        """Note that these parameters go to the players with their next actions, or with a reset."""
        if parameters != self.parameters:
            self.parameters, self._first_episode, self._is_by_reset = parameters, None, reset
            self._messages_left = dict.fromkeys(players, MESSAGES_IN_DOUBT + 1)

    def heard_from(self, player: int) -> None:
        """Count one message."""
        if player in self._messages_left:
            self._messages_left[player] -= 1
            if not self._messages_left[player]:
                del self._messages_left[player]

    def began_afresh(self, player: int) -> None:
        """Note that a player was reset or lost, so that none of its old episodes go on."""
        self._messages_left.pop(player, None)

    def marked(self, taken: Mapping[str, Transitions], behaviors: Mapping[str, AgentManager]) -> dict[str, Transitions]:
        """Return a batch's rows with their `is_stale` column filled."""
        if self._first_episode is None and not self._messages_left:
            self._first_episode = {
                name: each.first_episode_since_reset if self._is_by_reset else each.assembler.next_episode_id
                for name, each in behaviors.items()
            }
        first = self._first_episode
        return {
            name: data._replace(is_stale=data.episode_id < (float("inf") if first is None else first.get(name, 0)))
            for name, data in taken.items()
        }
