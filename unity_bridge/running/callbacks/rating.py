"""Under self-play, games against fixed players now and then, which give the run's rating."""

import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import torch

from unity_bridge.checkpoints.weights import shapes_of, weights_of
from unity_bridge.collecting.referee import Game
from unity_bridge.evaluation.candidates import Candidate
from unity_bridge.evaluation.episode_runner import EpisodeRunner
from unity_bridge.evaluation.episodes import REPORT_SECONDS, EpisodesAbandoned
from unity_bridge.evaluation.yardstick import FixedPlayer, Yardstick
from unity_bridge.export.tempering import usual_temperature
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import pace, schema
from unity_bridge.running.opponents import ExportedModels
from unity_bridge.running.self_play import SelfPlay

log = logging.getLogger(__name__)

UNTRAINED = "step 0"
# A rating waits until the run has earned this many games, unless the run would then have fewer ratings than this.
USUAL_GAMES, FEWEST_RATINGS = 100, 8
FIRST_GAMES = 24  # The first rating waits for this many. Where games are long, an earlier one would cost too much.
SMALLEST_GAP = 0.03  # Ratings are this share of the steps so far apart, so that a long run has few results to fit.
LENGTH_FACTOR, SHORTEST_CUT = 3, 100  # A game is decided as it stands at this many times training's longest.


