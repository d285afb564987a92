"""Steps, speed, reward and time left: one live line on a terminal, and a plain line now and then in a log."""

import logging
import shutil
import statistics
import sys
import time
from collections import deque
from typing import Any

from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.metrics import schema

log = logging.getLogger(__name__)

_TERMINAL_SECONDS, _LOG_SECONDS = 0.25, 30.0
_FIRST_LOG_SECONDS = 3.0
_SPEED_SAMPLES = 80


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def recent_rewards_in_words(learner: Learner) -> str | None:
    """Describe the latest episodes. In a team scene an agent's own reward is often always 0, and is then left out."""
    own, group = learner.recent_rewards, learner.recent_group_rewards
    shown = {"mean reward": own if any(own) or not any(group) else (), "mean group reward": group if any(group) else ()}
    return ", ".join(f"{name} {statistics.fmean(values):.4g}" for name, values in shown.items() if values) or None


class Progress(Callback):
    """Shows how far each behaviour has come."""

    def __init__(self, training: bool) -> None:
        self._training = training
        self._live = sys.stdout is not None and sys.stdout.isatty()
        self._history: dict[str, deque[tuple[float, int]]] = {}
        self._learners: list[Learner] = []
        self._ratings: dict[str, float] = {}
        self._due = 0.0
        self._drawn = 0
        self._make_record = logging.getLogRecordFactory()
        if self._live:
            # The host logs through handlers of its own. This is the one place that every message passes.
            logging.setLogRecordFactory(self._erase_before_record)

    def on_start(self, learner: Learner) -> None:
        """Add the behaviour to those that are shown."""
        self._learners.append(learner)

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Keep the latest rating, which under self-play is shown in place of the reward."""
        if schema.DIAG_RATING in scalars:
            self._ratings[learner.name] = scalars[schema.DIAG_RATING]

    def on_turn(self, learner: Learner) -> None:
        """Draw or log the line, if that is due."""
        now = time.monotonic()
        if now < self._due or not (active := [each for each in self._learners if not each.finished]):
            return
        is_first = not self._history
        self._due = now + (_TERMINAL_SECONDS if self._live else _FIRST_LOG_SECONDS if is_first else _LOG_SECONDS)
        lines = [self._line(each, now) for each in active]
        if self._live:
            # Several behaviours take turns. A line that wrapped could not be drawn over.
            line = lines[int(now / 3) % len(lines)][: shutil.get_terminal_size().columns - 1]
            print(f"\r{line:{self._drawn}}\r" if self._drawn else f"{line}\r", end="", flush=True)
            self._drawn = len(line)
        elif not is_first:
            for line in lines:
                log.info("%s", line)

    def _line(self, learner: Learner, now: float) -> str:
        history = self._history.setdefault(learner.name, deque(maxlen=_SPEED_SAMPLES))
        history.append((now, learner.step))
        then, step_then = history[0]
        speed, most = (learner.step - step_then) / max(now - then, 1e-9), learner.settings.max_steps
        parts = [f"{learner.step:,}/{most:,} steps" if self._training else f"{learner.step:,} steps"]
        parts += [f"{speed:,.0f} steps/s"] if speed else []
        rating = self._ratings.get(learner.name)
        parts += filter(None, [recent_rewards_in_words(learner) if rating is None else f"rating {rating:.0f}"])
        parts += [f"{_duration((most - learner.step) / speed)} left"] if speed and self._training else []
        return f"{''.join(c for c in learner.name if c.isprintable())[:24]}: {', '.join(parts)}"

    def _erase(self) -> None:
        if self._drawn:
            print(f"\r{'':{self._drawn}}\r", end="", flush=True)
            self._drawn = 0

    def _erase_before_record(self, *args: Any, **kwargs: Any) -> logging.LogRecord:
        self._erase()
        return self._make_record(*args, **kwargs)

    def close(self) -> None:
        """Erase the live line, and give logging back as it was."""
        self._erase()
        logging.setLogRecordFactory(self._make_record)
