"""One behaviour's past selves, their ratings, and the one that is playing."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from unity_bridge.config.self_play import SelfPlaySettings
from unity_bridge.evaluation.episodes import game_result
from unity_bridge.experience.steps import OPPONENT, TERMINATED
from unity_bridge.experience.team_steps import team_steps
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.learner import Learner
from unity_bridge.networks.actor import Snapshot
from unity_bridge.running.policies import policy_of

K = 1.0  # One game moves a rating by this much at most. It is ML-Agents' figure, so that the curves compare.


@dataclass
class Rated:
    """A snapshot of an actor, with its Elo rating."""

    tensors: list[Tensor]
    elo: float


def game_results(data: Transitions) -> list[float]:
    """Return the result of each game that ends in these rows, once per team."""
    steps = team_steps(data)
    last = steps.lead[steps.complete & (steps.ending == TERMINATED)]
    return list(map(game_result, data.scene_reward[last]))


class Opponents:
    """The pool of one behaviour's past selves under self-play."""

    def __init__(self, learner: Learner, settings: SelfPlaySettings, saved: dict[str, Any] | None) -> None:
        self.learner, self.settings = learner, settings
        self.elo = settings.initial_elo
        self._snapshot_at = learner.step
        self.pool = [self._now()]
        if saved:
            self.elo, self._snapshot_at = saved["elo"], saved["snapshot_at"]
            self.pool = [Rated(**each) for each in saved["pool"][-settings.window :]]
        self.policy = policy_of(learner, OPPONENT)
        self._played = 0
        self.swap()

    def _now(self) -> Rated:
        return Rated([tensor.to("cpu", copy=True) for tensor in self.learner.snapshot().tensors], self.elo)

    def swap(self) -> None:
        """Draw the next opponent: the latest weights, or one of the pool."""
        random = self.learner.random
        is_latest = random.random() < self.settings.play_against_latest_model_ratio
        self.playing = self._now() if is_latest else self.pool[random.integers(len(self.pool))]
        self.policy.load(Snapshot(0, self.playing.tensors))

    def advance(self, played: int) -> None:
        """Count the opponent's decisions, and take a snapshot or swap the opponent if that is due."""
        settings = self.settings
        if self.learner.step - self._snapshot_at >= settings.save_steps:
            self._snapshot_at = self.learner.step
            self.pool = [*self.pool, self._now()][-settings.window :]
        self._played += played
        if self._played >= settings.swap_steps:
            self._played = 0
            self.swap()

    def rate(self, result: float, opponents: list[Rated]) -> None:
        """Move the ratings of the learner and its opponents by one game's result."""
        for opponent in opponents:
            expected = 1 / (1 + 10 ** ((opponent.elo - self.elo) / 400))
            change = K * (result - expected) / len(opponents)
            self.elo, opponent.elo = self.elo + change, opponent.elo - change

    def get_state(self) -> dict[str, Any]:
        """Return the pool and the ratings, for a checkpoint."""
        return {"elo": self.elo, "snapshot_at": self._snapshot_at, "pool": [vars(each) for each in self.pool]}
