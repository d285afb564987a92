"""How many decisions go to one gradient step of an off-policy trainer."""

import statistics
from collections import deque

from unity_bridge.metrics import pace

SECONDS_PER_DECISION = 0.004  # of learning, at least: 250 steps a second on any scene that is faster
EARLY_STEPS = 20_000  # over which it grows from 0: the first few episodes would be learned by heart
SCARCE_STEPS = 200_000  # past these, that least time shrinks, so that a long run on a fast scene takes no days
FEWEST, FEWEST_IF_WAITED_FOR, MOST = 0.25, 1.0, 64.0  # decisions per update
TURNS = 15  # whose median counts, so that a pause in the Editor does not


class UpdateRatio:
    """A fixed one."""

    def __init__(self, steps_per_update: float) -> None:
        self.steps_per_update = steps_per_update

    def observe(self, step: int, decisions: int, updates: int, seconds: float) -> None:
        """After each turn of learning: its new decisions, its updates, and the time that those took."""


class MeasuredRatio(UpdateRatio):
    """Updates fill the time that Unity takes for its steps, or this `share` of it."""

    def __init__(self, time_spent: pace.TimeSpent, share: float = 1.0) -> None:
        super().__init__(4.0)
        self._time_spent, self._share, self._collecting = time_spent, share, 0.0
        self._per_decision: deque[float] = deque(maxlen=TURNS)
        self._per_update: deque[float] = deque(maxlen=TURNS)

    def observe(self, step: int, decisions: int, updates: int, seconds: float) -> None:
        spent = self._time_spent()
        before, self._collecting = self._collecting, spent.get(pace.WAITING, 0.0) + spent.get(pace.ACTING, 0.0)
        self._per_decision.append((self._collecting - before) / decisions)
        if not updates:
            return
        self._per_update.append(seconds / updates)
        update, spare = statistics.median(self._per_update), self._share * statistics.median(self._per_decision)
        least = SECONDS_PER_DECISION * min(max(step, 1) / EARLY_STEPS, 1, SCARCE_STEPS / max(step, 1))
        ratio = min(update / max(spare, 1e-9), max(update / least, FEWEST_IF_WAITED_FOR))
        self.steps_per_update = min(max(ratio, FEWEST), MOST)
