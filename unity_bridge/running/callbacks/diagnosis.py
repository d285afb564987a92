"""Shows each behaviour's experience and summaries to its diagnosis, and says the run's closing lines."""

import functools
import logging
import statistics
from collections.abc import Iterable
from typing import Any

import torch

from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.diagnoser import Diagnoser
from unity_bridge.diagnosis.evidence import Evidence
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.diagnosis.stored import setup_of
from unity_bridge.experience.steps import Actions
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning import devices
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run
from unity_bridge.metrics.sink import ModelFile
from unity_bridge.networks.heads import Head
from unity_bridge.running.callbacks.model_choice import Choice

log = logging.getLogger(__name__)


def _in_unitys_range(head: Head, actions: Actions) -> Actions:
    return Actions(
        head.to_unity(Actions(torch.from_numpy(actions.continuous.copy()), None))[0].numpy(), actions.discrete
    )


class Diagnosis(Callback):
    """Diagnoses each behaviour as it trains, and prints the run's closing lines.

    `overhead_advice` is given if most of the time goes to a loop that is not ours.
    """

    def __init__(self, run: Run, overhead_advice: str | None = None) -> None:
        self._run, self._overhead_advice = run, overhead_advice
        self._diagnosers: dict[str, Diagnoser] = {}

    def on_start(self, learner: Learner) -> None:
        """Begin the diagnosis of a behaviour that learns."""
        if not learner.learns:
            return
        run, settings = self._run, learner.settings
        setup = self._setup(learner)
        diagnoser = Diagnoser(learner.name, setup, learner.step, run.metrics, run.config.bridge.silence or ())
        to_unity = functools.partial(_in_unitys_range, learner.agent.actor.head)
        diagnoser.evidence = Evidence(learner.spec, to_unity, settings.max_steps - learner.step, diagnoser.is_fresh)
        self._diagnosers[learner.name] = diagnoser

    def _setup(self, learner: Learner) -> Setup:
        # Advice is for the trainer that the config names, which may have chosen another to do its work.
        named = self._run.config.settings_for(learner.name).trainer_type
        return setup_of(learner.settings.as_dict() | {"trainer_type": named}, learner.is_warm)

    def on_batch(self, learner: Learner, data: Transitions) -> None:
        """Show the rows to the checks of the scene."""
        if diagnoser := self._diagnosers.get(learner.name):
            diagnoser.add_batch(learner.step, data)

    def on_summary(self, learner: Learner, scalars: dict[str, float]) -> None:
        """Show the new point to the checks of the curves."""
        if diagnoser := self._diagnosers.get(learner.name):
            rewards = learner.summaries.last_window.episode_rewards
            diagnoser.add_window(learner.step, scalars, rewards, may_judge=not learner.doubts_its_scene)

    def on_scene_change(self, learner: Learner, description: str) -> None:
        """Report the change as a finding."""
        if diagnoser := self._diagnosers.get(learner.name):
            diagnoser.add_scene_change(learner.step, description)

    def conclude(self, choices: Iterable[Choice]) -> None:
        """Print each behaviour's verdict, its model and its speed. Only a run that has learned gets advice on speed."""
        for choice in choices:
            learner, diagnoser, verdict = choice.learner, self._diagnosers.get(choice.learner.name), None
            has_stepped = learner.step > learner.first_step
            # A finished run may be resumed only for its play-off, whose scores can change the verdict.
            if diagnoser and (has_stepped or choice.scores or (learner.step and not diagnoser.has_concluded)):
                verdict = diagnoser.conclude(learner.step, choice.scores, self._described(choice))
            for line in choice.lines:
                log.info("%s: %s", learner.name, line)
            if verdict and choice.model.is_file():
                self._run.metrics.show(learner.name, "model", ModelFile(choice.model, choice.description), learner.step)
            if has_stepped:
                log.info("%s: %s", learner.name, self._speed(learner, bool(verdict and verdict.has_learned)))

    def _speed(self, learner: Learner, advises: bool) -> str:
        is_heavy = devices.is_heavy(learner.spec, learner.settings.network_settings)
        of_updates = advice.quicker_updates(self._setup(learner), is_heavy and learner.agent.device.type == "cpu")
        return learner.summaries.pace.closing_line(advises, self._overhead_advice, of_updates)

    def _described(self, choice: Choice) -> dict[str, Any]:
        return {
            "file": choice.model.relative_to(self._run.folder).as_posix(),
            "score": statistics.fmean(choice.scores) if choice.scores else None,
            "description": choice.description,
        }
