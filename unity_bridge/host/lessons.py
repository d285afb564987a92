"""Decide which episodes count toward a lesson when ML-Agents' curriculum judges a behaviour with a bridge trainer.

ML-Agents smooths the reward starting from 0, and counts episodes that began in an earlier lesson. Either can pass a
lesson that the agent has not mastered. Lessons that judge a stock trainer keep ML-Agents' rules.
"""

import statistics
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unity_bridge.experience.sanitizer import LARGEST
from unity_bridge.experience.specs import split_team

# A player's next message may be under way when the lesson changes, and the one after it has the first decisions of
# episodes that were set up before the new parameters arrived.
MESSAGES_OF_THE_OLD_LESSON = 2
REMEMBERED_ENDINGS = 10_000  # An agent that has ended may never return, so only the latest are kept.

_Agent = tuple[int, int]  # An agent is known by its player's number and its id in that player.


class LessonEpisodes:
    """Keeps the rewards of bridge behaviours' episodes that both began and ended in the current lesson.

    Each public method wraps one of ML-Agents' own, which patches.py passes to it as `original`.
    """

    def __init__(self, parameters: Mapping[str, Any], has_bridge_trainer: Callable[[str], bool]) -> None:
        lengths: dict[str, int] = {}
        for lesson in (lesson for each in parameters.values() for lesson in each.curriculum):
            if (criteria := lesson.completion_criteria) and has_bridge_trainer(criteria.behavior):
                lengths[criteria.behavior] = max(lengths.get(criteria.behavior, 1), criteria.min_lesson_length)
        self._rewards = {behavior: deque[float](maxlen=length) for behavior, length in lengths.items()}
        self._open: dict[_Agent, float] = {}  # This has each running episode's reward so far.
        self._ended: deque[_Agent] = deque(maxlen=REMEMBERED_ENDINGS)
        self._uncounted: set[_Agent] = set()  # These agents' current episodes must not count.
        # This counts each player's messages since a change of lesson that had no reset.
        self._messages: Counter[int] | None = None
        self._measured: set[int] = set()  # These are the ids of the criteria whose smoothing has begun.

    def process_steps(self, original: Any, env_manager: Any, messages: Sequence[Any]) -> int:
        """Follow the episodes in the players' messages, and pass those on to ML-Agents."""
        for message in messages if self._rewards else ():
            player, is_old = message.worker_id, False
            if self._messages is not None:
                self._messages[player] += 1
                is_old = self._messages[player] <= MESSAGES_OF_THE_OLD_LESSON
            for wire_name, (deciding, ended) in message.current_all_step_result.items():
                if (rewards := self._rewards.get(split_team(wire_name)[0])) is not None:
                    self._add(player, deciding, ended, rewards)
                    if is_old:
                        self._uncounted.update((player, int(each)) for each in (*deciding.agent_id, *ended.agent_id))
        return original(env_manager, messages)

    def _add(self, player: int, deciding: Any, ended: Any, rewards: deque[float]) -> None:
        for agent_id, reward in zip(ended.agent_id.tolist(), ended.reward.tolist(), strict=True):
            earned = self._open.pop(agent := (player, agent_id), None)
            if earned is not None and agent not in self._uncounted and abs(earned + reward) <= LARGEST:
                rewards.append(earned + reward)
            self._uncounted.discard(agent)
            self._ended.append(agent)
        for agent_id, reward in zip(deciding.agent_id.tolist(), deciding.reward.tolist(), strict=True):
            earned = self._open.get(agent := (player, agent_id))
            # The reward of an episode's first message is dropped, because no action earned it.
            self._open[agent] = 0.0 if earned is None else earned + reward

    def reset(self, original: Any, env_manager: Any, config: Any = None) -> int:
        """Reset the scene, after which every episode begins anew with the current parameters."""
        self._open.clear()
        self._ended.clear()
        self._uncounted, self._messages = set(), None
        return original(env_manager, config)

    def update_lessons(self, original: Any, manager: Any, steps: Any, max_steps: Any, rewards: Any) -> Any:
        """Run ML-Agents' `update_lessons` on the rewards that count."""
        counted = {behavior: list(each) for behavior, each in self._rewards.items()}
        has_changed, must_reset = original(manager, steps, max_steps, rewards | counted)
        if has_changed:
            for each in self._rewards.values():
                each.clear()
            # Unity begins an agent's next episode as the last one ends, which may be long before its first decision.
            self._uncounted, self._messages = {*self._open, *self._ended}, Counter()
        return has_changed, must_reset

    def need_increment(self, original: Any, criteria: Any, progress: float, rewards: Any, smoothed: float) -> Any:
        """Run ML-Agents' test of one lesson, with smoothing that starts from that lesson's first measure."""
        is_measurable = criteria.behavior in self._rewards and len(rewards) >= max(criteria.min_lesson_length, 1)
        if is_measurable and id(criteria) not in self._measured:
            self._measured.add(id(criteria))
            smoothed = statistics.fmean(rewards)
        return original(criteria, progress, rewards, smoothed)
