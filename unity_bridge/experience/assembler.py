"""The assembler turns what players report and what policies choose into transitions."""

from typing import NamedTuple

import numpy as np

from unity_bridge.experience import returns, tables
from unity_bridge.experience.idle_agents import IdleAgents
from unity_bridge.experience.steps import CONTINUES, Choices, Steps, player_of
from unity_bridge.experience.transitions import Groups, Transitions

MAX_CARRIED_IDLE = 256  # Up to this many idle agents are copied at each take. More move to `IdleAgents`.


class _Places(NamedTuple):
    """These columns say where each entry stands in its episode."""

    episode_id: np.ndarray
    step: np.ndarray
    scores: np.ndarray  # It is [rows, 2]: the agent's own reward and its group's reward so far.
    membership: np.ndarray  # It is [rows, 2]: its slot among the teammates deciding with it, and their number.


def _membership(group: np.ndarray, tick: np.ndarray) -> np.ndarray:
    order = np.lexsort((tick, group))
    starts, sizes = returns.runs_of(np.append((np.diff(group[order]) == 0) & (np.diff(tick[order]) == 0), False))
    membership = np.empty((len(order), 2), np.int64)
    membership[order] = np.column_stack([np.arange(len(order)) - np.repeat(starts, sizes), np.repeat(sizes, sizes)])
    return membership


