"""Plays a new behaviour at random for a moment, because its first message does not show whether agents take turns."""

from collections.abc import Mapping

import numpy as np

from unity_bridge.collecting.random_policy import RandomPolicy
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.steps import EVALUATION
from unity_bridge.experience.transitions import Transitions
from unity_bridge.experience.turns import exchanges_per_choice
from unity_bridge.learning.run import Run
from unity_bridge.networks.holding import Holding
from unity_bridge.running.auto_rules import RandomPlay

EXCHANGES, MOST_BATCHES = 200, 60  # It watches this many exchanges of one player, or fewer if they come rarely.


class Scout:
    """Watches one behaviour's random play. Those steps are neither counted nor learned from."""

    def __init__(self, spec: BehaviorSpec, run: Run) -> None:
        self.spec, self._config = spec, run.config
        # The first policy sets how much state each agent has, so this leaves room for a method that holds actions.
        state_size = run.config.settings_for(spec.name).network_settings.memory_size + Holding(spec.actions).state_size
        self.policy = RandomPolicy(spec, np.random.default_rng(run.seed % 2**32), EVALUATION, state_size)
        self._own: list[Transitions] = []
        self._all_sides: list[Transitions] = []
        self._batches, self._has_small_inputs = 0, True

    def watch(self, batch: Mapping[str, Transitions]) -> None:
        """Take in one batch of all behaviours' rows."""
        self._batches += 1
        for name, data in batch.items():
            slim = data._replace(observations=data.observations._replace(sensors=()))
            self._all_sides += [slim] if self._config.settings_for(name).self_play else []
            if name == self.spec.name:
                self._own.append(slim)
                sizes = (np.abs(tables.as_floats(each)).max(initial=0) for each in data.observations.sensors)
                self._has_small_inputs &= bool(max(sizes) <= 1)

    @property
    def is_done(self) -> bool:
        """Whether it has seen enough."""
        span = self._own[-1].group.tick.max() - self._own[0].group.tick.min() if self._own else 0
        return span >= EXCHANGES or self._batches >= MOST_BATCHES

    def result(self) -> RandomPlay:
        """Return what it has seen."""
        if not self._own:
            return RandomPlay()
        own = transitions.join(self._own)
        waiting = exchanges_per_choice(own, self._all_sides, len(self.spec.actions.branches))
        return RandomPlay(waiting, int(own.step.max()) + 1, self._has_small_inputs)
