"""This updater hands a trained policy over to a trainer, without the fall that a new critic would cause.

It goes through up to three stages. An old model teaches the actor, if its weights could not be carried exactly. The
actor is then held still while the critic learns. Last, an off-policy actor follows its critic on a leash.
"""

import logging
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from unity_bridge.agents.base import Agent, Update
from unity_bridge.agents.kl_control import KLControl
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.checkpoints.weights import copy_to_targets, weights_of
from unity_bridge.experience.joint import TeamAssembler
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning.course import Course
from unity_bridge.learning.leash import Leash
from unity_bridge.learning.new_actions import NewActions
from unity_bridge.learning.teachers import Teacher
from unity_bridge.learning.updaters.base import Record, Updater, UpdaterWrapper
from unity_bridge.metrics import schema
from unity_bridge.networks.q_head import QHead

log = logging.getLogger(__name__)

MOST_TAUGHT, MOST_HELD = 0.5, 0.2  # Teaching and holding each take at most this share of `max_steps`.
FEWEST_HELD, LONGEST_HOLD = 1000, 30_000  # These are decisions.
NEW_CRITIC_ROLLOUTS, NEW_CRITIC_STEPS, OLD_CRITIC_STEPS = 4, 1000, 200
OTHER_UNIT = 3.0  # Rewards are in another unit if their mean size has changed by this factor.


class Plan(NamedTuple):
    """Says what a handover begins with."""

    steps: int  # The run has these many decisions left.
    teacher: Teacher | None = None
    critic_scene: SceneProfile | None = None  # A carried critic has learned in this scene. None means a new critic.
    new_actions: NewActions | None = None


