"""Reads and writes `diagnosis.json`, which holds what a run found out about one behaviour."""

import dataclasses
import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Finding, Setup, Verdict
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER, DIAGNOSIS_FILE

log = logging.getLogger(__name__)

FORMAT = 2  # Format 1 lacks `step`, `baseline.rewards` and some of `setup`, whose defaults are right for it.


@dataclass
class Record:
    """Holds the content of `diagnosis.json`."""

    behavior: str
    setup: Setup
    baseline: Baseline | None = None
    findings: list[Finding] = field(default_factory=list)
    sensors: list[dict[str, Any]] = field(default_factory=list)
    actions: list[dict[str, Any]] = field(default_factory=list)
    # The last three are set only once the run has ended.
    verdict: Verdict | None = None
    # The keys are `file` (relative to the run's folder), `score` (which may be None) and `description`.
    model: dict[str, Any] | None = None
    step: int | None = None  # The verdict is on the curves up to this step.

    def as_json(self) -> str:
        """Return the text of the file, in the current format."""
        values = {"format": FORMAT, **vars(self), "setup": dataclasses.asdict(self.setup)}
        values |= {name: x._asdict() for name, x in (("baseline", self.baseline), ("verdict", self.verdict)) if x}
        return json.dumps(values | {"findings": [each._asdict() for each in self.findings]})


def record_path(behavior_folder: Path) -> Path:
    """Return the path of a behaviour's `diagnosis.json`, which lies beside its curves."""
    return behavior_folder / CANONICAL_FOLDER / DIAGNOSIS_FILE


def read_record(behavior_folder: Path) -> Record | None:
    """Read a behaviour's record.

    Return None if it is missing, and also, with a warning, if it is damaged or too new.
    """
    path = record_path(behavior_folder)
    if not path.is_file():
        return None
    try:
        values = json.loads(path.read_bytes())
        if values.pop("format") > FORMAT:
            log.warning("%s is from a newer Unity Bridge, so it is not read.", path)
            return None
        typed = {
            "setup": Setup(**values["setup"]),
            "baseline": values["baseline"] and Baseline(**values["baseline"]),
            "verdict": values["verdict"] and Verdict(**values["verdict"]),
            "findings": [Finding(**each) for each in values["findings"]],
        }
        return Record(**values | typed)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        log.warning("%s is damaged, so only the curves are used.", path)
        return None
