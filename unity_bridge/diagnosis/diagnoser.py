"""Diagnoses one behaviour while it trains. Each finding is logged once, and the verdict is logged at the end."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.diagnosis.action_checks import check_actions
from unity_bridge.diagnosis.curve_checks import check_curves, check_scene_by_statistics
from unity_bridge.diagnosis.episode_checks import check_episodes
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Finding, Setup, Sign
from unity_bridge.diagnosis.record import Record, read_record, record_path
from unity_bridge.diagnosis.sensor_checks import check_sensors
from unity_bridge.diagnosis.stored import read_windows
from unity_bridge.diagnosis.verdict import Verdict, Window, judge
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.metrics.sink import Lines

log = logging.getLogger(__name__)

FINDINGS_TAG = "diagnostics/findings"
FAILURE_MESSAGE = "its diagnosis has failed, and training goes on without it. Please report this."


def check_scene(evidence: Evidence, setup: Setup, is_fresh: bool) -> Iterator[Sign]:
    """Run all checks on raw experience. `is_fresh` says that the policy began this run untrained."""
    yield from check_sensors(evidence, setup)
    yield from check_episodes(evidence.episodes, setup, is_fresh)
    yield from check_actions(evidence, setup)


class Findings:
    """Collects the signs that are worth telling the user, without repeats and without the silenced codes."""

    def __init__(self, behavior: str, silenced: Collection[str] = ()) -> None:
        self.told: list[Finding] = []
        self._behavior, self._silenced = behavior, silenced
        self._known: set[tuple] = set()

    def add(self, signs: Iterable[Sign], verdict: Verdict) -> list[Finding]:
        """Turn signs into findings, and return the new findings.

        Hints that wait for a flat reward are dropped once there is a warning, as they would distract from it.
        """
        before = len(self.told)
        for sign in sorted(signs, key=lambda sign: sign.level != "warning"):
            key = sign.code, sign.level, sign.subject
            is_unexplained = all(each.level != "warning" for each in self.told)
            is_wanted = not sign.only_if_flat or (verdict.kind == "never learned" and is_unexplained)
            if is_wanted and sign.code not in self._silenced and key not in self._known:
                self._known.add(key)
                self.told.append(Finding.of(sign, self._behavior))
        return self.told[before:]


class Diagnoser:
    """Runs the checks on one behaviour as its data arrives, logs the findings, and keeps `diagnosis.json` up to date.

    The caller sets `evidence` if it has raw experience. Without that, as for a stock trainer, only the summaries are
    checked.
    """

    def __init__(
        self, behavior: str, setup: Setup, first_step: int, metrics: RunMetrics, silenced: Collection[str] = ()
    ) -> None:
        self.evidence: Evidence | None = None
        self._metrics, self._folder, self._writes = metrics, metrics.folder_of(behavior), PendingWrites()
        self._first_step = self._step = first_step
        earlier = read_record(self._folder) if first_step else None
        self.setup = dataclasses.replace(setup, is_warm=earlier.setup.is_warm) if earlier else setup
        self._record = dataclasses.replace(earlier or Record(behavior, setup), setup=self.setup)
        self._findings = Findings(behavior, silenced)
        self._windows = [each for each in read_windows(self._folder) if each.step <= first_step] if first_step else []
        self._judged_at, self._verdict = 0, judge([], None, setup)
        self._has_examined = self._has_failed = False

    @property
    def is_fresh(self) -> bool:
        """True if the policy began this run untrained, so that its first actions are random."""
        return not self._first_step and not self.setup.is_warm

    @contextlib.contextmanager
    def _catching_errors(self) -> Iterator[None]:
        """Log any exception and stop checking, because a bug in a check must not end a night's training."""
        try:
            yield
        except Exception:
            log.warning("%s: %s", self._record.behavior, FAILURE_MESSAGE, exc_info=True)
            self._has_failed = True

    def add_window(self, step: int, scalars: dict[str, float]) -> None:
        """Add one summary. Judge and check the curves again if the step count has grown by a fifth."""
        self._windows.append(Window(step, dict(scalars)))
        # Each check reads the whole curve, so checks become rarer as the run grows.
        if step >= 1.2 * self._judged_at and not self._has_failed:
            with self._catching_errors():
                self._step = step
                self._judge()
                self._check()

    def add_batch(self, step: int, data: Transitions) -> None:
        """Add transitions to the evidence, and run the checks if they complete a sample."""
        if self.evidence is not None and not self._has_failed:
            with self._catching_errors():
                if self.evidence.add(data):
                    self._step, self._has_examined = step, True
                    self._check()

    def conclude(
        self, step: int, played: Sequence[float] | None = None, model: dict[str, Any] | None = None
    ) -> Verdict:
        """Run the last checks, then log, save and return the verdict.

        `played` has the test episodes' rewards of the model to ship, and `model` describes that model.
        """
        self._step, self._has_examined = step, self._has_examined or self.is_fresh
        with self._catching_errors():
            self._judge(played)
            if not self._has_failed:
                if self.evidence is not None:
                    self.evidence.end_sample()
                self._check(is_over=True)
        record, verdict = self._record, self._verdict
        if not verdict.has_learned and (codes := dict.fromkeys(each.code for each in record.findings)):
            verdict = verdict._replace(reason=f"{verdict.reason} See its findings: {', '.join(codes)}.")
        record.verdict, record.model = verdict, model
        log.info("%s: %s", record.behavior, verdict)
        self._show()
        self._save()
        return verdict

    def rename_model(self, model: dict[str, Any]) -> None:
        """Record another model to ship, when a finished run was resumed only for its play-off."""
        self._record.model = model
        self._save()

    def _judge(self, played: Sequence[float] | None = None) -> None:
        if self.evidence is not None and not self._first_step:
            self._record.baseline = self.evidence.episodes.baseline
        self._judged_at, self._verdict = self._step, judge(self._windows, self._record.baseline, self.setup, played)

    def _signs(self) -> Iterator[Sign]:
        if self.evidence is None:
            yield from check_scene_by_statistics(self._windows, self.setup) if self._windows else ()
        elif self._has_examined:
            yield from check_scene(self.evidence, self.setup, self.is_fresh)
        if self._windows:
            yield from check_curves(self._windows, self._verdict, self.setup)

    def _check(self, is_over: bool = False) -> None:
        record, evidence = self._record, self.evidence
        new = self._findings.add(self._signs(), self._verdict)
        for finding in new:
            log.log(logging.WARNING if finding.level == "warning" else logging.INFO, "%s", finding.message)
        # The scene may have been fixed before a resume, so the old findings stand only until it is checked again.
        if self._has_examined or evidence is None:
            record.findings = list(self._findings.told)
        else:
            record.findings += new
        if evidence is not None and self._has_examined:
            record.sensors, record.actions = evidence.sensors_as_dicts(), evidence.action_shares()
        record.verdict = record.model = None
        if not is_over:
            self._save()
            if new:
                self._show()

    def _save(self) -> None:
        self._writes.write(record_path(self._folder), self._record.as_json())

    def _show(self) -> None:
        record = self._record
        lines = [("verdict", str(record.verdict))] if record.verdict else []
        lines += [(each.level, each.message) for each in record.findings]
        self._metrics.show(record.behavior, FINDINGS_TAG, Lines(lines), self._step)
