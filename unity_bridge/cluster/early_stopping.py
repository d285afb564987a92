"""Stops poor trials by asynchronous successive halving (Li et al., 2020), comparing only trials that are alike.

Trials may differ in seed, lesson or scene. Ray Tune's own scheduler compares every trial with every other, and ends a
trial before its model can be scored.
"""

import math
from collections.abc import Hashable

import numpy as np

from unity_bridge.config.sweep import EarlyStopping


class SuccessiveHalving:
    """Decides at each rung, which is a number of steps, whether a config goes on."""

    def __init__(self, settings: EarlyStopping) -> None:
        self._settings = settings
        self._values: dict[tuple[int, Hashable], list[float]] = {}  # The key is a rung and the conditions.
        self._stops: dict[tuple[int, Hashable], bool] = {}  # The key is a rung and a config.

    def should_stop(self, config: Hashable, conditions: Hashable, step: int, value: float) -> bool:
        """Tell whether `value` is poor among those that reached this rung in equal `conditions`. Higher is better.

        The first of a config's seeds to reach a rung decides for all, so that all are trained equally long.
        """
        rung, factor = self._settings.after_steps, self._settings.keep_one_in
        if step < rung or math.isnan(value):
            return False
        while rung * factor <= step:
            rung *= factor
        if (rung, config) not in self._stops:
            earlier = self._values.setdefault((rung, conditions), [])
            self._stops[rung, config] = bool(earlier and value < np.quantile(earlier, 1 - 1 / factor))
            earlier.append(value)
        return self._stops[rung, config]
