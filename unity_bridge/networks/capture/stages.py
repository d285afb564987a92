"""Cutting a graph of operations into stages, each of two halves that do not depend on each other."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

HANDOVER = 80.0  # Waking another thread and waiting for it costs this many microseconds.
# Each of these shares of the longest chain is tried as the part that runs before a stage.
_LEADS = (0, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6)
_BRANCH_SHARE = 0.06  # A branch below this share of the remaining cost is not kept apart.


class Stage(NamedTuple):
    """Lists the operations of two threads by their indices, each in an order in which they can run."""

    main: list[int]
    beside: list[int]


class _Cut(NamedTuple):
    share_saved: float  # This is a share of the time that the lead and the stage would take on one core.
    lead: list[int]
    stage: Stage


def stages_of(dependencies: Sequence[Collection[int]], costs: Sequence[float]) -> list[Stage]:
    """Split operations into stages that save time on two threads.

    Each operation may depend on earlier ones only. Costs are in microseconds.
    """
    stages: list[Stage] = []
    left = list(range(len(costs)))
    while left:
        finishes: dict[int, float] = {}
        for index in left:
            finishes[index] = costs[index] + max((finishes.get(each, 0) for each in dependencies[index]), default=0)
        longest = max(finishes.values())
        leads = ([index for index in left if finishes[index] <= share * longest] for share in _LEADS)
        best = max((_cut(left, lead, dependencies, costs) for lead in leads), key=lambda cut: cut.share_saved)
        if best.share_saved <= 0:
            return [*stages, Stage(left, [])]
        stages += [Stage(best.lead, [])] * bool(best.lead) + [best.stage]
        left = sorted(set(left).difference(best.lead, *best.stage))
    return stages


def _cut(left: list[int], lead: list[int], dependencies: Sequence[Collection[int]], costs: Sequence[float]) -> _Cut:
    """Make a stage of what follows `lead`, by dealing independent branches out to the halves, the longest first."""
    rest = sorted(set(left).difference(lead))
    halves: tuple[list[int], list[int]] = ([], [])
    loads = [0.0, 0.0]
    for load, members in sorted(_branches(rest, dependencies, costs), reverse=True):
        lighter = loads[1] < loads[0]
        halves[lighter].extend(members)
        loads[lighter] += load
    main, beside = map(sorted, halves if loads[0] >= loads[1] else halves[::-1])
    return _Cut((min(loads) - HANDOVER) / (sum(loads) + sum(costs[each] for each in lead)), lead, Stage(main, beside))


def _branches(
    indices: list[int], dependencies: Sequence[Collection[int]], costs: Sequence[float]
) -> list[tuple[float, list[int]]]:
    """Return the connected parts with their costs. Operations that join two large parts, or follow, are left out."""
    large = _BRANCH_SHARE * sum(costs[each] for each in indices)
    branch_of: dict[int, int] = {}
    members: dict[int, list[int]] = {}
    loads: dict[int, float] = {}
    put_off: set[int] = set()
    for index in indices:
        joined = sorted({branch_of[each] for each in dependencies[index] if each in branch_of}, key=loads.__getitem__)
        if not put_off.isdisjoint(dependencies[index]) or (len(joined) > 1 and loads[joined[-2]] >= large):
            put_off.add(index)
            continue
        branch = joined.pop() if joined else index
        added = [index, *(member for other in joined for member in members.pop(other))]
        branch_of |= dict.fromkeys(added, branch)
        members.setdefault(branch, []).extend(added)
        loads[branch] = loads.get(branch, 0) + costs[index] + sum(map(loads.pop, joined))
    return [(loads[branch], own) for branch, own in members.items()]
