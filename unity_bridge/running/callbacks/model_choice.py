"""Which file a run names as each behaviour's model for Unity."""

import dataclasses
import functools
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from unity_bridge.common.errors import BridgeError
from unity_bridge.config.parameters import values_in_lessons
from unity_bridge.evaluation.best_model import BestModel, Record
from unity_bridge.evaluation.candidates import Candidates, Position
from unity_bridge.evaluation.episode_runner import EpisodeRunner
from unity_bridge.evaluation.episodes import EpisodesAbandoned
from unity_bridge.evaluation.model_card import ModelCard, sensor_cards
from unity_bridge.evaluation.playoff import Playoff, Result
from unity_bridge.evaluation.race import Budget
from unity_bridge.evaluation.yardstick import Yardstick
from unity_bridge.experience.scene_profile import PROFILE, SceneProfile
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run

log = logging.getLogger(__name__)

SECONDS_AFTER_A_STOP = 8.0
OVERTIME = 8  # Slow episodes may take this many times `min_seconds`, so that the run still reaches a score.
LEAST_NEED = 0.25  # No behaviour gets less than this share of the time that the slowest one gets.


class Choice(NamedTuple):
    """The model that a run names for one behaviour, and what it says of it."""

    learner: Learner
    model: Path
    description: str  # This says where the model comes from, and its score.
    scores: list[float]  # These are its test episodes in the run's last lesson, if it has any.
    lines: list[str]  # They are to be logged.


class _Outcome(NamedTuple):
    description: str
    of_last_model: str = "is unscored"


