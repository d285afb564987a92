"""All metrics reach TensorBoard and W&B through `MetricWriter`."""

import atexit
import logging
import math
import os
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.metrics import schema, tags
from unity_bridge.metrics.sink import Histogram, Row, Sink
from unity_bridge.metrics.wandb_settings import choose_mode, switched_on_by_environment
from unity_bridge.metrics.wandb_sink import WandbRun, WandbSink

log = logging.getLogger(__name__)

_FLOAT32_MAX = float(np.finfo(np.float32).max)  # TensorBoard would store anything larger as infinite.


class MetricsContractError(AssertionError):
    """A run ended without some of the mandatory tags."""


class MetricWriter:
    """This writer checks tags against the schema, and sends one row per step to each sink.

    TensorBoard is on when a folder is given. W&B is on when a project is given, or `WANDB_PROJECT` or
    `WANDB_API_KEY` is set. `sinks` replaces both choices. A row goes out when the step changes or on `flush()`.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        *,
        algo: str | None = None,
        strict: bool = True,
        wandb_project: str | None = None,
        wandb_entity: str | None = None,
        wandb_run_name: str | None = None,
        wandb_tags: Sequence[str] | None = None,
        wandb_config: Mapping[str, Any] | None = None,
        sinks: Sequence[Sink] | None = None,
    ) -> None:
        self.algo = algo
        self.strict = strict
        self.non_finite: Counter[str] = Counter()
        self._written: set[str] = set()
        self._row: Row | None = None
        self._closed = False
        self._sinks = list(sinks or ())
        if sinks is None and log_dir is not None:
            from unity_bridge.metrics.tensorboard_sink import TensorBoardSink  # TensorBoard is slow to import.

            self._sinks.append(TensorBoardSink(Path(log_dir)))
        if sinks is None and (wandb_project or switched_on_by_environment()):
            label = algo or "unity-bridge"
            run = WandbRun(
                project=wandb_project or os.environ.get("WANDB_PROJECT", "").strip() or label,
                name=wandb_run_name or f"{label}-{time.strftime('%Y%m%d-%H%M%S')}",
                entity=wandb_entity,
                tags=[label] if wandb_tags is None else list(wandb_tags),
                config=dict(wandb_config or {}),
                mode=choose_mode(),
            )
            self._sinks.append(WandbSink(run))
        atexit.register(self.close)

    def add_scalar(self, tag: str, value: Any, env_step: int) -> None:
        """Write a number at this step. One that is not finite is counted and left out.

        If the writer is `strict`, a tag that the schema lacks raises ValueError.
        """
        if self.strict:
            tags.check_scalar_tag(tag)
        number = float(value.detach() if hasattr(value, "detach") else value)
        if not math.isfinite(number) or abs(number) > _FLOAT32_MAX:
            self._leave_out(tag, 1)
            return
        self._row_for(tag, env_step).scalars[tag] = number
        self._written.add(tags.base_tag(tag) or tag)

    def add_histogram(self, tag: str, values: Any, env_step: int) -> None:
        """Write a histogram of the finite values in an array or a tensor."""
        if self.strict:
            tags.check_histogram_tag(tag)
        if hasattr(values, "detach"):
            values = values.detach().cpu().double().numpy()
        numbers = np.asarray(values, dtype=np.float64).ravel()
        finite = numbers[np.abs(numbers) <= _FLOAT32_MAX]
        if finite.size < numbers.size:
            self._leave_out(tag, numbers.size - finite.size)
        if finite.size:
            self._row_for(tag, env_step).histograms[tag] = Histogram.of(finite)

    def log_episode(
        self,
        *,
        reward: float,
        length: int,
        env_step: int,
        terminated: bool | None = None,
        truncated: bool | None = None,
    ) -> None:
        """Write a finished episode's reward and length, the total steps and, if given, how the episode ended."""
        self.add_scalar(schema.ROLLOUT_EPISODE_REWARD, reward, env_step)
        self.add_scalar(schema.ROLLOUT_EPISODE_LENGTH, length, env_step)
        self.add_scalar(schema.ROLLOUT_TOTAL_STEPS, env_step, env_step)
        if terminated is not None:
            self.add_scalar(schema.DIAG_TERMINATED_COUNT, terminated, env_step)
        if truncated is not None:
            self.add_scalar(schema.DIAG_TRUNCATED_COUNT, truncated, env_step)

    def assert_contract_satisfied(self) -> None:
        """Raise MetricsContractError if any mandatory tag has never been written."""
        required = list(schema.MANDATORY)
        if any(tag.startswith("eval/") for tag in self._written):
            required += schema.MANDATORY_WITH_EVALUATION
        missing = [tag for tag in required if tag not in self._written]
        if missing:
            raise MetricsContractError(f"{self.algo or 'The run'} never wrote {', '.join(missing)}.")

    def flush(self) -> None:
        """Send the values of the current step to the sinks."""
        row, self._row = self._row, None
        if row is not None:
            for sink in self._sinks:
                sink.write(row)

    def close(self) -> None:
        """Flush, and close the sinks. This also happens when Python exits, and a second call does nothing."""
        if not self._closed:
            self.flush()
            self._closed = True
            atexit.unregister(self.close)
            for sink in self._sinks:
                sink.close()

    def __enter__(self) -> "MetricWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _row_for(self, tag: str, env_step: int) -> Row:
        if self._closed:
            raise ValueError(f"Cannot write '{tag}': this MetricWriter is closed.")
        if not 0 <= env_step < 2**63 or env_step != int(env_step):
            raise ValueError(f"env_step must be a whole number of steps, from 0; '{tag}' got {env_step!r}.")
        row = self._row
        if row is None or row.step != env_step or tag in row.scalars or tag in row.histograms:
            self.flush()
            row = self._row = Row(int(env_step), time.time(), {}, {})
        return row

    def _leave_out(self, tag: str, count: int) -> None:
        if not self.non_finite:
            log.warning("%s was not finite. Such values are counted and left out of the curves.", tag)
        self.non_finite[tag] += count
