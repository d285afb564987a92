"""A team as one agent, whose sensors and actions are those of all its seats, side by side."""

import dataclasses

import numpy as np

from unity_bridge.common.errors import SceneError
from unity_bridge.experience import tables, transitions
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec, SensorSpec
from unity_bridge.experience.steps import CONTINUES, Actions, Views
from unity_bridge.experience.team_steps import NOBODY, TeamSteps, survivors, team_rewards, team_steps
from unity_bridge.experience.transitions import Groups, Transitions

MAX_SEATS = 256
PATIENCE = 2000  # chunks that a row waits for its teammates'; after a reset or a crash, those never come
ROSTER_RANGE = 2**23  # a float32 holds every whole number up to it


def joint_spec(spec: BehaviorSpec, seats: int, roster: bool = False) -> BehaviorSpec:
    """With `roster`, a first sensor tells who is in each seat: 0 for nobody."""
    if seats > MAX_SEATS:
        raise SceneError(
            f"Behaviour '{spec.name}' has a team of {seats}, and the limit is {MAX_SEATS}. Split the group."
        )
    sensors = [dataclasses.replace(each, name=f"{seat}: {each.name}") for seat in range(seats) for each in spec.sensors]
    actions = ActionSpec(spec.actions.continuous * seats, spec.actions.branches * seats)
    return BehaviorSpec(spec.name, (*[SensorSpec("roster", (seats,))] * roster, *sensors), actions, seats=seats)


def side_by_side(values: np.ndarray, seated: np.ndarray) -> np.ndarray:
    """The rows that `seated`, [teams, seats], names, as [teams, seats * columns]."""
    return values[seated].reshape(len(seated), seated.shape[1] * values.shape[1])


def joint_views(views: Views, seated: np.ndarray, share_memory: bool) -> Views:
    """An empty seat repeats some other view. With `share_memory`, each member holds the whole team's."""
    sensors = tuple(sensor[rows] for rows in seated.T for sensor in views.sensors)
    memory = views.memory[seated[:, 0]] if share_memory else side_by_side(views.memory, seated)
    return Views(sensors, side_by_side(views.mask, seated), memory)


class TeamAssembler:
    """Agents' Transitions in, and their teams' out: a step once it and its successor are whole.

    With `one_policy`, the team is fixed and acts as one. Without, seats may be empty, views have a roster, and `seats`
    grows with the largest team.
    """

    def __init__(self, seats: int, one_policy: bool) -> None:
        self.seats, self._one_policy = seats, one_policy
        self._held: Transitions | None = None
        self._waited = np.zeros(0, np.int64)
        self._places: dict[tuple[int, int], tuple[int, int]] = {}  # (team, tick) to its stream and step
        self._streams = 0

    def add(self, data: Transitions) -> Transitions | None:
        waited = np.append(self._waited + 1, np.zeros(data.size, np.int64))
        data = data._replace(signal_rewards=None)
        data = data if self._held is None else transitions.join([self._held, data])
        steps = team_steps(data)
        self.seats = max(self.seats, steps.members.shape[1])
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
        """[chosen, 2]: each one's stream and its place in that."""
        places = []
        for (team, tick, next_tick), ending in zip(
            steps.key[chosen].tolist(), steps.ending[chosen].tolist(), strict=True
        ):
            if (place := self._places.pop((team, tick), None)) is None:
                place, self._streams = (self._streams, 0), self._streams + 1
            if ending == CONTINUES:
                self._places[team, next_tick] = (place[0], place[1] + 1)
            places.append(place)
        return np.array(places)

    def _joint(self, data: Transitions, steps: TeamSteps, chosen: np.ndarray) -> Transitions:
        def padded(rows: np.ndarray) -> np.ndarray:
            return np.pad(rows, ((0, 0), (0, self.seats - rows.shape[1])), constant_values=NOBODY)

        ended, count = steps.ending[chosen] != CONTINUES, len(chosen)
        shown = np.union1d(chosen, steps.successor[chosen[~ended]])
        last = (steps.members if self._one_policy else survivors(data, steps))[chosen[ended]]
        deciding, last = padded(steps.members[shown]), padded(last)
        seated = np.concatenate([data.view[deciding], data.next_view[last]])
        views = joint_views(data.views, seated, self._one_policy)
        if not self._one_policy:
            rows = np.concatenate([deciding, last])
            roster = np.where(rows == NOBODY, 0, data.stream[rows] % ROSTER_RANGE + 1).astype(np.float32)
            views = views._replace(sensors=(roster, *views.sensors))

        members, (stream, step) = padded(steps.members[chosen]), self._number(steps, chosen).T
        lead = steps.lead[chosen]
        return Transitions(
            stream=stream,
            step=step,
            views=views,
            view=np.searchsorted(shown, chosen),
            next_view=np.where(
                ended, len(shown) + np.cumsum(ended) - 1, np.searchsorted(shown, steps.successor[chosen])
            ),
            action=Actions(*tables.map_arrays(lambda values: side_by_side(values, members), data.action)),
            log_prob=data.log_prob[lead],
            reward=team_rewards(data, steps, data.reward)[chosen],
            score=data.group.score[lead],
            ending=steps.ending[chosen],
            policy_version=data.policy_version[lead],
            group=Groups.none(count),
        )
