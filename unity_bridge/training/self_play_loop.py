"""The direct loop with self-play: one team learns at a time, and the others are played by past snapshots."""

import functools
import logging
from collections import defaultdict
from typing import Any

from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.training.acting import Decider
from unity_bridge.training.collector import Harvest
from unity_bridge.training.direct_loop import DirectLoop
from unity_bridge.training.opponents import Opponents, game_results

log = logging.getLogger(__name__)

STATE = "self_play"
PATIENCE = 5000  # decisions within which a second team is expected


class SelfPlayLoop(DirectLoop):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.opponents: dict[str, Opponents] = {}
        self.learning_team: int | None = None
        self._has_warned = False
        self._teams: dict[int, set[str]] = defaultdict(set)  # the behaviours with self-play in each
        self._changes = self._learned = self._seen = 0  # of the team; its decisions since; all decisions

    def _decider_for(self, spec: BehaviorSpec, team: int) -> Decider:
        learning = super()._decider_for(spec, team)
        learner = self.learners[spec.name]
        if (settings := learner.settings.self_play) is None:
            return learning
        if spec.name not in self.opponents:
            saved = learner.restored.get(STATE)
            self.opponents[spec.name] = Opponents(learner, settings, saved)
            learner.also_saved[STATE] = functools.partial(self._state, spec.name)
            if saved and (saved["changes"], saved["learned"]) >= (self._changes, self._learned):
                self.learning_team, self._changes, self._learned = saved["team"], saved["changes"], saved["learned"]
                self._collector.recast()
        self._teams[team].add(spec.name)
        if self.learning_team is None:
            self.learning_team = team
        return learning if team == self.learning_team else self.opponents[spec.name].actor

    def _state(self, behavior: str) -> dict[str, Any]:
        turn = {"team": self.learning_team, "changes": self._changes, "learned": self._learned}
        return {**self.opponents[behavior].get_state(), **turn}

    def _deliver(self, harvest: Harvest, collector: int | None = None) -> None:
        learned = dict(harvest.transitions)
        for name, opponents in self.opponents.items():
            if (data := learned.pop(name, None)) is None:
                continue
            own = data.rows(data.policy_version >= 0)
            self._seen += data.size
            self._learned += own.size
            if own.size:
                learned[name] = own.compacted()
                self._rate(name, own)
            opponents.advance(data.size - own.size)
        super()._deliver(harvest._replace(transitions=learned), collector)
        if len(self._teams) == 1 and (self._seen > PATIENCE or self._all_finished()) and not self._has_warned:
            self._has_warned = True
            log.warning(
                "%s has self_play, but so far all its agents are on team %d, so it trains with no opponent until one "
                "appears. Each side needs its own Team Id in Behavior Parameters, and a self_play section.",
                ", ".join(map(repr, self.opponents)),
                next(iter(self._teams)),
            )
        self._change_team_if_due()

    def _rate(self, name: str, data: Transitions) -> None:
        rivals = {other for team, names in self._teams.items() if team != self.learning_team for other in names}
        own = self.opponents[name]
        for result in game_results(data):
            own.rate(result, [self.opponents[rival].playing for rival in sorted(rivals)])
        self.learners[name].summaries.held[schema.DIAG_ELO] = own.elo

    def _change_team_if_due(self) -> None:
        def learning(team: int | None) -> list[str]:
            return [name for name in self._teams.get(team, ()) if not self.learners[name].finished]  # type: ignore[arg-type]

        turns = [
            settings.steps_per_team
            for name in learning(self.learning_team)
            if (settings := self.learners[name].settings.self_play)
        ]
        if turns and self._learned < min(turns):
            return
        if self.learning_team not in self._teams and self._seen <= PATIENCE:
            return  # a resumed run's learning team, which has yet to appear
        candidates = [team for team in sorted(self._teams) if learning(team) and team != self.learning_team]
        if not candidates:
            return
        self.learning_team = next((team for team in candidates if team > (self.learning_team or 0)), candidates[0])
        self._changes, self._learned = self._changes + 1, 0
        log.debug("Team %d learns now.", self.learning_team)
        for opponents in self.opponents.values():
            opponents.swap()
        self._collector.recast()
        self._set_parameters(self._curriculum.parameters(), reset=True)  # no episode is half one policy's
