"""Which file a run names as each behaviour's model for Unity."""

import functools
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unity_bridge.checkpoints.best_model import BestModel
from unity_bridge.collecting.episodes import EpisodesAbandoned
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics.intervals import estimate
from unity_bridge.running.playoff.arena import Arena, Candidate
from unity_bridge.running.playoff.candidates import Candidates, Weights
from unity_bridge.running.playoff.playoff import play_off

log = logging.getLogger(__name__)

SECONDS_AFTER_A_STOP = 8.0


def _in_words(scores: list[float], are_games: bool) -> str:
    mean, low, high = estimate(scores, np.mean)
    interval = "" if low is None else f" (95% interval {low:.4g} to {high:.4g})"
    return f"{mean:.4g}{interval} over {len(scores)} {'games, where a win is 1' if are_games else 'episodes'}"


class _Story(NamedTuple):
    of_best: str
    of_last: str = "is unscored"
    rewards: list[float] | None = None


class Choice(NamedTuple):
    learner: Learner
    model: Path
    story: str  # where it comes from, and its score
    rewards: list[float] | None  # of its episodes in the play-off
    lines: list[str]  # to be logged


class ModelChoice(Callback):
    """A score stands only beside a file that earned it. Training's episodes were many older models'."""

    state_key = "candidates"

    def __init__(self, run: Run) -> None:
        self.models: dict[str, Path] = {}
        self.best: dict[str, BestModel] = {}
        self._run, self._settings, self._start = run, run.config.bridge.plays_off, time.monotonic()
        self._candidates: dict[str, Candidates] = {}
        self._saved: dict[str, Any] = {}
        self._ended: list[Learner] = []

    def load_state_dict(self, learner: Learner, state: dict[str, Any]) -> None:
        self._saved[learner.name] = state

    def on_start(self, learner: Learner) -> None:
        name, run = learner.name, self._run
        self.best[name] = BestModel(name, learner.checkpoints, learner.agent.actor, run.resume and run.training)
        if self._settings and learner.learns:
            self._candidates[name] = Candidates(learner, self._saved.pop(name, None))

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        if learner.name in self._candidates:
            self._candidates[learner.name].add(data, self._run.stage)

    def state_dict(self, learner: Learner) -> dict[str, Any] | None:
        return self._candidates[learner.name].state_dict() if learner.name in self._candidates else None

    def on_end(self, learner: Learner) -> None:
        self._ended.insert(0, learner)

    def choose(self, open_arena: Callable[[], Arena] | str) -> list[Choice]:
        """Once the Learners have saved. In place of a way to the scene, a text says why there is none."""
        ended, self._ended = self._ended, []
        waiting, stories = [each for each in ended if self._needs_a_choice(each)], {}
        run, settings, was_stopped = self._run, self._settings, self._run.stop.is_set()
        if settings and waiting:
            seconds = max(settings.share * (time.monotonic() - self._start), settings.min_seconds)
            deadline = time.monotonic() + (min(seconds, SECONDS_AFTER_A_STOP) if was_stopped else seconds)
            arena, is_cut_short = (
                functools.cache(_or_raising(open_arena)),
                (run.hurry if was_stopped else run.stop).is_set,
            )
            for place, learner in enumerate(waiting):
                own = (deadline - time.monotonic()) / (len(waiting) - place)
                try:
                    stories[learner.name] = self._decide(learner, arena, own, is_cut_short)
                except BridgeError as error:  # such as weights that have diverged
                    log.warning("%s: no best model was written. %s", learner.name, error)
        return [self._choice(learner, stories.get(learner.name)) for learner in ended]

    def _needs_a_choice(self, learner: Learner) -> bool:
        """A finished run that is resumed gets the play-off that it lacks."""
        is_new = learner.step > learner.first_step or not self.best[learner.name].is_scored
        return learner.name in self._candidates and learner.updates > 0 and is_new

    def _decide(
        self, learner: Learner, arena: Callable[[], Arena], seconds: float, is_cut_short: Callable[[], bool]
    ) -> _Story:
        """Writes the best model."""
        candidates, best, content = self._candidates[learner.name], self.best[learner.name], learner.state_dict()
        try:
            if is_cut_short():
                raise EpisodesAbandoned("it was skipped")
            if learner.step > learner.first_step and not candidates.has_endings:
                raise EpisodesAbandoned("no episode has ended")
            earlier = [Weights("the best model of an earlier evaluation", best.weights)] if best.weights else []
            result = play_off(learner, candidates, earlier, arena(), seconds, is_cut_short)
        except BridgeError as why:
            return _Story(self._go_by_training(learner, content, str(why).splitlines()[0].rstrip(".")))
        winner = result.winner
        scores = None if result.are_games else result.scores
        best.replace(content, winner.actor_like(learner.agent.actor), winner.samples, self._run.stage, scores)
        manner = "samples its actions" if winner.samples else "takes its most likely actions"
        story = f"It scored {_in_words(result.scores, result.are_games)}. It is {winner.weights.origin}, and {manner}."
        story += f" Episodes were cut off at {result.cut_at:,} decisions." if result.cut_at else ""
        return _Story(story, f"scored {_in_words(result.last_scores, result.are_games)}", scores)

    def _go_by_training(self, learner: Learner, content: dict[str, Any], why: str) -> str:
        candidates, best, lead = (
            self._candidates[learner.name],
            self.best[learner.name],
            f"There was no play-off, because {why}",
        )
        if best.is_scored and (self._run.config.bridge.evaluates or candidates.favourite_step() <= best.step):
            return f"{lead}. It {best.score_in_words}."
        by_reward = [] if learner.settings.self_play else candidates.by_training_reward()
        chosen = Candidate(next(iter(by_reward), candidates.last()), samples=True)  # as it played in training
        best.replace(content, chosen.actor_like(learner.agent.actor), chosen.samples, self._run.stage, None)
        how = ", chosen by training reward" if by_reward else ""
        return f"{lead}. It is {chosen.weights.origin}{how}, and is unscored."

    def _choice(self, learner: Learner, story: _Story | None) -> Choice:
        name, files, best = learner.name, learner.checkpoints, self.best[learner.name]
        last = files.newest_model(learner.step)
        if (
            story is None
            and best.is_scored
            and (self._run.config.bridge.evaluates or learner.step == learner.first_step)
        ):
            story = _Story(f"It {best.score_in_words}.")
        if (chosen := files.best.model if story else last).is_file():
            self.models[name] = chosen
        if not learner.learns or not learner.step:
            return Choice(learner, chosen, "", None, [])
        for path in {files.final_model, files.best.model} & self._run.renewals.pending.keys():
            log.warning("%s is out of date. Close the program that holds it, and --resume writes it.", path)
        if story is None:
            line = f"the model for Unity, which unity-bridge eval can score, is {last}"
            return Choice(learner, last, "It is the last model, and is unscored.", None, [line])
        lines = [f"the model for Unity is {chosen}. {story.of_best}", f"the last model, {last}, {story.of_last}."]
        return Choice(learner, chosen, story.of_best, story.rewards, lines)


def _or_raising(open_arena: Callable[[], Arena] | str) -> Callable[[], Arena]:
    def refuse() -> Arena:
        raise EpisodesAbandoned(open_arena)

    return refuse if isinstance(open_arena, str) else open_arena
