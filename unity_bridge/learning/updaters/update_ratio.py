"""The update ratio is the number of decisions per gradient step of an off-policy algorithm."""

from collections.abc import Callable

from unity_bridge.metrics import pace

WINDOW = 128  # The scene is timed over this many decisions at a time.
FEWEST_WINDOWS = 3


class UpdateRatio:
    """This ratio stays at the `steps_per_update` that it was given."""

    def __init__(self, steps_per_update: float) -> None:
        self.steps_per_update = steps_per_update

    def observe(self, decisions: int, is_warming_up: bool) -> None:
        """Take note of new decisions, before they are learned from. A fixed ratio ignores them."""


class MeasuredRatio(UpdateRatio):
    """This ratio is chosen once, before the first update. `choose` is given the scene's seconds per decision.

    That is the time of the quickest window, because a pause in the Editor or a busy machine can only add to it. After
    too short a warm-up it is 0.
    """

    def __init__(self, time_spent: pace.TimeSpent, choose: Callable[[float], float]) -> None:
        super().__init__(1.0)
        self._time_spent, self._choose, self._is_chosen = time_spent, choose, False
        self._decisions, self._seconds, self._windows = 0, 0.0, list[float]()

    def observe(self, decisions: int, is_warming_up: bool) -> None:
        """Time the scene, and choose the ratio as the warm-up ends."""
        if self._is_chosen:
            return
        self._decisions += decisions
        if self._decisions >= WINDOW:
            before, self._seconds = self._seconds, self._time_spent().get(pace.WAITING, 0.0)
            self._windows.append((self._seconds - before) / self._decisions)
            self._decisions = 0
        if not is_warming_up:
            self._is_chosen = True
            self.steps_per_update = self._choose(min(self._windows) if len(self._windows) >= FEWEST_WINDOWS else 0.0)