class Handover(UpdaterWrapper):
    """This wrapper protects what an actor has learned while the `inner` updater takes it over.

    It calls `forget_units` if the rewards turn out to be of quite another size than a carried critic has known.
    """

    def __init__(
        self, inner: Updater, agent: Agent, random: np.random.Generator, plan: Plan, forget_units: Callable[[], None]
    ) -> None:
        super().__init__(inner)
        self._agent, self._random, self._forget_units = agent, random, forget_units
        self._steps, teacher, self._critic_scene, self._new_actions = plan
        self._has_new_critic = plan.critic_scene is None
        self._rollout_size = agent.settings.buffer_size if isinstance(agent, OnPolicyAgent) else 0
        self._teams = TeamAssembler(size, one_policy=True) if (size := agent.blueprint.spec.team_size) else None
        self._seen, self._reward_sizes = 0, 0.0
        self._course: Course | None = None
        self._leash: Leash | None = None
        self._is_held = True
        self._held: list[tuple[Tensor, Tensor]] = []  # Each of the actor's parameters comes with the value it keeps.
        if teacher is not None:
            self._course = Course(agent.actor, teacher, agent.device, random, MOST_TAUGHT * self._steps)
        # A held actor seems to need larger steps, so PPO's adaptive rate must be held too.
        self._rates = [(each, weights_of(each)) for each in agent.modules() if isinstance(each, KLControl)]
        self._hold()

    @property
    def is_teaching(self) -> bool:
        """Whether the actor has yet to learn what the old model knows."""
        return self._course is not None

    @property
    def is_over(self) -> bool:
        """Whether the trainer now has the actor to itself."""
        return not self._is_held and self._leash is None and self._new_actions is None

    def wanted(self) -> int:
        """Return how many transitions may arrive before the inner updater or a round of teaching is due."""
        return min(self.inner.wanted(), self._course.wanted()) if self._course else self.inner.wanted()

    def learn(self, data: Transitions, progress: float, record: Record) -> Iterator[Update]:
        """Yield the inner updater's steps, and undo or limit what they do to the actor."""
        if self.is_over:
            yield from self.inner.learn(data, progress, record)
            return
        self._compare_rewards(data)
        updates = 0
        for update in self.inner.learn(data, progress, record):
            updates += 1
            self._put_back()
            yield update
        self._put_back()  # Cloning and A3C's workers move the actor without a step of the inner updater.
        own = data if self._teams is None else self._teams.add(data)
        if self._course is not None:
            if own is not None and (loss := self._course.learn(own)) is not None:
                self._end_round(self._course)
                yield Update(lambda: {schema.LOSS_CLONING: loss})
            return
        if self._leash is not None and own is not None:
            self._leash.add(own, self._is_held)
            if updates and not self._held:
                self._leash.pull()
            if self._leash.is_loose:
                self._leash = None
        if self._is_held and self._has_waited(data.size, updates):
            self._release()
        if self._new_actions is not None:
            self._new_actions.add(data)
            if updates and not self._is_held:
                self._new_actions.adjust()
            if self._new_actions.is_over:
                self._new_actions = None

    def _hold(self) -> None:
        """Hold the actor as it is now, and begin to count the critic's learning."""
        agent = self._agent
        self._is_held, self._decisions, self._updates, self._rollouts = True, 0, 0, 0
        # DQN's actor is its critic, and must move in order to learn values. Only the leash holds it.
        parameters = () if isinstance(agent.actor.head, QHead) and not self._course else agent.actor.parameters()
        self._held = [(each.detach(), each.detach().clone()) for each in parameters]
        if not (self._rollout_size or self._course):
            self._leash = Leash(agent.actor, agent.device, self._random)

    def _release(self) -> None:
        self._is_held, self._held = False, []
        for control, state in self._rates:
            control.load_state_dict(state)
        if self._leash is not None and not self._is_critic_ready:
            self._leash.shorten()

    @property
    def _is_critic_ready(self) -> bool:
        if not self._rollout_size:
            return self._updates >= (NEW_CRITIC_STEPS if self._has_new_critic else OLD_CRITIC_STEPS)
        return not self._has_new_critic or (self._rollouts >= NEW_CRITIC_ROLLOUTS and self._updates >= OLD_CRITIC_STEPS)

    def _put_back(self) -> None:
        for parameter, held in self._held:
            parameter.copy_(held)

    def _end_round(self, course: Course) -> None:
        if course.is_over:
            self._course = None
            copy_to_targets(self._agent)
            name, distance = self._agent.blueprint.spec.name, course.distance
            log.info("%s: teaching has ended. Its actions differ from the old model's by %.2f.", name, distance)
        self._hold()

    def _compare_rewards(self, data: Transitions) -> None:
        """Forget the old units once enough rewards have come to show that they are wrong."""
        if (old := self._critic_scene) is None:
            return
        self._seen += data.size
        self._reward_sizes += float(np.abs(data.scene_reward).sum())
        # If one decision in n is rewarded, this ratio is n. The mean needs about twenty such rewards.
        sparseness = old.reward_square / old.reward_size**2 if old.reward_size else 1.0
        if self._seen >= max(self._rollout_size or FEWEST_HELD, min(20 * sparseness, LONGEST_HOLD)):
            self._critic_scene, size = None, self._reward_sizes / self._seen
            if not old.reward_size / OTHER_UNIT <= size <= old.reward_size * OTHER_UNIT:
                name = self._agent.blueprint.spec.name
                message = "%s: a decision's reward is about %.3g in size and was %.3g, so the critic learns anew."
                log.info(message, name, size, old.reward_size)
                self._forget_units()
                self._has_new_critic, self._updates, self._rollouts = True, 0, 0

    def _has_waited(self, decisions: int, updates: int) -> bool:
        """Count a turn of the hold, and return whether the critic has had its time."""
        self._updates += updates
        self._rollouts += bool(updates)
        self._decisions += decisions * bool(self._updates or self._rollout_size)
        longest = min(MOST_HELD * self._steps, max(LONGEST_HOLD, NEW_CRITIC_ROLLOUTS * self._rollout_size))
        if self._agent.asynchronous:  # Its workers' updates do not pass through here.
            return self._decisions >= min(longest, math.inf if self._has_new_critic else FEWEST_HELD)
        # The hold ends only with an update, so that an on-policy actor learns from a whole rollout of its own.
        return bool(updates) and (self._decisions >= longest or (self._is_critic_ready and self._critic_scene is None))
