"""One behaviour's opponents under self-play: its past selves and exported models, and the one that is playing."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from unity_bridge.collecting.policies import OnnxPolicy, Policy
from unity_bridge.collecting.referee import DRAW
from unity_bridge.common.errors import ConfigError, SceneError
from unity_bridge.common.files import spellings_of
from unity_bridge.config.run_config import RunConfig
from unity_bridge.config.self_play import SelfPlaySettings
from unity_bridge.evaluation.ratings import ELO_SCALE, expected_result
from unity_bridge.evaluation.yardstick import thinnest
from unity_bridge.experience.steps import OPPONENT, Observations
from unity_bridge.export.onnx_model import OnnxModel, read_model
from unity_bridge.export.unity_rules import check_model
from unity_bridge.learning.learner import Learner
from unity_bridge.networks.actor import Decisions, Snapshot
from unity_bridge.running.policies import policy_of

K = 1.0  # One game moves a rating by this much at most. It is ML-Agents' figure, so that the curves compare.
SIDE_GAMES = 50, 300  # What a side is worth is the mean of this many games between equals, at least and at most.
RECENT_GAMES = 50  # The learner's score against an opponent is a mean over about this many games.
LEAST_WEIGHT = 0.02  # An opponent that always loses is still met now and then, so that it is not forgotten.


class ExportedModels:
    """The files under some keys of each behaviour's `self_play`. They are read and checked before a player starts."""

    def __init__(self, config: RunConfig, *keys: str) -> None:
        self._keys, self._contents = keys, dict[str, bytes]()
        for settings in config.ours.values():
            for path in self._paths(settings.self_play):
                content = read_model(Path(next(filter(os.path.exists, spellings_of(path)), path)))
                verdict = check_model(content)
                if why := " ".join(verdict.problems) or verdict.not_run:
                    raise ConfigError(f"self_play cannot play {path}: {why}")
                self._contents[path] = content

    def _paths(self, settings: SelfPlaySettings | None) -> list[str]:
        return [path for key in self._keys for path in getattr(settings, key, None) or ()]

    def that_fit(self, learner: Learner) -> dict[str, bytes]:
        """Return a behaviour's models by path. Raises SceneError if one cannot play that behaviour."""
        own = {path: self._contents[path] for path in self._paths(learner.settings.self_play)}
        for path, content in own.items():
            try:
                needed = OnnxPolicy(OnnxModel(content), learner.spec, deterministic=False).state_size
            except SceneError as misfit:
                raise SceneError(f"self_play cannot play {path}. {misfit}") from None
            if needed > learner.agent.actor.state_size:
                raise SceneError(
                    f"self_play cannot play {path}: it has a memory of {needed}, which is more than '{learner.name}' "
                    "has. Give the behaviour that memory_size, or let the two meet with unity-bridge eval --opponent."
                )
        return own


@dataclass(eq=False)
class Rated:
    """An opponent, with its Elo rating. An exported model has no tensors."""

    tensors: list[Tensor]
    elo: float
    step: int = 0
    score: float = DRAW  # This is the learner's recent mean result against it, with the side allowed for.


