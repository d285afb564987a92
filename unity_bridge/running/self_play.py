"""Self-play: one team learns at a time, and the others are played by past snapshots."""

import logging
import statistics
from collections import defaultdict
from typing import Any

from unity_bridge.collecting.policies import Policy
from unity_bridge.collecting.referee import WIN, Game, Referee
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.experience.turns import TAKING_TURNS, exchanges_per_choice
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics import schema
from unity_bridge.running.auto_rules import may_take_turns
from unity_bridge.running.opponents import ExportedModels, Opponents

log = logging.getLogger(__name__)

PATIENCE = 5000  # A second team is expected within this many decisions.
ROWS_FOR_TURNS = 256  # A smaller batch may not show whether the sides take turns.
LONGEST_GAME = 10_000  # A game that has not ended after this many decisions of an agent is rated as it stands.


class SelfPlay(Callback):
    """Decides which team learns, and who plays the others. It does nothing for a behaviour without `self_play`."""

    state_key = "self_play"

    def __init__(self, run: Run) -> None:
        self.opponents: dict[str, Opponents] = {}
        self.learning_team: int | None = None
        self.referee = Referee(LONGEST_GAME)  # The Collector shows it the games of training.
        self._models = ExportedModels(run.config, "opponents")
        self._winner_rewards: dict[str, list[float]] = defaultdict(list)  # These are the open summary's, by behaviour.
        self._training, self._has_warned = run.training, False
        self._looked_at: set[str] = set()  # It is known whether these behaviours take turns.
        self._saved: dict[str, dict[str, Any]] = {}
        # This has each team's behaviours that use self-play.
        self._teams: dict[int | None, set[str]] = defaultdict(set)
        # These count the changes of team, the learning team's decisions since the last, and all decisions.
        self._changes = self._learned = self._seen = 0

    def load_state_dict(self, learner: Learner, state: dict[str, Any]) -> None:
        """Keep the stored pool for `on_start`."""
        self._saved[learner.name] = state

    def on_start(self, learner: Learner) -> None:
        """Make the behaviour's pool, and take up a resumed run's turn."""
        saved = self._saved.pop(learner.name, None)
        if self._training and (settings := learner.settings.self_play):
            models = list(self._models.that_fit(learner).values())
            self.opponents[learner.name] = Opponents(learner, settings, saved, models)
            if saved and (saved["changes"], saved["learned"]) >= (self._changes, self._learned):
                self.learning_team, self._changes, self._learned = saved["team"], saved["changes"], saved["learned"]

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Add the Elo rating, and the winners' last reward, to the summary."""
        if learner.name in self.opponents:
            scalars[schema.DIAG_ELO] = self.opponents[learner.name].elo
        if rewards := self._winner_rewards.pop(learner.name, None):
            scalars[schema.DIAG_WINNER_REWARD] = statistics.fmean(rewards)

    def state_dict(self, learner: Learner) -> dict[str, Any] | None:
        """Return the behaviour's pool, and whose turn it is."""
        turn = {"team": self.learning_team, "changes": self._changes, "learned": self._learned}
        return self.opponents[learner.name].get_state() | turn if learner.name in self.opponents else None

    def opponent_for(self, behavior: str, team: int) -> Policy | None:
        """Return the opponent that plays this team, or None if the policy that learns plays it."""
        if behavior not in self.opponents:
            return None
        self._teams[team].add(behavior)
        if self.learning_team is None:
            self.learning_team = team
        learns = team == self.learning_team or self.opponents[behavior].learner.settings.plays_both_sides
        return None if learns else self.opponents[behavior]

    def ratings(self) -> dict[str, float]:
        """Return each behaviour's Elo rating."""
        return {name: each.elo for name, each in self.opponents.items()}

    @property
    def _uses_the_pool(self) -> bool:
        return any(each.has_played for each in self.opponents.values())

    def note_rating(self, behavior: str, rating: float) -> None:
        """Let Elo follow the rating against fixed players, if training has no games against the pool to go by."""
        if not self._uses_the_pool:
            self.opponents[behavior].elo = self.opponents[behavior].settings.initial_elo + rating

    def rate_games(self, batch: SampleBatch) -> None:
        """Rate the batch's games, and count it toward the next snapshot, swap and change of teams."""
        for game in batch.games:
            self._rate(game)
        self._advise_on_turns(batch)
        for name, own in self.opponents.items():
            if name in batch.transitions:
                data, size = batch.training_rows(name), batch.transitions[name].size
                learned = 0 if data is None else data.size
                self._seen, self._learned = self._seen + size, self._learned + learned
                own.advance(size - learned)

    def _advise_on_turns(self, batch: SampleBatch) -> None:
        """Say once that another method suits a game whose sides take turns."""
        rows = {name: data for name, data in batch.transitions.items() if name in self.opponents}
        for name in [each for each in rows if each not in self._looked_at and rows[each].size >= ROWS_FOR_TURNS]:
            self._looked_at.add(name)
            spec, settings = self.opponents[name].learner.spec, self.opponents[name].learner.settings
            if settings.plays_both_sides or not may_take_turns(spec, settings) or rows[name].agent is None:
                continue
            if exchanges_per_choice(rows[name], list(rows.values()), len(spec.actions.branches)) > TAKING_TURNS:
                log.info(
                    "%s: its sides take turns. %s then learns only a few lines of play, and loses to simple rules. "
                    "bridge_auto makes a far stronger opponent.",
                    name,
                    settings.trainer_type,
                )

    def _rate(self, game: Game) -> None:
        if (team := self.learning_team) is None or team not in game.results:
            return
        rivals = sorted({name for other, names in self._teams.items() if other != team for name in names})
        winners = [side for each, side in game.sides.items() if game.results[each] == WIN and not side.is_interrupted]
        for name in self._teams.get(team, ()) if rivals else ():
            if self._uses_the_pool:
                self.opponents[name].rate(game.results[team], team, [self.opponents[each] for each in rivals])
            if not self.opponents[name].learner.finished:
                self._winner_rewards[name] += [each.last_reward for each in winners]

    def advance(self) -> bool:
        """Let another team learn if that is due, and return whether it was."""
        if not self._teams:
            return False
        self._warn_of_a_lone_team()
        if all(each.learner.settings.plays_both_sides for each in self.opponents.values()):
            return False
        turns = [each.settings.steps_per_team for each in self._unfinished(self.learning_team)]
        if turns and self._learned < min(turns):
            return False
        if self.learning_team not in self._teams and self._seen <= PATIENCE:
            return False  # A resumed run's learning team has yet to appear.
        teams = sorted(team for team in self._teams if team is not None and team != self.learning_team)
        if not (candidates := [team for team in teams if self._unfinished(team)]):
            return False
        self.learning_team = next((team for team in candidates if team > (self.learning_team or 0)), candidates[0])
        self._changes, self._learned = self._changes + 1, 0
        log.debug("Team %d learns now.", self.learning_team)
        for opponents in self.opponents.values():
            opponents.swap()
        return True

    def _unfinished(self, team: int | None) -> list[Opponents]:
        return [self.opponents[name] for name in self._teams.get(team, ()) if not self.opponents[name].learner.finished]

    def _warn_of_a_lone_team(self) -> None:
        team, *others = self._teams
        if not (others or self._has_warned) and (self._seen > PATIENCE or not self._unfinished(team)):
            self._has_warned = True
            log.warning(
                "%s has self_play, but so far all its agents are on team %d, so it trains with no opponent until one "
                "appears. Each side needs its own Team Id in Behavior Parameters, and a self_play section.",
                ", ".join(map(repr, self.opponents)),
                team,
            )
