"""This module holds the accumulators of `MetricsLogger`. They merge exactly, and their size is bounded."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

REDUCTIONS = ("mean", "min", "max", "sum", "lifetime_sum", "last", "percentiles", None)
MAX_ITEMS = 1_000
MAX_PERCENTILE_VALUES = 100_000


class Rule(NamedTuple):
    """A rule holds the settings of one key, which `MetricsLogger` describes."""

    reduce: str | None
    window: int | None
    clear_on_reduce: bool
    with_throughput: bool
    percentiles: tuple[float, ...]


class Accumulator:
    """This keeps a count and a running result of some values, and the latest values if the rule needs them."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.count = 0
        self.total = 0.0  # This sums all values whatever the window, for means, sums and throughput.
        self.extreme = 0.0  # This is the minimum, the maximum or the last value, as the rule asks.
        limit = rule.window or {None: MAX_ITEMS, "percentiles": MAX_PERCENTILE_VALUES}.get(rule.reduce)
        self.items: deque[Any] | None = deque(maxlen=limit) if limit else None

    def add(self, values: Sequence[Any]) -> None:
        """Include these values."""
        if self.rule.reduce is None:
            self.absorb((len(values), 0.0, 0.0, values))
        elif values:
            self.absorb((len(values), sum(values), self._pick(values), values))

    def absorb(self, state: Sequence[Any]) -> None:
        """Include the values of another accumulator, given as its `state()`."""
        count, total, extreme, items = state
        if not count:
            return
        self.extreme = self._pick((self.extreme, extreme)) if self.count else extreme
        self.count += count
        self.total += total
        if self.items is not None:
            self.items.extend(items)

    def state(self) -> tuple[int, float, float, list[Any]]:
        """Return the count, the total, the extreme and the kept values, as plain types."""
        return self.count, self.total, self.extreme, list(self.items or ())

    def result(self) -> Any:
        """Return the values reduced by the rule. There must be at least one."""
        reduce = self.rule.reduce
        if reduce is None:
            return list(self.items or ())
        if reduce == "percentiles":
            found = np.percentile(list(self.items or ()), self.rule.percentiles)
            return dict(zip(self.rule.percentiles, found.tolist(), strict=True))
        count, total, extreme = self.count, self.total, self.extreme
        if self.items is not None:
            count, total, extreme = len(self.items), sum(self.items), self._pick(self.items)
        if reduce == "mean":
            return total / count
        return total if reduce in ("sum", "lifetime_sum") else extreme

    def _pick(self, values: Sequence[float]) -> float:
        if self.rule.reduce == "min":
            return min(values)
        return max(values) if self.rule.reduce == "max" else values[-1]
