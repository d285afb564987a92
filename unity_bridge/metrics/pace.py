"""This module measures how fast a run is and where its time goes, and advises on the bottleneck."""

import time
from collections.abc import Callable, Mapping

from unity_bridge.metrics import schema

WAITING, ACTING, UPDATING, EVALUATING = "waiting", "acting", "updating", "evaluating"
SHARE_TAGS = {
    WAITING: schema.DIAG_WAITING_SHARE,
    ACTING: schema.DIAG_ACTING_SHARE,
    UPDATING: schema.DIAG_UPDATING_SHARE,
    EVALUATING: schema.DIAG_EVALUATING_SHARE,
}
_ADVICE = {
    WAITING: "Unity is the bottleneck: run more players (--num-envs, with a build), put more agents in the scene "
    "(--num-areas), or raise --time-scale.",
    ACTING: "Choosing actions is the bottleneck: more agents per player (--num-areas) share each forward pass.",
    UPDATING: "Updating is the bottleneck.",
    EVALUATING: "Evaluation is the bottleneck: raise its interval, or lower its episodes or max_length.",
}
MOST_OF_THE_TIME = 0.5  # Even if a smaller share took no time at all, the run would not be twice as fast.

TimeSpent = Callable[[], Mapping[str, float]]
_Mark = tuple[int, float, Mapping[str, float]]  # A mark holds the step, the clock and the seconds by activity.


class Pace:
    """This measures a behaviour's steps per second, and each activity's share of the time.

    `time_spent` returns the run's seconds so far by activity. They cover all behaviours, which share one loop.
    """

    def __init__(self, step: int, time_spent: TimeSpent) -> None:
        self._time_spent = time_spent
        self._first = self._last = self._end = self._mark(step)

    def _mark(self, step: int) -> _Mark:
        return step, time.perf_counter(), dict(self._time_spent())

    def _between(self, earlier: _Mark, later: _Mark) -> tuple[float, dict[str, float]]:
        (step, then, spent_then), (last_step, now, spent) = earlier, later
        seconds = max(now - then, 1e-9)
        shares = {
            name: min((spent[name] - spent_then.get(name, 0.0)) / seconds, 1.0) for name in spent if name in SHARE_TAGS
        }
        return (last_step - step) / seconds, shares

    def end_window(self, step: int) -> dict[str, float]:
        """Return the speed and the shares of time since the last summary by tag, and start a new window."""
        earlier, self._last = self._last, self._mark(step)
        self._end = self._last
        speed, shares = self._between(earlier, self._last)
        return {schema.DIAG_STEPS_PER_SECOND: speed} | {SHARE_TAGS[name]: share for name, share in shares.items()}

    def include_time_since(self) -> None:
        """Count the time since the last summary in the closing line.

        An evaluation runs after its window has ended, so the last one would otherwise not be counted.
        """
        self._end = self._mark(self._last[0])

    def closing_line(self, advises: bool, overhead_advice: str | None = None, update_advice: str = "") -> str:
        """Describe the whole run's speed and, if `advises` and one activity takes most of the time, how to relieve it.

        `overhead_advice` is for time that is unmeasured. `update_advice` is for updates, and begins with a space.
        """
        speed, measured = self._between(self._first, self._end)
        shares = {name: measured.get(name, 0.0) for name in SHARE_TAGS}
        slowest = max(shares, key=shares.__getitem__)
        advice = ""
        if advises and shares[slowest] >= MOST_OF_THE_TIME:
            advice = f" {_ADVICE[slowest]}{update_advice * (slowest == UPDATING)}"
        elif advises and overhead_advice and 1 - sum(shares.values()) >= MOST_OF_THE_TIME:
            advice = f" {overhead_advice}"
        evaluating = f", {shares[EVALUATING]:.0%} evaluating" if EVALUATING in measured else ""
        return (
            f"{speed:,.0f} steps/s; {shares[WAITING]:.0%} of the time waiting for Unity, {shares[ACTING]:.0%} acting, "
            f"{shares[UPDATING]:.0%} updating{evaluating}.{advice}"
        )