class Assembler:
    """The assembler pairs each decision with the same agent's next entry, however late that comes.

    An exchange costs only two appends; `take()` does the pairing for many at once. The n-th deciding
    entry given to `saw()` belongs to the n-th row given to `chose()`.
    """

    def __init__(self) -> None:
        self.fresh = 0  # This counts the entries since the last take. At most that many transitions are ready.
        self.next_episode_id = 0
        self._resets: dict[int, int] = {}  # This counts each player's resets.
        self._steps: list[Steps] = []
        self._choices: list[Choices] = []
        self._carried = _Places(
            np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros((0, 2)), np.zeros((0, 2), np.int64)
        )
        self._idle: IdleAgents[tuple[Steps, _Places, Choices]] = IdleAgents()
        self._held = 0  # These entries cannot be paired until their actions have been chosen.

    def saw(self, steps: Steps) -> None:
        """Add the entries of one message from one player."""
        if self._resets and (resets := self._resets.get(int(player_of(steps.agent[0])))):
            # A restarted player uses its ids and ticks again, and its teams must not be taken for the old ones.
            steps = steps._replace(group=(steps.group | resets % 2**18 << 44) * (steps.group != 0))
        self._steps.append(steps)
        self.fresh += len(steps.agent)

    def chose(self, choices: Choices) -> None:
        """Add the actions for the oldest deciding entries that have none yet."""
        self._choices.append(choices)
        self.fresh, self._held = self.fresh + self._held, 0

    def take(self) -> Transitions | None:
        """Return all finished transitions, or None. Decisions that still wait for their outcome stay behind."""
        return self._take() if self.fresh else None

    def _take(self, abandoned: int = -1) -> Transitions | None:
        """Pair the entries so far. The newest decisions of the `abandoned` player will never get an action."""
        if len(self._idle):
            self._fetch_idle_agents()
        steps = tables.concatenate(self._steps)
        deciding = steps.ending == CONTINUES
        order = np.argsort(steps.agent, kind="stable")
        paired = (steps.agent[order[1:]] == steps.agent[order[:-1]]) & deciding[order[:-1]]
        before = np.full(len(order), -1)
        before[order[1:][paired]] = order[:-1][paired]
        outcome = np.flatnonzero(before >= 0)
        decision = before[outcome]
        choices = tables.concatenate(self._choices) if self._choices else None
        choice_row = np.cumsum(deciding) - 1
        answered = choice_row < (0 if choices is None else len(choices.log_prob))
        early = outcome[~answered[decision]]
        if len(early := early[player_of(steps.agent[early]) != abandoned]):
            return self._take_before(int(early[0]), abandoned)

        places, carried = self._places(steps, order, before < 0), len(self._carried.episode_id)
        waiting = deciding.copy()
        waiting[decision] = False
        if choices is not None and len(silent := np.flatnonzero((waiting & answered)[:carried])) > MAX_CARRIED_IDLE:
            idle_rows = (*tables.take((steps, places), silent), tables.take(choices, choice_row[silent]))
            self._idle.put(steps.agent[silent], idle_rows)
            waiting[silent] = False
        self._carry(steps, places, np.flatnonzero(waiting), choices, choice_row[waiting])
        self.fresh = self._held = 0
        valid = answered[decision] & ~steps.invalid[decision] & ~steps.invalid[outcome]
        decision, outcome = decision[valid], outcome[valid]
        if choices is None or not len(outcome):
            return None
        chosen = tables.take(choices, choice_row[decision])
        return Transitions(
            episode_id=places.episode_id[decision],
            step=places.step[decision],
            observations=steps.observations,
            obs_index=decision,
            next_obs_index=outcome,
            action=chosen.action,
            log_prob=chosen.log_prob,
            reward=steps.reward[outcome],
            episode_return=places.scores[outcome, 0],
            ending=steps.ending[outcome],
            policy_version=chosen.policy_version,
            role=chosen.role,
            group=Groups(
                steps.group[decision],
                steps.tick[decision],
                steps.group_reward[outcome],
                places.scores[outcome, 1],
                steps.tick[outcome],
                *places.membership[decision].T,
            ),
            agent=steps.agent[decision],
        )

    def _take_before(self, entry: int, abandoned: int) -> Transitions | None:
        """Pair only the messages before the one that holds `entry`.

        That message also holds the agent's previous decision, which has no action yet, so it must wait.
        """
        first = int(np.searchsorted(np.cumsum([len(each.agent) for each in self._steps]), entry, side="right"))
        later, self._steps = self._steps[first:], self._steps[:first]
        held = [each for each in later if player_of(each.agent[0]) != abandoned]
        self._steps += [each for each in later if player_of(each.agent[0]) == abandoned]
        finished = self._take(abandoned) if self._steps else None
        self._steps += held
        self.fresh, self._held = 0, sum(len(each.agent) for each in held)
        return finished

    def _fetch_idle_agents(self) -> None:
        if (found := self._idle.fetch(np.concatenate([each.agent for each in self._steps]))) is not None:
            steps, places, choices = found
            self._steps[0] = tables.concatenate([steps, self._steps[0]])
            self._carried = tables.concatenate([places, self._carried])
            self._choices.insert(0, choices)

    def abandon(self, player: int) -> Transitions | None:
        """Return all finished transitions, and forget the player's open episodes.

        Call this after a reset or a crash, which leaves those episodes with no ending to learn from.
        """
        finished = self._take(player) if self._steps else None
        self._resets[player] = self._resets.get(player, 0) + 1
        self._idle.forget(player)
        if len(self._carried.episode_id):
            steps, *held = self._steps
            kept = np.flatnonzero(player_of(steps.agent) != player)
            self._carry(steps, self._carried, kept, tables.concatenate(self._choices) if self._choices else None, kept)
            self._steps += held
        return finished

    def _places(self, steps: Steps, order: np.ndarray, first: np.ndarray) -> _Places:
        """Return each entry's episode, step, rewards so far and place in its team.

        `first` marks the entries with no decision before them: carried ones, which come first, and new episodes.
        """
        count, carried = len(order), len(self._carried.episode_id)
        begins = first & (steps.ending == CONTINUES)
        begins[:carried] = False
        start = _Places(
            self.next_episode_id + np.cumsum(begins, dtype=np.int64) - 1,
            np.zeros(count, np.int64),
            np.zeros((count, 2)),
            np.tile([0, 1], (count, 1)),
        )
        for column, known in zip(start, self._carried, strict=True):
            column[:carried] = known
        self.next_episode_id += int(begins.sum())

        # In `order` each episode is one run of rows, and `head` is the position at which a row's run begins.
        position = np.arange(count)
        head = np.maximum.accumulate(np.where(first[order], position, 0))
        rewards = np.stack([steps.reward, steps.group_reward], axis=1)[order]
        running = np.cumsum(rewards, axis=0, dtype=np.float64)
        origin = order[head]
        ordered = _Places(
            start.episode_id[origin],
            start.step[origin] + position - head,
            start.scores[origin] + running - running[head],
            start.membership[order],
        )
        back = np.empty_like(order)
        back[order] = position
        places = tables.take(ordered, back)
        if steps.group.any():
            member_rows = (steps.group != 0) & (steps.ending == CONTINUES) & ~steps.invalid
            member_rows[:carried] = False
            if member_rows.any():
                places.membership[member_rows] = _membership(steps.group[member_rows], steps.tick[member_rows])
        return places

    def _carry(
        self, steps: Steps, places: _Places, rows: np.ndarray, choices: Choices | None, choice_rows: np.ndarray
    ) -> None:
        self._steps = [tables.take(steps, rows)]
        self._carried = tables.take(places, rows)
        if choices is not None:
            # The newest entries may not have been answered yet; their choices will be appended in order.
            self._choices = [tables.take(choices, choice_rows[choice_rows < len(choices.log_prob)])]
