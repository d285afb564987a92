"""Agents' rows, sorted into their teams' steps.

A team step is the members of one group that decide on one tick. Its successor is the step at which any of them next
decides, so the line goes on while one member does, and it ends with the last. An agent in no group is a team of one.
"""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience.steps import CONTINUES, TERMINATED, TRUNCATED
from unity_bridge.experience.transitions import Transitions

NOBODY = -1


class TeamSteps(NamedTuple):
    """One entry per team step, in the order of team and then of time."""

    of_row: np.ndarray  # [rows]: the step that each row belongs to
    members: np.ndarray  # [steps, slots]: rows, or NOBODY
    complete: np.ndarray  # every member's row is here
    lead: np.ndarray  # the row that tells what came of the step: the first to decide again, or else the last to end
    ending: np.ndarray
    successor: np.ndarray  # NOBODY after an ending, and where none of its rows is here yet
    key: np.ndarray  # [steps, 3]: the team, its tick, and its successor's


def team_steps(data: Transitions) -> TeamSteps:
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
    """As in POCA: the group's reward once, and all members' `own`."""
    return (np.bincount(steps.of_row, own) + data.group.reward[steps.lead]).astype(np.float32)


def survivors(data: Transitions, steps: TeamSteps) -> np.ndarray:
    """`members`, without those whose own episode truly ended while the team's did not."""
    left = (data.ending[steps.members] == TERMINATED) & (steps.ending != TERMINATED)[:, None]
    return np.where(left, NOBODY, steps.members)
