"""`diagnosis.json`: what a run found out about one behaviour, kept beside its curves."""

import dataclasses
import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Finding, Setup
from unity_bridge.diagnosis.verdict import Verdict
from unity_bridge.metrics.run_metrics import CANONICAL_FOLDER, DIAGNOSIS_FILE

log = logging.getLogger(__name__)

FORMAT = 2  # Format 1 lacks `setup.image_faults`, whose default is right for it.


@dataclass
class Record:
    behavior: str
    setup: Setup
    baseline: Baseline | None = None
    findings: list[Finding] = field(default_factory=list)
    sensors: list[dict[str, Any]] = field(default_factory=list)
    actions: list[dict[str, Any]] = field(default_factory=list)
    # Only of a run that has ended.
    verdict: Verdict | None = None
    model: dict[str, Any] | None = None  # `file`, from the run's folder; `score`, or None; and `description`

    def as_json(self) -> str:
        values = {"format": FORMAT, **vars(self), "setup": dataclasses.asdict(self.setup)}
        values |= {name: x._asdict() for name, x in (("baseline", self.baseline), ("verdict", self.verdict)) if x}
        return json.dumps(values | {"findings": [each._asdict() for each in self.findings]})


def record_path(behavior_folder: Path) -> Path:
    return behavior_folder / CANONICAL_FOLDER / DIAGNOSIS_FILE


def read_record(behavior_folder: Path) -> Record | None:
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
