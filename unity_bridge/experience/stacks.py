"""Unity clears stacked observations when an episode ends, but not when the trainer resets the scene.

The first decisions after a reset would see the end of another episode, which no shipped model ever does.
"""

from collections import Counter, defaultdict

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import CONTINUES, Steps

MOST_ENTRIES = 200_000  # At most this many entries are tracked after a reset.


class StaleFrames:
    """This zeroes the stacked frames of vector sensors that date from before a reset.

    A player that is seen for the first time is treated as just reset, because something else may have reset it.
    """

    def __init__(self, spec: BehaviorSpec) -> None:
        self._stacks = {
            index: (each.stacks, each.size // each.stacks)
            for index, each in enumerate(spec.sensors)
            if each.stacks > 1 and len(each.shape) == 1
        }
        self._deepest = max((frames for frames, _ in self._stacks.values()), default=1)
        # This counts each agent's frames since the reset, by player.
        self._fresh_frames: dict[int, Counter[int]] = defaultdict(Counter)
        self._settled: set[int] = set()
        self._entries = 0

    def note_reset(self, player: int) -> None:
        """Record that the player was reset, so that all its stacked frames so far are stale."""
        self._settled.discard(player)
        self._entries = 0
        self._fresh_frames.pop(player, None)

    def clear(self, player: int, steps: Steps) -> None:
        """Zero the stale frames in these steps, in place."""
        if player in self._settled:
            return
        fresh, self._entries = self._fresh_frames[player], self._entries + len(steps.agent)
        for row, (agent, ending) in enumerate(zip(steps.agent.tolist(), steps.ending.tolist(), strict=True)):
            fresh[agent] += 1
            for index, (frames, size) in self._stacks.items():
                steps.observations.sensors[index][row, : max(frames - fresh[agent], 0) * size] = 0
            if ending != CONTINUES:
                fresh[agent] = self._deepest
        # The limit on entries covers agents that vanish with no ending, and scenes that keep adding agents.
        if min(fresh.values()) >= self._deepest or self._entries > MOST_ENTRIES:
            self._settled.add(player)
