"""This module groups agents' transitions into the steps of their teams.

A team step is the members of one group that decide on one tick. Its successor is the step at which any of them next
decides, so a team's episode lasts until its last member's ends. An agent in no group is a team of one.
"""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED
from unity_bridge.experience.transitions import Transitions

NOBODY = -1


class TeamSteps(NamedTuple):
    """This index into a `Transitions` table has one entry per team step, sorted by team and then by time."""

    of_row: np.ndarray  # This is the team step that each row of the transitions belongs to.
    members: np.ndarray  # It is [steps, slots], and holds each member's row or NOBODY.
    complete: np.ndarray  # It is True if every member's row is present.
    lead: np.ndarray  # This row gives the step's outcome: the first to decide again, or else the last to end.
    ending: np.ndarray
    successor: np.ndarray  # It is NOBODY after an ending, or if no row of the next step is present yet.
    key: np.ndarray  # It is [steps, 3]: the team, the step's tick and the next step's tick.


def team_steps(data: Transitions) -> TeamSteps:
    """Group the rows by team and tick, and link each team step to the next."""
    group, alone = data.group, data.group.id == 0
    team = np.where(alone, -1 - data.episode_id, group.id)
    tick, next_tick = np.where(alone, data.step, group.tick), np.where(alone, data.step + 1, group.next_tick)
    teams, ticks = np.unique(team, return_inverse=True)[1], int(next_tick.max()) + 1
    codes, of_row = np.unique(teams * ticks + tick, return_inverse=True)

    members = np.full((len(codes), max(int(group.size.max()), 1)), NOBODY)
    members[of_row, group.member_index] = np.arange(data.size)
    # Within a message, endings are listed in the order in which they happened, and so are their observations.
    goes_on = data.ending == CONTINUES
    order = np.lexsort((data.next_obs_index, np.where(goes_on, -next_tick, next_tick), goes_on, of_row))
    lead = order[np.cumsum(np.bincount(of_row)) - 1]
    was_cut = np.bincount(of_row, data.ending == TRUNCATED) > 0
    ending = np.where(goes_on[lead], CONTINUES, np.where(was_cut, TRUNCATED, TERMINATED)).astype(np.int8)

    wanted = teams[lead] * ticks + next_tick[lead]
    found = np.minimum(np.searchsorted(codes, wanted), len(codes) - 1)
    successor = np.where((codes[found] == wanted) & goes_on[lead], found, NOBODY)
    complete = np.bincount(of_row) >= group.size[lead]
    key = np.column_stack([team[lead], tick[lead], next_tick[lead]])
    return TeamSteps(of_row, members, complete, lead, ending, successor, key)


def team_rewards(data: Transitions, steps: TeamSteps, own: np.ndarray) -> np.ndarray:
    """Return each team step's reward. As in POCA, it is the group's reward once, plus all members' `own` rewards."""
    return (np.bincount(steps.of_row, own) + data.group.reward[steps.lead]).astype(np.float32)


def survivors(data: Transitions, steps: TeamSteps) -> np.ndarray:
    """Return `steps.members`, with NOBODY for each member whose episode truly ended while the team's did not."""
    left = (data.ending[steps.members] == TERMINATED) & (steps.ending != TERMINATED)[:, None]
    return np.where(left, NOBODY, steps.members)