class Opponents:
    """The pool of one behaviour's opponents. It is also the policy that plays for the one that has been drawn.

    Half of the pool are the newest snapshots, and the rest are spread over the whole run. Those that the learner
    loses to are drawn more often (Vinyals et al. 2019).
    """

    version, role = 0, OPPONENT

    def __init__(
        self, learner: Learner, settings: SelfPlaySettings, saved: dict[str, Any] | None, models: list[bytes]
    ) -> None:
        self.learner, self.settings = learner, settings
        self.elo, self._snapshot_at = settings.initial_elo, learner.step
        self.state_size, self.team_size = learner.agent.actor.state_size, 0
        # This has each team's mean result in games between equals, and the number of those.
        self._sides: dict[int, tuple[float, int]] = {}
        self.pool: list[Rated] = []
        if saved:
            self.elo, self._snapshot_at, self._sides = saved["elo"], saved["snapshot_at"], saved.get("sides", {})
            shapes = [each.shape for each in learner.snapshot().tensors]
            self.pool = [Rated(**each) for each in saved["pool"] if [x.shape for x in each["tensors"]] == shapes]
        self.pool = self.pool or [self._now()]
        self._thin_out()
        self._snapshots = policy_of(learner, OPPONENT)
        self._models: dict[Rated, Policy] = {
            Rated([], self.elo): OnnxPolicy(OnnxModel(each, number), learner.spec, False, OPPONENT, self.state_size)
            for number, each in enumerate(models)
        }
        self._played, self.has_played = 0, False
        self.swap()

    def act(self, observations: Observations) -> Decisions:
        """Let the opponent that is playing decide."""
        self.has_played = True
        return self._policy.act(observations)

    def _now(self) -> Rated:
        tensors = [tensor.to("cpu", copy=True) for tensor in self.learner.snapshot().tensors]
        return Rated(tensors, self.elo, self.learner.step)

    def _thin_out(self) -> None:
        window = self.settings.window
        while len(self.pool) > window:
            older = self.pool[: len(self.pool) - math.ceil(window / 2) + 1]
            del self.pool[thinnest([each.step for each in older]) if len(older) > 2 else 0]

    def swap(self) -> None:
        """Draw the next opponent: the latest weights, or one of the pool."""
        random, latest_ratio = self.learner.random, self.settings.play_against_latest_model_ratio
        if random.random() < latest_ratio:
            self.playing, self.is_level = self._now(), True
        else:
            drawn = [*self.pool, *self._models]
            weights = np.array([(1 - each.score) ** 2 + LEAST_WEIGHT for each in drawn])
            self.playing = drawn[random.choice(len(drawn), p=weights / weights.sum())]
            self.is_level = not latest_ratio and self.playing is self.pool[-1]
        if self.playing not in self._models:
            self._snapshots.load(Snapshot(0, self.playing.tensors))
        self._policy = self._models.get(self.playing, self._snapshots)
        self.team_size = self._policy.team_size

    def advance(self, played: int) -> None:
        """Count the opponent's decisions, and take a snapshot or swap the opponent if that is due."""
        settings = self.settings
        if self.learner.step - self._snapshot_at >= settings.save_steps:
            self._snapshot_at = self.learner.step
            self.pool.append(self._now())
            self._thin_out()
        self._played += played
        if self._played >= settings.swap_steps:
            self._played = 0
            self.swap()

    def rate(self, result: float, team: int, rivals: list["Opponents"]) -> None:
        """Move the ratings of the learner, who was on this team, and of its rivals by one game's result.

        Games against its own latest weights show what the side is worth, so that the first move is not taken for skill.
        """
        worth, games = self._sides.get(team, (DRAW, 0))
        if is_level := all(each.is_level for each in rivals):
            self._sides[team] = worth + (result - worth) / min(games + 2, SIDE_GAMES[1]), games + 1
        # Those games say little of skill, so they move the rating only if there are no others.
        if games < SIDE_GAMES[0] or (is_level and 0 < self.settings.play_against_latest_model_ratio < 1):
            return
        advantage = ELO_SCALE * math.log((worth + 1e-3) / (1 - worth + 1e-3))
        for opponent in (each.playing for each in rivals):
            change = K * (result - expected_result(self.elo - opponent.elo + advantage)) / len(rivals)
            self.elo, opponent.elo = self.elo + change, opponent.elo - change
            opponent.score = min(opponent.score + (result - worth + DRAW - opponent.score) / RECENT_GAMES, 1.0)

    def get_state(self) -> dict[str, Any]:
        """Return the pool and the ratings, for a checkpoint."""
        pool = [vars(each) for each in self.pool]
        return {"elo": self.elo, "snapshot_at": self._snapshot_at, "pool": pool, "sides": self._sides}
