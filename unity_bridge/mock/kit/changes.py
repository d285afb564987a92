"""The changes that a developer makes to a game from one day to the next, for trying `--initialize-from`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.mock.agents import stacked, vector
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.kit.arena_agents import SoloAgents
from unity_bridge.mock.kit.bodies import Arenas, local_velocity
from unity_bridge.mock.kit.rays import Rays, fan
from unity_bridge.mock.world import World

BOOST = 0.4  # A full boost makes the push ahead this much stronger.
_LIMITS = {"rays": 50, "stacks": 50, "extra_values": 4}


class Changes(NamedTuple):
    """Environment parameters that are read once, as the player starts. With 0, each leaves the game as it is."""

    rays: float = 0  # This is the number of rays on each side. They cover the same angle as before.
    stacks: float = 0  # This is the number of frames that every sensor stacks.
    extra_tag: float = 0  # The rays tell one more tag.
    extra_values: float = 0  # The vector gains this many of the agent's x, z, speed to the right and speed ahead.
    rear_sensor: float = 0  # A further sensor has three rays that look back.
    boost_choice: float = 0  # The first branch gains a choice, which goes ahead with a boost.
    boost_branch: float = 0  # A further branch turns a boost on.
    boost_action: float = 0  # A further continuous action gives a boost where it is above 0.
    flip: float = 0  # Turning left and turning right change places.
    units: float = 0  # The vector's values are multiplied by this.


class ChangingAgents(SoloAgents):
    """Agents whose sensors and actions are a game's own, with the Changes that the trainer has asked for."""

    vector_size = 0
    spare_tag: str  # `extra_tag` lists this one.

    def __init__(self, world: World, arenas: Arenas) -> None:
        changes = self.changes = Changes(*(world.parameter(name, 0) for name in Changes._fields))
        for name, limit in _LIMITS.items():
            if getattr(changes, name) not in range(limit + 1):
                raise MockError(f"The parameter {name} must be a whole number from 0 to {limit}.")
        if changes.boost_choice and not self.branches:
            raise MockError("The parameter boost_choice needs discrete actions. Set discrete to 1 as well.")
        self.rays = self._changed_rays(self.rays)
        if size := self.vector_size + int(changes.extra_values):
            self.other_sensors = [stacked(vector(size), int(changes.stacks))]
        if changes.boost_choice:
            self.branches = (self.branches[0] + 1, *self.branches[1:])
        self.branches += (2,) * bool(changes.boost_branch)
        self.continuous_size += bool(changes.boost_action)
        super().__init__(world, arenas)

    def _changed_rays(self, sensors: Sequence[Rays]) -> list[Rays]:
        changes, changed = self.changes, []
        for rays in sensors:
            angles = fan(int(changes.rays), max(rays.angles)) if changes.rays else rays.angles
            tags = [*rays.tags, self.spare_tag] if changes.extra_tag else rays.tags
            changed.append(rays._replace(angles=angles, tags=tags, stacks=int(changes.stacks) or rays.stacks))
        if changes.rear_sensor:
            changed.append(changed[0]._replace(name="RearRayPerceptionSensor", angles=fan(1, 45, middle=180)))
        return changed

    def vector(self, rows: np.ndarray) -> np.ndarray:
        """Return the `vector_size` values that the unchanged game observes."""
        return np.zeros((len(rows), 0))

    def other_observations(self, rows: np.ndarray) -> list[np.ndarray]:
        """Return the vector sensor's values, if there is one."""
        if not self.other_sensors:
            return []
        own = self.own(rows)
        extra = np.column_stack([own["x"], own["z"], *local_velocity(own)])[:, : int(self.changes.extra_values)] / 30
        return [np.column_stack([self.vector(rows), extra]) * (self.changes.units or 1)]

    def unchanged_commands(self, discrete: np.ndarray) -> np.ndarray:
        """Return the commands of the unchanged game, in which choice 1 of the first branch goes ahead."""
        return self.moves[discrete[:, 0]]

    def commands(self) -> np.ndarray:
        """Return the game's commands, with any boost and flip."""
        changes, discrete = self.changes, self.discrete
        if not any(changes):
            return self.unchanged_commands(discrete)
        boost = np.zeros(self.count)
        if changes.boost_choice:
            discrete, is_chosen = discrete.copy(), discrete[:, 0] == self.branches[0] - 1
            discrete[is_chosen, 0], boost[is_chosen] = 1, 1
        if changes.boost_branch:
            boost = np.maximum(boost, discrete[:, -1])
        if changes.boost_action:
            boost = np.maximum(boost, self.continuous[:, -1].clip(max=1))
        commands = self.unchanged_commands(discrete)
        commands[:, 1] *= 1 + BOOST * boost
        commands[:, 2] *= -1 if changes.flip else 1
        return commands
