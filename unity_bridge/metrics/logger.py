"""Collectors, learners and workers record numbers with `MetricsLogger`, which follows RLlib's class of that name."""

import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from unity_bridge.common.errors import did_you_mean
from unity_bridge.metrics.reductions import REDUCTIONS, Accumulator, Rule

log = logging.getLogger(__name__)

Key = str | tuple[str, ...]
_Path = tuple[str, ...]
_UNSET: Any = object()


class Packet(dict[str, Any]):
    """A packet is the nested dict of results from `reduce()`. It also carries the new values that `merge()` needs."""

    new_values: dict[_Path, tuple[tuple[Any, ...], tuple[Any, ...]]]


class _Series:
    """A series holds one key's values. `unsent` holds those that no parent has seen, so that none is merged twice."""

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self.held = Accumulator(rule)
        self.unsent = Accumulator(rule)

    def throughput(self, seconds: float) -> float:
        amount = self.unsent.total if self.rule.reduce in ("sum", "lifetime_sum") else self.unsent.count
        return amount / max(seconds, 1e-9)


def _path(key: Key) -> _Path:
    path = (key,) if isinstance(key, str) else key
    if not isinstance(path, tuple) or not path or not all(isinstance(part, str) for part in path):
        raise TypeError(f"A key is a string or a tuple of strings, not {key!r}.")
    return path


def _new_rule(given: Mapping[str, Any]) -> Rule:
    unknown = set(given) - set(Rule._fields)
    if unknown:
        raise TypeError(f"Unknown setting {min(unknown)!r}. A key's settings are {', '.join(Rule._fields)}.")
    reduce, window = given.get("reduce", "mean"), given.get("window")
    if reduce not in REDUCTIONS:
        raise ValueError(f"Unknown reduction {reduce!r}. Choose from {REDUCTIONS}.")
    if window is not None and (not isinstance(window, int) or window < 1):
        raise ValueError(f"window must be a whole number from 1, or None; got {window!r}.")
    clear = given.get("clear_on_reduce", window is None and reduce != "lifetime_sum")
    if reduce == "lifetime_sum" and (clear or window):
        raise ValueError("A lifetime_sum has no window and is never cleared. Use reduce='sum' for that.")
    percentiles = tuple(given.get("percentiles", (10, 50, 90)))
    return Rule(reduce, window, clear, given.get("with_throughput", False), percentiles)


