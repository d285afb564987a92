"""Whether the players go on while a behaviour updates, and for how long.

PPO gathers its next rollout during an update by default, and the update then waits for that rollout. So the amount
never depends on timing, and a seed still fixes the result (Cleanba, Huang et al. 2023). Under `threaded: true` the
players go on for any trainer, and stop when the update does.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping

import torch

from unity_bridge.agents.ppo import PPO
from unity_bridge.collecting.sampler import Sampler
from unity_bridge.learning.learner import Learner
from unity_bridge.learning.run import Run


class Overlap:
    """Surrounds every update of a run. `wants_threads` tells whether a behaviour is `threaded`."""

    def __init__(
        self, run: Run, learners: Mapping[str, Learner], wants_threads: Callable[[Learner], bool], has_players: bool
    ) -> None:
        self._run, self._learners, self._wants_threads = run, learners, wants_threads
        self._has_players = has_players  # A Python environment may not be safe in a second thread.
        self._draw_nothing: set[str] = set()  # An update of these behaviours has been seen to draw no random number.

    @contextlib.contextmanager
    def during_update(self, sampler: Sampler, learner: Learner, arriving: int) -> Iterator[bool]:
        """Give whether the players go on while `learner` takes in this many rows."""
        unfinished = [each for each in self._learners.values() if not each.finished]
        if self._run.config.threaded and any(map(self._wants_threads, self._learners.values())):
            with sampler.during_update({each.name: each.lead for each in unfinished}) as goes_on:
                yield goes_on
        elif arriving < learner.updater.wanted() or not (self._has_players and all(map(_allows_lag, unfinished))):
            yield False
        elif learner.name in self._draw_nothing:
            limits = {each.name: each.wanted() for each in unfinished}
            limits[learner.name] = min(learner.lead, learner.steps_until_due(arriving))
            with sampler.during_update(limits, until=self._run.stop) as goes_on:
                yield goes_on
        else:
            # Acting and updating share torch's generator, so two threads that both drew from it would race.
            before, updates = torch.get_rng_state(), learner.updates
            yield False
            if learner.updates > updates and torch.equal(before, torch.get_rng_state()):
                self._draw_nothing.add(learner.name)


def _allows_lag(learner: Learner) -> bool:
    """Only PPO corrects for a lag. Self-play changes opponents within a rollout, and a scene's check changes actors."""
    settings = learner.settings
    is_plain = isinstance(learner.agent, PPO) and not settings.self_play and not learner.doubts_its_scene
    return not learner.learns or (is_plain and settings.threaded is None)
