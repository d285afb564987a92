"""Gathers what is known of each behaviour of a run, whether it is live, finished or trained without this package."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from unity_bridge.checkpoints.files import BEST, last_model_name
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.settings import flattened
from unity_bridge.config.stored import behavior_in, stored_sections
from unity_bridge.diagnosis.curve_checks import check_summaries
from unity_bridge.diagnosis.diagnoser import Findings, with_next_step
from unity_bridge.diagnosis.findings import Verdict
from unity_bridge.diagnosis.record import Record, read_record
from unity_bridge.diagnosis.stored import has_only_played, read_windows, setup_of
from unity_bridge.diagnosis.verdict import judge
from unity_bridge.diagnosis.windows import Endings, Window, last_share
from unity_bridge.metrics import pace, schema
from unity_bridge.metrics.stored_runs import behavior_folders
from unity_bridge.report.names import behavior_name, run_names

MAX_BEHAVIORS = 200
_SCENE_KEYS = ("env_path", "env_args", "num_envs", "num_areas", "seed")


@dataclass(frozen=True)
class Review:
    """Holds all that the report shows of one behaviour in one run."""

    run: str
    settings: dict[str, Any]  # The keys are dotted paths, such as `hyperparameters.beta`.
    windows: list[Window]
    record: Record
    verdict: Verdict
    model: dict[str, Any] | None

    @property
    def behavior(self) -> str:
        """The behaviour's name."""
        return self.record.behavior

    @property
    def step(self) -> int:
        """The step of the latest summary, or 0 if there is none."""
        return self.windows[-1].step if self.windows else 0

    @property
    def time_shares(self) -> dict[str, float]:
        """The share of the run's time that went to each activity. Each summary is weighted by its duration."""
        steps = np.diff([0, *(each.step for each in self.windows)])
        timed = [
            (count / speed, each.scalars)
            for count, each in zip(steps, self.windows, strict=True)
            if (speed := each.scalars.get(schema.DIAG_STEPS_PER_SECOND))
        ]
        total = sum(seconds for seconds, _ in timed)
        return {
            activity: float(sum(seconds * scalars.get(tag, 0.0) for seconds, scalars in timed) / total)
            for activity, tag in pace.SHARE_TAGS.items()
            if total and any(tag in scalars for _, scalars in timed)
        }

    @property
    def statistics(self) -> dict[str, float]:
        """The latest value of each of the scene's own statistics, by the name that the scene gave it."""
        return dict(sorted({name: x for each in self.windows for name, x in each.statistics.items()}.items()))

    @property
    def endings(self) -> dict[str, float] | None:
        """The share of each kind of ending in the last tenth of the run, if it was recorded."""
        endings = Endings.of(last_share(self.windows, 0.1))
        return {kind: count / endings.total for kind, count in endings._asdict().items()} if endings else None

    def as_dict(self) -> dict[str, Any]:
        """Return the review as `unity-bridge report --json` prints it."""
        return {
            "run": self.run,
            "behavior": self.behavior,
            "trainer": self.settings.get("trainer_type"),
            "step": self.step,
            "verdict": self.verdict.kind,
            "reason": self.verdict.reason,
            "findings": [each._asdict() for each in self.record.findings],
            "model": self.model,
            "sensors": self.record.sensors,
            "actions": self.record.actions,
            "time_shares": self.time_shares,
            "statistics": self.statistics,
            "endings": self.endings,
        }


def _record_from_curves(behavior: str, windows: list[Window], own: dict[str, Any], config: dict[str, Any]) -> Record:
    """Diagnose a run from its summaries alone, because no `diagnosis.json` describes them."""
    started = config.get("checkpoint_settings") or {}
    setup = setup_of(own, is_warm=bool(started.get("initialize_from")))
    if has_only_played(config):
        reason = "These curves are from --inference, which does not train. unity-bridge eval scores a model."
        return Record(behavior, setup, verdict=Verdict("unclear", reason))
    findings = Findings(behavior, (config.get("bridge") or {}).get("silence") or ())
    verdict = judge(windows, None, setup)
    findings.add(check_summaries(windows, verdict, setup) if windows else (), verdict)
    return Record(
        behavior, setup, findings=findings.standing, verdict=with_next_step(verdict, findings.standing, setup)
    )


def _model(folder: Path, record: Record) -> dict[str, Any] | None:
    run = folder.parent.relative_to(Path.cwd()) if folder.parent.is_relative_to(Path.cwd()) else folder.parent
    # The record may come from anyone, so it must not name a file outside the run as the model to ship.
    named = run / str(record.model.get("file")) if isinstance(record.model, dict) else None
    if record.model and named and named.is_file() and named.resolve().is_relative_to(folder.parent):
        return record.model | {"file": str(named)}
    for name, description in (
        (f"{folder.name}{BEST}.onnx", "It is the best so far."),
        (last_model_name(folder.name), "It is the latest model."),
        (f"{folder.name}.nn", "It is the latest model."),
    ):
        if (path := run / name).is_file():
            return {"file": str(path), "score": None, "description": f"{description} unity-bridge eval can score it."}
    return None


def _review(folder: Path, run: str) -> Review:
    config, windows = stored_sections(folder.parent), read_windows(folder)
    own = behavior_in(config, folder)
    record, name = read_record(folder), behavior_name(folder)
    # ML-Agents may have trained on without this package, or other curves may have replaced the run's.
    is_outdated = record and record.verdict and windows and record.step not in (None, windows[-1].step)
    if record is None or is_outdated or has_only_played(config):
        try:
            record = _record_from_curves(name, windows, own, config)
        # Its configuration.yaml has been edited, and no longer has the expected form.
        except (AttributeError, TypeError, ValueError):
            record, own, config = _record_from_curves(name, windows, {}, {}), {}, {}
    scene = {key: x for key, x in (config.get("env_settings") or {}).items() if key in _SCENE_KEYS}
    settings = flattened({**own, "environment_parameters": config.get("environment_parameters"), "env_settings": scene})
    verdict = record.verdict or with_next_step(
        judge(windows, record.baseline, record.setup), record.findings, record.setup
    )
    return Review(run, settings, windows, record, verdict, _model(folder, record))


def review_runs(runs: Sequence[Path]) -> list[Review]:
    """Return a review of every behaviour under these folders."""
    folders = list(dict.fromkeys(folder.resolve() for run in runs for folder in behavior_folders(run)))
    if len(folders) > MAX_BEHAVIORS:
        raise BridgeError(
            f"These folders hold {len(folders):,} behaviours; a report takes {MAX_BEHAVIORS}. Name fewer."
        )
    return list(map(_review, folders, run_names(folders)))


def differing_settings(reviews: Sequence[Review]) -> dict[str, list[Any]]:
    """Return the settings that differ between the reviews, each with its value in every review."""
    keys = dict.fromkeys(key for each in reviews for key in each.settings)
    values = {key: [each.settings.get(key) for each in reviews] for key in keys}
    return {key: row for key, row in values.items() if any(each != row[0] for each in row)}
