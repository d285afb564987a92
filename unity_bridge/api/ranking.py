"""Several models, or all of a run's, in one scene."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from unity_bridge.api.evaluation import EvaluationReport, playing, report_of
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation.ranking import rank_key

log = logging.getLogger(__name__)

MAX_MODELS = 1000


class Entry(NamedTuple):
    """One model that is to be ranked."""

    path: Path
    behavior: str | None  # This is known where the user or the run's folder tells it.


def entries_of(paths: Sequence[Path], behavior: str | None) -> list[Entry]:
    """Return the given models and those in the given runs' folders. A run's equal files count once."""
    entries: list[Entry] = []
    for path in paths:
        if not path.is_dir():
            entries.append(Entry(path, behavior))
            continue
        stored = [Entry(*each) for each in StoredRun(path).models()]
        found = [each for each in stored if behavior is None or each.behavior in (None, behavior)]
        if not found:
            raise BridgeError(f"{path} has no .onnx model{f' of {behavior}' if behavior else ''}. Give a run's folder.")
        first_copies = {hashlib.sha256(each.path.read_bytes()).digest(): each for each in reversed(found)}
        entries += [
            each._replace(behavior=each.behavior or behavior) for each in found if each in first_copies.values()
        ]
    if len(entries) > MAX_MODELS:
        raise BridgeError(f"These are {len(entries):,} models, and the limit is {MAX_MODELS:,}. Name fewer.")
    return entries


def rank(entries: Sequence[Entry], keywords: Mapping[str, Any]) -> list[tuple[Path, EvaluationReport]]:
    """Play every model, and return the reports by behaviour, the best first. Play is pressed only once for all."""
    results = []
    with playing([each.path for each in entries], **keywords) as play:
        for number, entry in enumerate(entries):
            if len(entries) > 1:
                log.info("Playing %s (%d of %d).", entry.path, number + 1, len(entries))
            results.append((entry.path, play(number, entry.behavior, None)))
    results.sort(key=lambda each: (each[1].spec.name, rank_key(each[1].scores)))
    return [(path, report_of(played, keywords["deterministic"])) for path, played in results]
