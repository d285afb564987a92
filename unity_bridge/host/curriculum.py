"""The host's environment parameters and lessons, for the direct loop."""

import logging
from collections.abc import Container, Mapping
from typing import Any

from mlagents.trainers.environment_parameter_manager import EnvironmentParameterManager
from mlagents_envs.side_channel.environment_parameters_channel import EnvironmentParametersChannel
from mlagents_envs.side_channel.side_channel_manager import SideChannelManager

from unity_bridge.common.errors import ConfigError, did_you_mean
from unity_bridge.config.run_config import RunConfig
from unity_bridge.host.status import set_lessons
from unity_bridge.training.learner import Learner

log = logging.getLogger(__name__)


def check_parameters(settings: Mapping[str, Any] | None, config: RunConfig) -> None:
    """Mistakes that the host would meet with a crash, or with a lesson that never ends."""
    named = [name for name in config.ours if name is not None]
    for parameter, each in (settings or {}).items():
        if not parameter.isascii():
            raise ConfigError(f"{config.source}: Unity takes only ASCII names for parameters; rename '{parameter}'.")
        if not each.curriculum:
            raise ConfigError(f"{config.source}: the curriculum of '{parameter}' has no lessons.")
        for lesson in each.curriculum[:-1]:
            behavior = lesson.completion_criteria.behavior
            if behavior not in config.ours and None not in config.ours:
                log.warning(
                    "%s: lesson '%s' of '%s' waits for the behaviour '%s', which is not under behaviors, so it "
                    "never ends.%s",
                    config.source,
                    lesson.name,
                    parameter,
                    behavior,
                    did_you_mean(behavior, named),
                )


class HostCurriculum:
    def __init__(
        self,
        settings: Mapping[str, Any] | None,
        seed: int,
        resume: bool,
        group_lessons: Container[tuple[str, int]] = (),
    ) -> None:
        self._manager = EnvironmentParameterManager(settings, seed, restore=resume)
        # A manager judges all its parameters by one list of rewards, so each gets its own. Lessons are global state.
        self._judges = {
            name: EnvironmentParameterManager({name: each}, seed, restore=True)
            for name, each in (settings or {}).items()
            if len(each.curriculum) > 1
        }
        self._group_lessons, self._settings = group_lessons, settings or {}
        self._steps: dict[str, int] = {}
        self.go_to(self.lessons())

    def go_to(self, lessons: Mapping[str, float]) -> None:
        set_lessons(self._settings, lessons)
        self._manager.log_current_lesson()

    def parameters(self) -> bytes:
        channel = EnvironmentParametersChannel()
        for name, sampler in self._manager.get_current_samplers().items():
            sampler.apply(name, channel)
        return bytes(SideChannelManager([channel]).generate_side_channel_messages())

    def lessons(self) -> Mapping[str, float]:
        return self._manager.get_current_lesson_number()

    def lesson_length(self, behavior: str) -> int:
        return self._manager.get_minimum_reward_buffer_size(behavior)

    def advance(self, learners: Mapping[str, Learner]) -> tuple[bool, bool]:
        changed = must_reset = False
        steps = {name: learner.step for name, learner in learners.items()}
        if steps == self._steps:  # the host smooths rewards per call, and calls with no news come by the clock
            return False, False
        self._steps = steps
        for parameter, judge in self._judges.items():
            by_group = (parameter, judge.get_current_lesson_number()[parameter]) in self._group_lessons
            moved, resets = judge.update_lessons(
                steps,
                {name: max(learner.settings.max_steps, 1) for name, learner in learners.items()},
                {
                    name: list(each.lesson_group_rewards if by_group else each.lesson_rewards)
                    for name, each in learners.items()
                },
            )
            changed, must_reset = changed or moved, must_reset or resets
        if changed:
            for learner in learners.values():
                learner.lesson_rewards.clear()
                learner.lesson_group_rewards.clear()
        return changed, must_reset