class ModelChoice(Callback):
    """Keeps each behaviour's candidates while it trains, and has them play off when the run ends."""

    state_key = "candidates"

    def __init__(self, run: Run, yardstick: Yardstick | None = None) -> None:
        self.models: dict[str, Path] = {}
        self._yardstick = yardstick or Yardstick()
        self.best: dict[str, BestModel] = {}
        self._run, self._settings, self._start = run, run.config.bridge.plays_off, time.monotonic()
        self._candidates: dict[str, Candidates] = {}
        self._saved: dict[str, Any] = {}
        self._ended: list[Learner] = []

    def load_state_dict(self, learner: Learner, state: dict[str, Any]) -> None:
        """Keep the stored candidate for `on_start`."""
        self._saved[learner.name] = state

    def on_start(self, learner: Learner) -> None:
        """Read a resumed run's best model, and begin to keep candidates."""
        name, actor = learner.name, learner.agent.actor
        self.best[name] = BestModel(self._run.checkpoints_of(name), actor)
        if self._run.resume and self._run.training:
            self.best[name].restore()
        if self._settings and learner.learns:
            self._candidates[name] = Candidates(actor, self._position(learner), self._saved.pop(name, None))

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        """Credit the rewards to the candidates, and take a snapshot if one is due."""
        if learner.name in self._candidates:
            self._candidates[learner.name].add(data, self._position(learner))

    def on_scene_change(self, learner: Learner, description: str) -> None:
        """Forget the candidates and the best model's score, which are from the scene as it was."""
        self.best[learner.name].confirm(summary="", scores=[], parameters=None, played_off_at=None)
        if learner.name in self._candidates:
            self._candidates[learner.name] = Candidates(learner.agent.actor, self._position(learner))

    def state_dict(self, learner: Learner) -> dict[str, Any] | None:
        """Return the best candidate by training reward."""
        return self._candidates[learner.name].state_dict() if learner.name in self._candidates else None

    def on_end(self, learner: Learner) -> None:
        """Note that the behaviour is ready for its play-off."""
        self._ended.insert(0, learner)

    def _position(self, learner: Learner) -> Position:
        return Position(learner.step, learner.updates, self._run.stage)

    def choose(self, open_runner: Callable[[], EpisodeRunner] | str) -> list[Choice]:
        """Choose the models, once the Learners have saved. A text in place of the function says why none can play."""
        ended, self._ended = self._ended, []
        # The quickest behaviour plays first, so that the time which it leaves goes to slower ones.
        waiting = sorted(filter(self._needs_a_choice, ended), key=lambda each: self._candidates[each.name].slowness)
        slowness = [self._candidates[each.name].slowness for each in waiting]
        needs = [max(each, LEAST_NEED * slowness[-1]) for each in slowness]
        runner = open_runner if isinstance(open_runner, str) else functools.cache(open_runner)
        left, reason_to_stop = self._time_allowed()
        outcomes = {}
        for place, learner in enumerate(waiting):
            start, share = time.monotonic(), needs[place] / sum(needs[place:])
            budget = Budget(left.usual * share, left.most * share)
            try:
                outcomes[learner.name] = self._decide(learner, runner, budget, reason_to_stop)
            except BridgeError as error:  # Its weights may have diverged, or the disk may be full.
                log.warning("%s: no best model was written. %s", learner.name, error)
            spent = time.monotonic() - start
            left = Budget(left.usual - min(spent, budget.usual), left.most - min(spent, budget.most))
        return [self._choice(learner, outcomes.get(learner.name)) for learner in ended]

    def _time_allowed(self) -> tuple[Budget, Callable[[], str | None]]:
        """Return the time for all play-offs, and a function that says why they must end at once, if they must."""
        run, settings, now = self._run, self._settings, time.monotonic()
        usual = max(settings.share * (now - self._start), settings.min_seconds) if settings else 0.0
        most = max(usual, OVERTIME * settings.min_seconds) if settings else 0.0
        if not run.stop.is_set():
            return Budget(usual, most), lambda: "it was skipped" if run.stop.is_set() else None

        def reason_to_stop() -> str | None:
            is_late = time.monotonic() > now + SECONDS_AFTER_A_STOP + 1  # Nobody waits for a hung player now.
            return "it was skipped" if run.hurry.is_set() else "its time after Ctrl+C ran out" if is_late else None

        return Budget(min(usual, SECONDS_AFTER_A_STOP), min(most, SECONDS_AFTER_A_STOP)), reason_to_stop

    def _needs_a_choice(self, learner: Learner) -> bool:
        """A finished run that is resumed gets the play-off that it lacks."""
        is_settled = self.best[learner.name].record.played_off_at == learner.step
        return learner.name in self._candidates and learner.updates > 0 and not is_settled

    def _decide(
        self,
        learner: Learner,
        runner: Callable[[], EpisodeRunner] | str,
        budget: Budget,
        reason_to_stop: Callable[[], Any],
    ) -> _Outcome:
        name, best, checkpoint = learner.name, self.best[learner.name], learner.state_dict()
        try:
            if isinstance(runner, str) or reason_to_stop():
                raise EpisodesAbandoned(reason_to_stop() or runner)
            parameters = self._run.parameters_in_words
            playoff = Playoff(name, self._candidates[name], best, runner(), parameters, self._yardstick)
            result = playoff.run(budget, reason_to_stop)
        except BridgeError as why:
            return self._without_playoff(learner, checkpoint, str(why).splitlines()[0].rstrip("."))
        played_off_at = learner.step if result.is_complete else None
        record = dataclasses.replace(result.record, played_off_at=played_off_at, card=self._card(learner, result))
        if result.winner is not best.holder:
            best.replace(checkpoint, result.winner, record)
            manner = "samples its actions" if record.samples else "takes its most likely actions"
            manner += f" at a temperature of {record.temperature:.2g}" if record.temperature not in (None, 1) else ""
            return _Outcome(f"It {record.summary}. It is {result.winner.origin}, and {manner}.", result.last_summary)
        if (result.is_complete or not best.record.scores) and best.is_outdated_by(record):
            best.confirm(**vars(record) | {"samples": best.record.samples})
        else:
            best.confirm(played_off_at=record.played_off_at)
        kept = f"It {best.record.summary}. It is {result.winner.origin}, and no newer one has beaten it."
        return _Outcome(kept, result.last_summary)

    def _card(self, learner: Learner, result: Result) -> str:
        """Return the text of the winner's card. A model that stays keeps a card that is still true, and so its file."""
        run, best, spec = self._run, self.best[learner.name], learner.spec
        is_same_test = best.record.scores and best.record.parameters == result.record.parameters
        if result.winner is best.holder and best.record.card and is_same_test:
            return best.record.card
        trained = SceneProfile.from_dict(spec, learner.notes[PROFILE]) if PROFILE in learner.notes else None
        card = ModelCard(
            run.folder.name,
            learner.name,
            sensor_cards(spec, result.observed, trained),
            max_length=result.max_length,
            parameters=values_in_lessons(run.config.parameters, run.lessons()),
        )
        return card.with_scores(result.record.scores).as_text()

    def _without_playoff(self, learner: Learner, checkpoint: dict[str, Any], why: str) -> _Outcome:
        candidates, best = self._candidates[learner.name], self.best[learner.name]
        lead = f"There was no play-off, because {why}."
        if best.is_scored:
            advice = "Newer weights may be better: --resume plays them off, and unity-bridge eval ranks a run's models."
            return _Outcome(f"{lead} {self._kept(best)} {advice}")
        ranked, how, temperature = candidates.by_training_reward(), ", chosen by training reward", None
        if learner.settings.self_play:  # Its reward depends on the opponent.
            rated = self._yardstick.best_models(learner.name)
            ranked, how = rated * self._yardstick.has_fallen(learner.name), ", chosen by its rating"
            temperature = rated[0].temperature if rated else None
        chosen, how = next(iter(ranked), candidates.last()), how if ranked else ""
        best.replace(checkpoint, chosen, Record(temperature=temperature))
        advice = "Try it with and without Deterministic Inference."
        return _Outcome(f"{lead} It is {chosen.origin}{how}, and is unscored. {advice}")

    def _kept(self, best: BestModel) -> str:
        is_same_lesson = best.record.parameters in (None, self._run.parameters_in_words)
        return f"It {best.record.summary}{'' if is_same_lesson else ', under other environment parameters'}."

    def _choice(self, learner: Learner, outcome: _Outcome | None) -> Choice:
        name, files, best = learner.name, self._run.checkpoints_of(learner.name), self.best[learner.name]
        last = files.newest_model(learner.step)
        is_current = self._run.config.bridge.evaluates or learner.step == learner.first_step
        if outcome is None and best.is_scored and is_current:
            outcome = _Outcome(self._kept(best))
        if (chosen := files.best.model if outcome else last).is_file():
            self.models[name] = chosen
        if not learner.learns or not learner.step:
            return Choice(learner, chosen, "", [], [])
        for path in {files.final_model, files.best.model} & self._run.writes.failed.keys():
            log.warning("%s is out of date. Close the program that holds it, and --resume writes it.", path)
        if outcome is None:
            line = f"the model for Unity, which unity-bridge eval can score, is {last}"
            return Choice(learner, last, "It is the last model, and is unscored.", [], [line])
        lines = [
            f"the model for Unity is {chosen}. {outcome.description}",
            f"the last model, {last}, {outcome.of_last_model}.",
        ]
        return Choice(learner, chosen, outcome.description, best.stored_scores(self._run.parameters_in_words), lines)