class MetricsLogger:
    """This logger accumulates values by key. `reduce()` returns them as a picklable packet for a parent to merge.

    A key's settings are fixed by its first call; later calls may repeat them or leave them out.

    - `reduce`: "mean" (the default), "min", "max", "sum", "lifetime_sum", "last", "percentiles", or None to keep items.
    - `window`: reduce over this many of the latest values.
    - `clear_on_reduce`: start afresh after `reduce()`. The default is true, except with a window or a lifetime sum.
    - `with_throughput`: add `<key>_throughput`, the sum (or else the number of values) per second since `reduce()`.
    - `percentiles`: which ones; (10, 50, 90) by default.
    """

    def __init__(self) -> None:
        self.non_finite: Counter[_Path] = Counter()
        self._series: dict[_Path, _Series] = {}
        self._since = time.perf_counter()
        self._lock = threading.RLock()

    def log_value(self, key: Key, value: Any, **settings: Any) -> None:
        """Record one value under the key. A number that is not finite is counted and left out."""
        self.log_values(key, (value,), **settings)

    def log_values(self, key: Key, values: Iterable[Any], **settings: Any) -> None:
        """Record several values under the key, as `log_value` would one by one."""
        path = _path(key)
        with self._lock:
            series = self._series_for(path, settings)
            kept = list(values) if series.rule.reduce is None else self._finite(path, values)
            series.held.add(kept)
            series.unsent.add(kept)

    def log_dict(self, mapping: Mapping[Any, Any], *, key: Key | None = None, **settings: Any) -> None:
        """Record each value of a nested mapping under its own path, below `key` if one is given."""
        prefix = () if key is None else _path(key)
        for name, value in mapping.items():
            if isinstance(value, Mapping):
                self.log_dict(value, key=prefix + _path(name), **settings)
            else:
                self.log_value(prefix + _path(name), value, **settings)

    @contextmanager
    def log_time(self, key: Key, **settings: Any) -> Iterator[None]:
        """Log the seconds that the block takes."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.log_value(key, time.perf_counter() - start, **settings)

    def peek(self, key: Key | None = None, default: Any = _UNSET) -> Any:
        """Return a key's result, or the nested results under it, without clearing anything.

        A key that has no values at present gives None, and an unknown key raises KeyError, unless there is a `default`.
        """
        prefix = () if key is None else _path(key)
        with self._lock:
            found: Any = self._results(prefix)
            try:
                for part in prefix:
                    found = found[part]
            except (KeyError, TypeError):
                if default is not _UNSET:
                    return default
                if any(path[: len(prefix)] == prefix for path in self._series):
                    return None
                hint = did_you_mean("/".join(prefix), ("/".join(path) for path in self._series))
                raise KeyError(f"Nothing was logged under {key!r}.{hint}") from None
            return found

    def reduce(self) -> Packet:
        """Return all results as a packet, and clear the keys that have `clear_on_reduce`.

        A key with no values is left out, and is never reported as 0 or NaN.
        """
        with self._lock:
            packet = Packet(self._results(()))
            packet.new_values = {}
            for path, series in self._series.items():
                if series.unsent.count:
                    packet.new_values[path] = (tuple(series.rule), series.unsent.state())
                    series.unsent = Accumulator(series.rule)
                    if series.rule.clear_on_reduce:
                        series.held = Accumulator(series.rule)
            self._since = time.perf_counter()
            return packet

    def merge(self, packets: Packet | Iterable[Packet], *, key: Key | None = None) -> None:
        """Take in children's packets as if their values had been logged here, under `key` if one is given."""
        prefix = () if key is None else _path(key)
        with self._lock:
            for packet in [packets] if isinstance(packets, Packet) else packets:
                for path, (rule, state) in packet.new_values.items():
                    series = self._series_for(prefix + path, Rule(*rule)._asdict())
                    series.held.absorb(state)
                    series.unsent.absorb(state)

    def get_state(self) -> dict[str, Any]:
        """Return the state for a checkpoint. It has only plain types, apart from items logged with `reduce=None`."""
        with self._lock:
            rows = [(path, tuple(s.rule), s.held.state(), s.unsent.state()) for path, s in self._series.items()]
            return {"series": rows}

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Replace all keys and their values with those from `get_state`."""
        with self._lock:
            self._series = {}
            for path, rule, held, unsent in state["series"]:
                series = self._series_for(tuple(path), Rule(*rule)._asdict())
                series.held.absorb(held)
                series.unsent.absorb(unsent)
            self._since = time.perf_counter()

    def _series_for(self, path: _Path, given: Mapping[str, Any]) -> _Series:
        series = self._series.get(path)
        if series is None:
            for other in self._series:
                if other[: len(path)] == path or path[: len(other)] == other:
                    raise ValueError(f"{path} and {other} cannot both be logged: a key holds a value or other keys.")
            series = self._series[path] = _Series(_new_rule(given))
        for name, value in given.items():
            fixed = getattr(series.rule, name)
            if fixed != (tuple(value) if name == "percentiles" else value):
                raise ValueError(f"{path} was first logged with {name}={fixed!r}, and now with {name}={value!r}.")
        return series

    def _finite(self, path: _Path, values: Iterable[Any]) -> Sequence[float]:
        numbers = [float(value) for value in values]
        if math.isfinite(sum(numbers)):
            return numbers
        finite = [number for number in numbers if math.isfinite(number)]
        if len(finite) < len(numbers):
            if not self.non_finite:
                log.warning("%s was not finite. Such values are counted and left out of the curves.", "/".join(path))
            self.non_finite[path] += len(numbers) - len(finite)
        return finite

    def _results(self, prefix: _Path) -> dict[str, Any]:
        """Return the nested results of the keys under `prefix`, or of the key whose throughput it names."""
        results: dict[str, Any] = {}
        seconds = time.perf_counter() - self._since
        for path, series in self._series.items():
            throughput_path = (*path[:-1], f"{path[-1]}_throughput")
            if series.held.count and prefix in (path[: len(prefix)], throughput_path):
                branch = results
                for part in path[:-1]:
                    branch = branch.setdefault(part, {})
                branch[path[-1]] = series.held.result()
                if series.rule.with_throughput:
                    branch[throughput_path[-1]] = series.throughput(seconds)
        return results
