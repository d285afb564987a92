"""This module treats a team as one joint agent, which has the sensors and actions of all its slots side by side."""

import dataclasses

import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, Actions, Observations
from unity_bridge.experience.team_steps import NOBODY, TeamSteps, survivors, team_rewards, team_steps
from unity_bridge.experience.transitions import Groups, Transitions

MAX_TEAM_SIZE = 256
PATIENCE = 2000  # A row waits this many chunks for its teammates' rows, which a reset or a crash may lose.
MEMBER_ID_RANGE = 2**23  # A float32 holds every whole number up to this.


def joint_spec(spec: BehaviorSpec, team_size: int, member_ids: bool = False) -> BehaviorSpec:
    """Return the spec of a team of `team_size` agents as one joint agent.

    With `member_ids`, an extra first sensor tells who is in each slot, and 0 means nobody.
    """
    if team_size > MAX_TEAM_SIZE:
        raise SceneError(
            f"Behaviour '{spec.name}' has a team of {team_size}, and the limit is {MAX_TEAM_SIZE}. Split the group."
        )
    sensors = [
        dataclasses.replace(each, name=f"{member_index}: {each.name}")
        for member_index in range(team_size)
        for each in spec.sensors
    ]
    actions = ActionSpec(spec.actions.continuous * team_size, spec.actions.branches * team_size)
    return BehaviorSpec(
        spec.name, (*[SensorSpec("member_ids", (team_size,))] * member_ids, *sensors), actions, team_size=team_size
    )


def side_by_side(values: np.ndarray, member_rows: np.ndarray) -> np.ndarray:
    """Join the rows named by `member_rows`, [teams, slots], into one row per team: [teams, slots * columns]."""
    return values[member_rows].reshape(len(member_rows), member_rows.shape[1] * values.shape[1])


def joint_observations(observations: Observations, member_rows: np.ndarray, share_memory: bool) -> Observations:
    """Return one observation per team, made of its members' observations. An empty slot repeats an arbitrary one.

    With `share_memory`, each member already holds the whole team's memory, so the first member's is used.
    """
    sensors = tuple(sensor[rows] for rows in member_rows.T for sensor in observations.sensors)
    memory = observations.memory[member_rows[:, 0]] if share_memory else side_by_side(observations.memory, member_rows)
    return Observations(sensors, side_by_side(observations.mask, member_rows), memory)


class TeamAssembler:
    """This assembler turns agents' transitions into their teams' transitions.

    A team step is ready once all its rows and its successor's have arrived. With `one_policy`, the team is fixed and
    acts as one. Otherwise slots may be empty, a first sensor holds the members' ids, and `team_size` grows with the
    largest team.
    """

    def __init__(self, team_size: int, one_policy: bool) -> None:
        self.team_size, self._one_policy = team_size, one_policy
        self._held: Transitions | None = None
        self._waited = np.zeros(0, np.int64)
        self._places: dict[tuple[int, int], tuple[int, int]] = {}  # This maps (team, tick) to (episode, step).
        self._episode_count = 0

    def add(self, data: Transitions) -> Transitions | None:
        """Add agents' transitions, and return the team transitions that are now ready, or None."""
        waited = np.append(self._waited + 1, np.zeros(data.size, np.int64))
        data = data._replace(signal_rewards=None)
        data = data if self._held is None else transitions.join([self._held, data])
        steps = team_steps(data)
        self.team_size = max(self.team_size, steps.members.shape[1])
        ready = self._ready(steps)
        kept = ~ready[steps.of_row] & (waited < PATIENCE)
        self._held, self._waited = data.rows(kept).compacted(), waited[kept]
        joint = self._joint(data, steps, np.flatnonzero(ready)) if ready.any() else None
        if len(self._places) > 2 * len(steps.key):
            still_here = map(tuple, steps.key[:, :2].tolist())
            self._places = {key: self._places[key] for key in still_here if key in self._places}
        return joint

    @staticmethod
    def _ready(steps: TeamSteps) -> np.ndarray:
        followed = steps.successor != NOBODY
        ready = steps.complete & np.where(followed, steps.complete[steps.successor], steps.ending != CONTINUES)
        # A step that waits, for a member who decides rarely, will need its successor's rows.
        while (needed := followed & ~ready & ready[steps.successor]).any():
            ready[steps.successor[needed]] = False
        return ready

    def _number(self, steps: TeamSteps, chosen: np.ndarray) -> np.ndarray:
        """Return the episode id and the position in that episode of each chosen team step, [chosen, 2]."""
        places = []
        for (team, tick, next_tick), ending in zip(
            steps.key[chosen].tolist(), steps.ending[chosen].tolist(), strict=True
        ):
            if (place := self._places.pop((team, tick), None)) is None:
                place, self._episode_count = (self._episode_count, 0), self._episode_count + 1
            if ending == CONTINUES:
                self._places[team, next_tick] = (place[0], place[1] + 1)
            places.append(place)
        return np.array(places)

    def _joint(self, data: Transitions, steps: TeamSteps, chosen: np.ndarray) -> Transitions:
        def padded(rows: np.ndarray) -> np.ndarray:
            return np.pad(rows, ((0, 0), (0, self.team_size - rows.shape[1])), constant_values=NOBODY)

        ended, count = steps.ending[chosen] != CONTINUES, len(chosen)
        shown = np.union1d(chosen, steps.successor[chosen[~ended]])
        last = (steps.members if self._one_policy else survivors(data, steps))[chosen[ended]]
        deciding, last = padded(steps.members[shown]), padded(last)
        member_rows = np.concatenate([data.obs_index[deciding], data.next_obs_index[last]])
        observations = joint_observations(data.observations, member_rows, self._one_policy)
        if not self._one_policy:
            rows = np.concatenate([deciding, last])
            member_ids = np.where(rows == NOBODY, 0, data.episode_id[rows] % MEMBER_ID_RANGE + 1).astype(np.float32)
            observations = observations._replace(sensors=(member_ids, *observations.sensors))

        members, (episode_id, step) = padded(steps.members[chosen]), self._number(steps, chosen).T
        lead = steps.lead[chosen]
        return Transitions(
            episode_id=episode_id,
            step=step,
            observations=observations,
            obs_index=np.searchsorted(shown, chosen),
            next_obs_index=np.where(
                ended, len(shown) + np.cumsum(ended) - 1, np.searchsorted(shown, steps.successor[chosen])
            ),
            action=Actions(*tables.map_arrays(lambda values: side_by_side(values, members), data.action)),
            log_prob=data.log_prob[lead],
            reward=team_rewards(data, steps, data.reward)[chosen],
            episode_return=data.group.episode_return[lead],
            ending=steps.ending[chosen],
            policy_version=data.policy_version[lead],
            role=data.role[lead],
            group=Groups.none(count),
        )
