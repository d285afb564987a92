"""ML-Agents' curriculum, where it judges a bridge trainer."""

import functools
import inspect
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents.trainers.settings import CompletionCriteriaSettings, EnvironmentParameterSettings
from mlagents.trainers.training_status import GlobalTrainingStatus

from tests.command.test_bridge_runs import HOST_LOOP
from tests.command.test_faults import MOCK, checkpoint_of, posix_only
from tests.support.commands import Learn, behavior
from unity_bridge.host.lessons import MESSAGES_OF_THE_OLD_LESSON, LessonEpisodes


def lessons(*thresholds, name="B", values=range(9), **changes):
    criteria = {"behavior": name, "measure": "reward", "min_lesson_length": 1, "signal_smoothing": False, **changes}
    first = [
        {"name": f"lesson-{number}", "value": values[number], "completion_criteria": criteria | {"threshold": each}}
        for number, each in enumerate(thresholds)
    ]
    return {"curriculum": [*first, {"name": "last", "value": values[len(first)]}]}


class Course:
    """Holds ML-Agents' own parameter manager, wrapped as the patches wrap it."""

    def __init__(self, monkeypatch, curriculum, is_ours=True):
        monkeypatch.setattr(GlobalTrainingStatus, "saved_state", defaultdict(dict))
        parameters = EnvironmentParameterSettings.structure({"level": curriculum}, dict)
        self._manager = EnvironmentParameterManager(parameters)
        self.episodes = episodes = LessonEpisodes(parameters, lambda name: is_ours)
        test = functools.partial(episodes.need_increment, inspect.unwrap(CompletionCriteriaSettings.need_increment))
        monkeypatch.setattr(CompletionCriteriaSettings, "need_increment", lambda *arguments: test(*arguments))

    def step(self, deciding=(), ended=None, player=0, hosts_rewards=()):
        """Pass on one message, and return the lesson after it. `ended` has the last rewards by agent."""

        def steps(rewards):
            return SimpleNamespace(agent_id=np.array(list(rewards), int), reward=np.array(list(rewards.values())))

        result = {"B?team=0": (steps(dict.fromkeys(deciding, 0.0)), steps(ended or {}))}
        message = SimpleNamespace(worker_id=player, current_all_step_result=result)
        self.episodes.process_steps(lambda *_: 1, None, [message])
        update = inspect.unwrap(EnvironmentParameterManager.update_lessons)
        self.episodes.update_lessons(update, self._manager, {"B": 1}, {"B": 100}, {"B": list(hosts_rewards)})
        return self._manager.get_current_lesson_number()["level"]

    def settle(self):
        for _ in range(MESSAGES_OF_THE_OLD_LESSON):
            self.step()

    def episode(self, reward, agent=1):
        self.step([agent])
        return self.step(ended={agent: reward})


def test_smoothing_starts_from_the_first_measure_of_each_lesson(monkeypatch):
    course = Course(monkeypatch, lessons(-0.8, 2, signal_smoothing=True))
    assert course.episode(-1) == 0  # Smoothed from 0, it would be -0.75
    assert course.episode(-0.79) == 0  # Smoothing still applies.
    assert course.episode(100) == 1
    course.settle()
    assert course.episode(1, agent=2) == 1  # Smoothed from the last lesson's 75, it would be 19.5
    assert course.episode(3, agent=2) == 2


def test_a_stock_trainers_lesson_keeps_ml_agents_rules(monkeypatch):
    course = Course(monkeypatch, lessons(-0.8, signal_smoothing=True), is_ours=False)
    assert course.step(hosts_rewards=[-1.0]) == 1


def test_an_episode_that_began_in_an_earlier_lesson_does_not_count(monkeypatch):
    course = Course(monkeypatch, lessons(0.5, 0.5))
    course.step([2])
    assert course.episode(1) == 1  # Unity has begun agent 1's next episode, which has made no decision yet
    course.settle()
    assert course.step(ended={2: 1}) == 1
    assert course.episode(1) == 1
    course.step([3], player=1)  # This was sent before that player had the new parameters.
    assert course.step(ended={3: 1}, player=1) == 1
    assert course.episode(1) == 2


def test_after_a_reset_the_first_episode_counts(monkeypatch):
    course = Course(monkeypatch, lessons(0.5, 0.5))
    assert course.episode(1) == 1
    course.episodes.reset(lambda *_: 1, None)
    assert course.episode(1) == 2


def test_an_absurd_reward_passes_no_lesson(monkeypatch):
    assert Course(monkeypatch, lessons(0.5)).episode(1e30) == 0


@posix_only
def test_a_real_run_passes_only_the_lesson_that_it_has_earned_and_saves_on_sigterm(tmp_path):
    """The scene's episodes are worth 4 or 8 times `pay`."""
    pay = lessons(0.5, -0.9, name="Scripted", values=[1, -1, 1], min_lesson_length=4, signal_smoothing=True)
    config = {"behaviors": {"Scripted": behavior(max_steps=10**7)}, "environment_parameters": {"pay": pay}}
    run = Learn(tmp_path, config, *MOCK, env=HOST_LOOP).wait_for("Step: 400.")
    run.process.terminate()
    assert checkpoint_of(run.finish())["step"] >= 400
    assert "is in lesson 'lesson-1'" in run.output
    assert "is in lesson 'last'" not in run.output
