"""A sample of whole team steps, taken apart into one row per member."""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience import returns, tables
from unity_bridge.experience.joint import ROSTER_RANGE
from unity_bridge.experience.replay import Sample
from unity_bridge.experience.steps import Actions, Views


class Members(NamedTuple):
    cells: np.ndarray  # [members]: which of `Unseated.views` each one is
    team: np.ndarray  # [members]: which of the sample's rows


class Unseated(NamedTuple):
    views: Views  # one per filled seat; with sequences, each member's are together and in order
    pieces: tuple[np.ndarray, np.ndarray] | None  # the first of each member's views, and their number
    now: Members
    later: Members
    action: Actions  # of `now`


def unseat(sample: Sample) -> Unseated:
    roster, *sensors = sample.views.sensors
    count, seats = roster.shape
    view, seat = np.nonzero(roster)
    now, later, pieces = sample.now, sample.later, None
    if sample.layout is not None:
        now, later = sample.layout.ravel()[now], sample.layout.ravel()[later]
        # Members change seats as others leave, so the roster says whose memory goes on.
        sequence = np.searchsorted(sample.layout[:, 0], view, side="right")
        owner = sequence * (ROSTER_RANGE + 1) + roster[view, seat].astype(np.int64)
        order = np.argsort(owner, kind="stable")
        view, seat, owner = view[order], seat[order], owner[order]
        pieces = returns.runs_of(np.append(owner[1:] == owner[:-1], False))
    cell = np.full((count, seats), -1)
    cell[view, seat] = np.arange(len(view))

    def by_seat(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(values), seats, values.shape[1] // seats)

    kinds = len(sensors) // seats
    views = Views(
        tuple(_stacked(sensors[kind::kinds])[seat, view] for kind in range(kinds)),
        by_seat(sample.views.mask)[view, seat],
        by_seat(sample.views.memory)[view, seat],
    )
    (team, own_seat), (later_team, later_seat) = np.nonzero(roster[now]), np.nonzero(roster[later])
    return Unseated(
        views,
        pieces,
        Members(cell[now[team], own_seat], team),
        Members(cell[later[later_team], later_seat], later_team),
        Actions(*(by_seat(values)[team, own_seat] for values in sample.action)),
    )


def _stacked(seats: list[np.ndarray]) -> np.ndarray:
    """[seats, views, ...]. One seat's grid may have become floats while another's is still bytes."""
    return tables.concatenate(seats).reshape(len(seats), *seats[0].shape)