class RatingCallback(Callback):
    """Rates the newest weights at a summary, in training's own players, which are reset before and after.

    The games are paid for in decisions and not in seconds, so that a seed still fixes the run.
    """

    state_key = "yardstick"

    def __init__(self, run: Run, self_play: SelfPlay, open_runner: Callable[[], EpisodeRunner]) -> None:
        self.yardstick = Yardstick()
        self._run, self._self_play, self._models = run, self_play, ExportedModels(run.config, "yardstick", "opponents")
        # A runner serves for as long as the lesson and the number of behaviours stay the same.
        self._runner = functools.lru_cache(1)(lambda stage, behaviors: open_runner())
        self._learners: dict[str, Learner] = {}
        self._rivals: dict[str, Learner] = {}  # These are the Learners that have self-play.
        self._untrained: dict[str, Candidate] = {}  # These wait for the first rating.
        self._unwritten: dict[str, dict[str, float]] = {}  # Ratings wait here for their behaviour's next summary.
        self._spent = 0  # This counts the decisions of the test games since the run was started.

    def load_state_dict(self, learner: Learner, state: dict[str, Any]) -> None:
        """Take up the stored snapshots and results."""
        shapes = shapes_of(learner.agent.actor.state_dict())
        self.yardstick.load_state_dict(learner.name, state, lambda model: shapes_of(model.weights) == shapes)

    def on_start(self, learner: Learner) -> None:
        """Keep the untrained weights, and add the exported models that the behaviour's config names."""
        self._learners[learner.name] = learner
        if self._run.training and learner.settings.self_play:
            self._rivals[learner.name] = learner
            if not learner.step:
                self._untrained[learner.name] = self._candidate(learner)
            for path, content in self._models.that_fit(learner).items():
                self.yardstick.add_model(learner.name, path, content)

    def state_dict(self, learner: Learner) -> dict[str, Any] | None:
        """Return the behaviour's snapshots, and all results."""
        return self.yardstick.state_dict(learner.name) if learner.name in self._rivals else None

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Play the games if they are due, and add a new rating to the summary."""
        if not (settings := learner.name in self._rivals and learner.settings.self_play):
            return
        teams = {team: frozenset(names & self._rivals.keys()) for team, names in self._self_play.referee.teams.items()}
        if sum(map(bool, teams.values())) > 1:
            self.yardstick.teams = {team: names for team, names in teams.items() if names}
        if settings.yardstick_share and self._is_due(learner, settings.yardstick_share):
            with self._run.seconds.log_time(pace.EVALUATING, reduce="lifetime_sum"):
                self._measure(learner, settings.yardstick_share)
        scalars |= self._unwritten.pop(learner.name, {})

    @property
    def _step(self) -> int:
        return sum(each.step for each in self._rivals.values())

    def _games_earned(self, share: float) -> float:
        referee = self._self_play.referee
        return (share * referee.decisions - self._spent) * referee.games / referee.decisions

    def _is_due(self, learner: Learner, share: float) -> bool:
        yardstick = self.yardstick
        if learner.is_interrupted or not (yardstick.teams_of(learner.name) and self._self_play.referee.games):
            return False
        games = self._games_earned(share)
        if not yardstick.snapshots:
            return learner.finished or games >= FIRST_GAMES
        gap = self._step - yardstick.snapshots[-1].step
        is_overdue = gap * FEWEST_RATINGS >= sum(each.settings.max_steps for each in self._rivals.values())
        is_earned = games >= USUAL_GAMES and gap >= SMALLEST_GAP * self._step
        return gap > 0 and (learner.finished or is_earned or (is_overdue and games > 0))

    def _candidate(self, learner: Learner) -> Candidate:
        temperature = usual_temperature(actor := learner.agent.actor, self._self_play.referee.stakes)
        return Candidate(f"the model of step {learner.step}", weights_of(actor), temperature=temperature)

    def _began_at_random(self, name: str) -> bool:
        """An untrained softmax is random play. Other networks may beat that, as small actions often beat wild ones."""
        learner = self._rivals[name]
        return self._untrained[name].temperature == 1 and not (learner.is_warm or learner.spec.actions.continuous)

    def _measure(self, learner: Learner, share: float) -> None:
        yardstick, runner = self.yardstick, self._runner(self._run.stage, len(self._learners))
        lineup = {name: self._candidate(each) for name, each in self._rivals.items()}
        newest = FixedPlayer(f"step {self._step}", lineup, self._step)
        max_length = max(LENGTH_FACTOR * self._self_play.referee.longest_game, SHORTEST_CUT)
        next_report = time.monotonic() + REPORT_SECONDS

        def check() -> None:
            nonlocal next_report
            if self._run.stop.is_set():
                raise EpisodesAbandoned("the run is stopping")
            if time.monotonic() > next_report:
                next_report = time.monotonic() + 3 * REPORT_SECONDS
                log.info("%s is playing games for its rating. Training goes on after them.", learner.name)

        def play(player: FixedPlayer, opponent: FixedPlayer, team: int, count: int) -> list[Game]:
            before = runner.decisions
            games = runner.play_games(player.lineup, opponent.lineup, team, count, max_length, math.inf, check)
            self._spent += runner.decisions - before
            return games

        try:
            # The test games must not change what training draws.
            with runner.borrowing(self._learners), torch.random.fork_rng(devices=[]):
                games = self._games_earned(share)
                if not (yardstick.snapshots or all(map(self._began_at_random, self._untrained))):
                    yardstick.measure(FixedPlayer(UNTRAINED, self._untrained), learner.name, play, games, lambda: False)
                yardstick.measure(newest, learner.name, play, games, lambda: self._games_earned(share) > 0)
        except EpisodesAbandoned as why:
            log.info("%s: this rating is left out, because %s.", learner.name, why)
            return
        players = {schema.DIAG_RATING: newest, schema.DIAG_UNTRAINED_RATING: FixedPlayer(UNTRAINED, {})}
        for name in self._rivals:
            ratings = {tag: yardstick.rating(player, name) for tag, player in players.items()}
            self._unwritten[name] = {tag: each.value for tag, each in ratings.items() if each}
            if rating := ratings[schema.DIAG_RATING]:
                self._self_play.note_rating(name, rating.value)
        self._report_models(newest)

    def _report_models(self, newest: FixedPlayer) -> None:
        for player in self.yardstick.models:
            for name, model in (player.lineup or {}).items():
                if (own := self.yardstick.rating(newest, name)) and (other := self.yardstick.rating(player, name)):
                    log.info("%s is rated %.0f, and %s %.0f.", name, own.value, model.origin, other.value)
