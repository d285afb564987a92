"""Diagnoses one behaviour while it trains. Each finding is logged once, and the verdict is logged at the end."""

import contextlib
import dataclasses
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from unity_bridge.common.pending_writes import PendingWrites
from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.action_checks import check_actions
from unity_bridge.diagnosis.curve_checks import check_curves, check_scene_by_statistics
from unity_bridge.diagnosis.episode_checks import check_episodes, is_premature
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import OF_CURVES, PASSING, Finding, Setup, Sign, Verdict, warning
from unity_bridge.diagnosis.game_checks import check_games
from unity_bridge.diagnosis.record import Record, read_record, record_path
from unity_bridge.diagnosis.sensor_checks import check_sensors
from unity_bridge.diagnosis.stored import read_windows
from unity_bridge.diagnosis.verdict import judge
from unity_bridge.diagnosis.windows import Window
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.metrics.run_metrics import RunMetrics
from unity_bridge.metrics.sink import Histogram, Lines

log = logging.getLogger(__name__)

MOST_REPEATED = 3  # This many findings follow the verdict of a run that never learned.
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
        self.standing: list[Finding] = []  # These have been told, and the run has not outgrown them since.
        self._behavior, self._silenced = behavior, silenced
        self._told: dict[tuple, tuple[Sign, Finding]] = {}

    def add(self, signs: Iterable[Sign], verdict: Verdict) -> list[Finding]:
        """Take all signs that hold now, and return the findings that have not been told before.

        Hints that wait for a flat reward are dropped once there is a warning, as they would distract from it.
        """
        signs = [each for each in signs if each.code not in self._silenced]
        is_unexplained = all(each.level != "warning" for each in signs)
        wants_hints = verdict.kind in ("never learned", "only survives") and is_unexplained
        now = {(x.code, x.level, x.subject): x for x in reversed(signs) if wants_hints or not x.only_if_flat}
        new = {
            key: (sign, Finding.of(sign, self._behavior))
            for key, sign in sorted(reversed(now.items()), key=lambda item: item[1].level != "warning")
            if key not in self._told
        }
        self._told |= new
        self.standing = [
            finding
            for key, (sign, finding) in self._told.items()
            if key in now or not (sign.only_if_flat or sign.code in PASSING)
        ]
        return [finding for _, finding in new.values()]


def with_next_step(verdict: Verdict, findings: Sequence[Finding], setup: Setup) -> Verdict:
    """Add to a verdict where to look next: at the findings, and at what else is worth a try."""
    weighty = [each for each in findings if each.level == "warning" or not verdict.has_learned]
    codes = ", ".join(dict.fromkeys(each.code for each in weighty))
    more = f" See its findings: {codes}." if codes else ""
    if verdict.kind == "never learned" and not any(each.level == "warning" for each in findings):
        more += advice.next_try(setup)
    return verdict._replace(reason=verdict.reason + more)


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
        kept = {key: getattr(earlier.setup, key) for key in ("is_warm", "scene_changed_at")} if earlier else {}
        self.setup = dataclasses.replace(setup, **kept)
        self._record = dataclasses.replace(earlier or Record(behavior, setup), setup=self.setup)
        self._findings = Findings(behavior, silenced)
        self._earlier_findings = [each for each in self._record.findings if each.code not in OF_CURVES]
        self._windows = [each for each in read_windows(self._folder) if each.step <= first_step] if first_step else []
        self._judged_at, self._verdict = 0, judge([], None, setup)
        self._has_examined = self._has_failed = False

    @property
    def is_fresh(self) -> bool:
        """True if the policy began this run untrained, so that its first actions are random."""
        return not self._first_step and not self.setup.is_warm

    @property
    def has_concluded(self) -> bool:
        """True if the run has a verdict. A resumed run lacks one if it was killed, or has trained on."""
        return self._record.verdict is not None

    @contextlib.contextmanager
    def _catching_errors(self) -> Iterator[None]:
        """Log any exception and stop checking, because a bug in a check must not end a night's training."""
        try:
            yield
        except Exception:
            log.warning("%s: %s", self._record.behavior, FAILURE_MESSAGE, exc_info=True)
            self._has_failed = True

    def add_window(
        self, step: int, scalars: dict[str, float], rewards: Sequence[float] = (), may_judge: bool = True
    ) -> None:
        """Add one summary with its episodes' rewards. Judge and check again if the steps have grown by a fifth."""
        finite = np.array([each for each in rewards if np.isfinite(each)], float)
        names = self._metrics.user_names(self._record.behavior).by_tag(schema.DIAG_ENV)
        follows_resume = bool(self._windows) and self._windows[-1].step <= self._first_step
        self._windows.append(
            Window.of(step, scalars, Histogram.of(finite) if len(finite) else None, names, follows_resume)
        )
        # Each check reads the whole curve, so checks become rarer as the run grows.
        if may_judge and step >= 1.2 * self._judged_at and not self._has_failed:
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

    def add_scene_change(self, step: int, description: str) -> None:
        """Report that the scene has changed, and judge the run only by what follows."""
        self._step, self._record.baseline = step, None
        self.setup = self._record.setup = dataclasses.replace(self.setup, is_warm=True, scene_changed_at=step)
        with self._catching_errors():
            self._judge()
            self._check(extra=[warning("scene-changed", description)])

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
        record = self._record
        verdict = with_next_step(self._verdict, record.findings, self.setup)
        record.verdict, record.model, record.step = verdict, model, step
        log.info("%s: %s", record.behavior, verdict)
        if verdict.kind == "never learned":  # A finding may have scrolled out of sight long ago.
            for finding in record.findings[:MOST_REPEATED]:
                log.info("As found above: %s", finding.message)
        self._show()
        self._save()
        return verdict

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
            for sign in check_curves(self._windows, self._verdict, self.setup):
                if self.evidence is None or not is_premature(sign, self.evidence.episodes):
                    yield sign
            yield from check_games([each.scalars for each in self._windows])

    def _check(self, is_over: bool = False, extra: Iterable[Sign] = ()) -> None:
        record, evidence = self._record, self.evidence
        new = self._findings.add([*extra, *self._signs()], self._verdict)
        for finding in new:
            log.log(logging.WARNING if finding.level == "warning" else logging.INFO, "%s", finding.message)
        # The scene may have been fixed before a resume, so the old findings stand only until it is checked again.
        if self._has_examined or evidence is None:
            record.findings = list(self._findings.standing)
        else:
            codes = {each.code for each in self._findings.standing}
            record.findings = [x for x in self._earlier_findings if x.code not in codes] + self._findings.standing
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
