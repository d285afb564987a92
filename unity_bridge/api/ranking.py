"""Several models, or all of a run's, in one scene."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from unity_bridge.api.evaluation import EvaluationReport, OpenScene, counted, playing, report_of
from unity_bridge.checkpoints.stored_run import StoredRun
from unity_bridge.common.errors import BridgeError
from unity_bridge.evaluation.contestants import RANDOM
from unity_bridge.evaluation.ranking import rank_key
from unity_bridge.evaluation.round_robin import round_robin

log = logging.getLogger(__name__)

MAX_MODELS = 1000


class Entry(NamedTuple):
    """One model that is to be ranked."""

    path: Path | str  # The only text is RANDOM.
    behavior: str | None  # This is known where the user or the run's folder tells it.


def entries_of(paths: Sequence[str], behavior: str | None) -> list[Entry]:
    """Return the given models and those in the given runs' folders. A run's equal files count once."""
    entries: list[Entry] = []
    for text in paths:
        if text == RANDOM or not (path := Path(text)).is_dir():
            entries.append(Entry(text if text == RANDOM else Path(text), behavior))
            continue
        found = [(model, own) for model, own in StoredRun(path).models() if behavior is None or own in (None, behavior)]
        if not found:
            raise BridgeError(f"{path} has no .onnx model{f' of {behavior}' if behavior else ''}. Give a run's folder.")
        first_copies = {hashlib.sha256(model.read_bytes()).digest(): model for model, _ in reversed(found)}
        entries += [Entry(model, own or behavior) for model, own in found if model in first_copies.values()]
    if len(entries) > MAX_MODELS:
        raise BridgeError(f"These are {len(entries):,} models, and the limit is {MAX_MODELS:,}. Name fewer.")
    return entries


class Ranked(NamedTuple):
    """One model's place in a ranking."""

    path: Path | str
    report: EvaluationReport
    against: dict[str, tuple[int, int, int]]  # After a round robin, it has wins, draws and losses by opponent.


def rank(entries: Sequence[Entry], keywords: Mapping[str, Any]) -> list[Ranked]:
    """Play every model, and return the reports by behaviour, the best first.

    In a scene with several teams, and with no opponent given, the models play each other.
    """
    results = []
    with playing([each.path for each in entries], **keywords) as scene:
        if len(entries) > 1 and keywords.get("opponent") is None and scene.matches.find_teams():
            return _round_robin(entries, scene, keywords["deterministic"])
        for number, entry in enumerate(entries):
            if len(entries) > 1:
                log.info("Playing %s (%d of %d).", entry.path, number + 1, len(entries))
                # A reset may leave something of the last model's play, such as a ball's spin in Unity's 3DBall. The
                # Editor is shared all the same, so that Play is pressed only once.
                if keywords.get("env") is not None:
                    scene.start()
            results.append((entry.path, scene(number, entry.behavior, None)))
    results.sort(key=lambda each: (each[1].spec.name, rank_key(each[1].scores)))
    return [Ranked(path, report_of(played, keywords["deterministic"]), {}) for path, played in results]


def _round_robin(entries: Sequence[Entry], scene: OpenScene, deterministic: bool) -> list[Ranked]:
    players = {str(each.path): scene.contestant(number, each.behavior) for number, each in enumerate(entries)}
    ranked = []
    for name, standing in round_robin(scene.matches, players, scene.episodes, scene.seed).items():
        report = report_of(standing.played, deterministic)
        report = dataclasses.replace(report, rating=standing.rating.value, rating_interval=standing.rating.interval)
        ranked.append(Ranked(name, report, {other: counted(each) for other, each in standing.against.items()}))
    return sorted(ranked, key=lambda each: (each.report.behavior, -(each.report.rating or 0)))
