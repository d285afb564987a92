"""The update ratio is the number of decisions per gradient step of an off-policy algorithm."""

import statistics
from collections import deque

from unity_bridge.metrics import pace

SECONDS_PER_DECISION = 0.004  # Each decision may get this much learning, so a faster scene runs at 250 steps a second.
EARLY_STEPS = 20_000  # That time grows from 0 over these steps, or the first few episodes would be memorised.
SCARCE_STEPS = 200_000  # That time shrinks after these steps, so that a long run on a fast scene does not take days.
FEWEST, FEWEST_IF_WAITED_FOR, MOST = 0.25, 1.0, 64.0  # These bound the decisions per update.
TURNS = 15  # Times are medians over this many turns, so that a pause in the Editor does not count.


class UpdateRatio:
    """This ratio stays at the `steps_per_update` that it was given."""

    def __init__(self, steps_per_update: float) -> None:
        self.steps_per_update = steps_per_update

    def observe(self, step: int, decisions: int, updates: int, seconds: float) -> None:
        """Take note of one turn of learning: its new decisions, its updates and their time.

        A fixed ratio ignores it.
        """


class MeasuredRatio(UpdateRatio):
    """This ratio adapts, so that updates fill the time that Unity takes for its steps, or a `share` of that time."""

    def __init__(self, time_spent: pace.TimeSpent, share: float = 1.0) -> None:
        super().__init__(4.0)
        self._time_spent, self._share, self._collecting = time_spent, share, 0.0
        self._per_decision: deque[float] = deque(maxlen=TURNS)
        self._per_update: deque[float] = deque(maxlen=TURNS)

    def observe(self, step: int, decisions: int, updates: int, seconds: float) -> None:
        """Recompute the ratio from the latest times of collecting a decision and of one update."""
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
