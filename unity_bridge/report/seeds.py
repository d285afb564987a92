"""Decides which stored runs are seeds of one experiment: the same config, the same scene, and run to the end."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unity_bridge.config.stored import stored_behavior, stored_sections
from unity_bridge.diagnosis.curve import Level
from unity_bridge.diagnosis.record import Record, read_record
from unity_bridge.diagnosis.stored import has_only_played
from unity_bridge.diagnosis.windows import REWARD_HISTOGRAM, Window
from unity_bridge.metrics import schema
from unity_bridge.metrics.sink import Row

NEARLY_ALL = 0.9  # A run that has made this share of its steps counts as finished.
# Seeds differ in their first weights, and in what they learn before the first summary, so these limits are wide.
START_ERRORS, START_RATIO = 6.0, 2.0


def _without_seeds(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _without_seeds(item) for key, item in value.items() if key not in ("seed", "base_port")}
    return [_without_seeds(item) for item in value] if isinstance(value, list) else value


def _number(value: Any) -> float:
    try:
        return float(value) if math.isfinite(float(value)) else 0.0
    except (TypeError, ValueError):
        return 0.0


def _spaces(record: Record) -> str:
    sensors = [(each.get("name"), each.get("shape")) for each in record.sensors]
    return json.dumps([sensors, [(each.get("kind"), len(each.get("shares", ()))) for each in record.actions]])


@dataclass(frozen=True)
class Trial:
    """Describes how one behaviour of one run was set up, what its scene was like, and how far it got."""

    trainer: str | None = None
    config: str = ""  # This is equal for runs that differ only in their seed.
    steps: int = 0
    planned_steps: float = 0  # This is 0 if it is not known.
    spaces: str = ""  # This has the sensors and the actions, if they were recorded.
    start: Level | None = None  # This is the reward of its first episodes, and the next is their length.
    first_length: float = 0.0
    spread: float = 0.0  # This is the range of its mean rewards.
    changed_midway: bool = False

    @classmethod
    def read(cls, folder: Path, rows: Sequence[Row]) -> "Trial":
        """Describe the behaviour in this folder, whose summaries are `rows`."""
        own, config, record = stored_behavior(folder), stored_sections(folder.parent), read_record(folder)
        shaping: list[Any] = [own, config.get("environment_parameters"), config.get("env_settings")]
        shaping += [config.get("checkpoint_settings", {}).get("initialize_from"), has_only_played(config)]
        # The last summary may be up to one summary_freq before the end.
        planned = max(_number(own.get("max_steps")) - _number(own.get("summary_freq")), 0)
        if config.get("bridge", {}).get("stop") and record and record.verdict and record.verdict.has_learned:
            planned = rows[-1].step  # It has met its stop rule.
        ended = [row for row in rows if schema.ROLLOUT_EPISODE_REWARD in row.scalars]
        rewards = [row.scalars[schema.ROLLOUT_EPISODE_REWARD] for row in ended]
        first = Window.of(0, ended[0].scalars, ended[0].histograms.get(REWARD_HISTOGRAM), {}).scalars if ended else {}
        deviation, episodes = first.get(schema.ROLLOUT_REWARD_STD, 0), max(first.get(schema.ROLLOUT_EPISODES, 0), 1)
        return cls(
            trainer=own.get("trainer_type"),
            # A run with no record of its settings forms a group of its own.
            config=json.dumps(_without_seeds(shaping), sort_keys=True, default=str) if own else str(folder),
            steps=rows[-1].step,
            planned_steps=planned,
            spaces=_spaces(record) if record and record.sensors else "",
            start=Level(rewards[0], deviation**2, episodes) if rewards else None,
            first_length=first.get(schema.ROLLOUT_EPISODE_LENGTH, 0),
            spread=max(rewards, default=0) - min(rewards, default=0),
            changed_midway=bool(record and any(each.code == "scene-changed" for each in record.findings)),
        )

    @property
    def stopped_short(self) -> bool:
        """True if it ended well before its `max_steps`, and not by a stop rule."""
        return self.steps < NEARLY_ALL * self.planned_steps

    def differs_from(self, other: "Trial") -> str | None:
        """Return what shows that the two ran in different scenes, if anything does."""
        if self.spaces and other.spaces and self.spaces != other.spaces:
            return "other sensors or actions"
        short, long = sorted((self.first_length, other.first_length))
        if short and long > START_RATIO * short:
            return "another length of episodes at the start"
        if self.start and other.start:
            low, high = sorted((self.start, other.start))
            least = max(math.sqrt(min(low.variance, high.variance)), min(self.spread, other.spread) / 2)
            if high.exceeds(low, START_ERRORS, by=least):
                return "another reward at the start"
        return None


def seeds_among(trials: Sequence[Trial]) -> list[tuple[list[int], str | None]]:
    """Return the places of each experiment's seeds, with a note on why they stand apart. Finished runs come first."""
    whole: list[tuple[list[int], str | None]] = []
    apart: list[tuple[list[int], str | None]] = []
    for place, trial in enumerate(trials):
        longest = max(each.steps for each in trials if each.config == trial.config)
        if trial.stopped_short or (not trial.planned_steps and trial.steps < NEARLY_ALL * longest):
            apart.append(([place], f"stopped at step {trial.steps:,}"))
        elif trial.changed_midway:
            apart.append(([place], "its scene changed during the run"))
        else:
            alike = [places for places, _ in whole if trials[places[0]].config == trial.config]
            differences = [trial.differs_from(trials[places[0]]) for places in alike]
            if None in differences:
                alike[differences.index(None)].append(place)
            else:
                whole.append(([place], f"another scene: {differences[0]}" if differences else None))
    return whole + sorted(apart, key=lambda each: -trials[each[0][0]].steps)
