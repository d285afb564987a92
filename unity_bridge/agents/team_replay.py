"""This module splits a replay sample of whole team steps into one row per member."""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience import returns, tables
from unity_bridge.experience.joint import MEMBER_ID_RANGE
from unity_bridge.experience.replay import ReplaySample
from unity_bridge.experience.steps import Actions, Observations


class Members(NamedTuple):
    """These arrays locate the members that are present in a sample's team steps. Both are [members]."""

    cells: np.ndarray  # This is each member's index in `MemberSample.observations`.
    team: np.ndarray  # This is the row of the replay sample that each member belongs to.


class MemberSample(NamedTuple):
    """This is a replay sample of team steps, rearranged into one row per member."""

    observations: Observations  # There is one per filled slot. With sequences, each member's are adjacent and in order.
    pieces: tuple[np.ndarray, np.ndarray] | None  # These are the start and length of each member's sequence.
    now: Members
    later: Members
    action: Actions  # There is one row for each member in `now`.


def split_members(sample: ReplaySample) -> MemberSample:
    """Split each team step in the sample into its members, and leave out the empty slots."""
    member_ids, *sensors = sample.observations.sensors
    count, team_size = member_ids.shape
    obs_index, member_index = np.nonzero(member_ids)
    now, later, pieces = sample.now, sample.later, None
    if sample.layout is not None:
        now, later = sample.layout.ravel()[now], sample.layout.ravel()[later]
        # Members change slots as others leave, so their ids say whose memory goes on.
        sequence = np.searchsorted(sample.layout[:, 0], obs_index, side="right")
        owner = sequence * (MEMBER_ID_RANGE + 1) + member_ids[obs_index, member_index].astype(np.int64)
        order = np.argsort(owner, kind="stable")
        obs_index, member_index, owner = obs_index[order], member_index[order], owner[order]
        pieces = returns.runs_of(np.append(owner[1:] == owner[:-1], False))
    cell = np.full((count, team_size), -1)
    cell[obs_index, member_index] = np.arange(len(obs_index))

    def by_member(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), team_size, values.shape[1] // team_size)

    kinds = len(sensors) // team_size
    observations = Observations(
        tuple(_stacked(sensors[kind::kinds])[member_index, obs_index] for kind in range(kinds)),
        by_member(sample.observations.mask)[obs_index, member_index],
        by_member(sample.observations.memory)[obs_index, member_index],
    )
    (team, own_index), (later_team, later_index) = np.nonzero(member_ids[now]), np.nonzero(member_ids[later])
    return MemberSample(
        observations,
        pieces,
        Members(cell[now[team], own_index], team),
        Members(cell[later[later_team], later_index], later_team),
        Actions(*(by_member(values)[team, own_index] for values in sample.action)),
    )


def _stacked(slots: list[np.ndarray]) -> np.ndarray:
    """Stack one sensor of all slots as [slots, observations, ...], even if some hold bytes and others floats."""
    return tables.concatenate(slots).reshape(len(slots), *slots[0].shape)
