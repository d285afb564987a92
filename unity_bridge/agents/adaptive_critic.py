"""The adaptive critic designs (Prokhorov and Wunsch 1997) all minimise a cost, and learn in alternating phases.

In a critic phase the actor stands still and the critic learns its cost-to-go; in an actor phase the critic stands still
and the actor descends it. A longer critic phase, the warm-up, comes first. Long phases are policy iteration, which
needs a first policy that keeps the plant stable. Short ones are nearer to value iteration, which does not.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.base import EXTRINSIC, Blueprint, Measurements, Schedule, Update
from unity_bridge.agents.off_policy import OffPolicyAgent, OffPolicySettings, ReplayBatch
from unity_bridge.agents.utility import QuadraticUtility, UtilitySettings
from unity_bridge.common.errors import ConfigError, SceneError
from unity_bridge.common.settings import setting, with_default
from unity_bridge.experience.transitions import Transitions
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.capture.steps import captured
from unity_bridge.networks.heads import DeterministicHead
from unity_bridge.networks.value_scale import ValueScale

SATURATED = 0.98


@dataclass(frozen=True)
class AdaptiveCriticSettings(OffPolicySettings):
    """These are the keys under `hyperparameters` that ADHDP and ADP share."""

    learning_rate: float = with_default(OffPolicySettings, "learning_rate", 2e-3)
    learning_rate_schedule: Schedule = with_default(OffPolicySettings, "learning_rate_schedule", "linear")
    buffer_size: int = with_default(OffPolicySettings, "buffer_size", 40_000)
    batch_size: int = with_default(OffPolicySettings, "batch_size", 256)
    steps_per_update: float = with_default(OffPolicySettings, "steps_per_update", 5.0)
    noise_std: float = setting(0.3, "Deviation of the exploration noise.", at_least=0)
    warmup_updates: int = setting(200, "Gradient steps of the first critic phase.", at_least=0)
    critic_phase: int = setting(6, "Gradient steps of each later critic phase.", at_least=1)
    actor_phase: int = setting(2, "Gradient steps of each actor phase.", at_least=1)
    actor_rate_share: float = setting(0.3, "The actor's learning rate, as a share of the critic's.", above=0)
    utility: UtilitySettings | None = setting(None, "A quadratic cost, which takes the place of the scene's reward.")


class AdaptiveCritic(OffPolicyAgent):
    """This base class alternates between training the critic and training the actor.

    A subclass provides `critic`, `critic_step` and `actor_step`. The cost-to-go J is a negated value, in scaled units.
    """

    Settings: ClassVar[type[AdaptiveCriticSettings]] = AdaptiveCriticSettings
    settings: AdaptiveCriticSettings
    critic: nn.Module
    target: Target  # This copy of the critic gives J', the cost-to-go of the next state.
    value_scale: ValueScale

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        spec, settings = blueprint.spec, self.settings
        if spec.actions.branches:
            raise SceneError(
                f"Behaviour '{spec.name}' has {spec.actions}. An adaptive critic follows the slope of the cost along "
                "the action, which a discrete choice does not have. Use bridge_dqn, bridge_sac or bridge_ppo."
            )
        if settings.utility and [signal.name for signal in blueprint.signals] != [EXTRINSIC]:
            raise ConfigError(f"'{spec.name}': utility is the whole cost, so learned reward_signals cannot add to it.")
        self.actor = Actor(
            spec, blueprint.network, functools.partial(DeterministicHead, noise=settings.noise_std, persistence=0.0)
        )
        self.actor_optimizer = self.optimizer_for(self.actor)
        self.utility = QuadraticUtility(settings.utility, spec).to(self.device) if settings.utility else None
        # These count all gradient steps, and the episodes that ended in this phase. They are not tensors, because
        # Python branches on them.
        self._updates = self._phase_episodes = 0

    @property
    def in_actor_phase(self) -> bool:
        """True if the next gradient step trains the actor."""
        settings = self.settings
        since = self._updates - settings.warmup_updates
        return since >= 0 and since % (settings.actor_phase + settings.critic_phase) < settings.actor_phase

    def cost(self, batch: ReplayBatch) -> Tensor:
        """Return the cost U of each replayed decision: the user's `utility`, or else the negated reward."""
        if self.utility is None:
            return -batch.reward
        cost = self.utility(self.actor.normalizer, batch.now.picked_sensors(), batch.action.continuous)
        return cost + self.utility.ending_cost * (batch.discount == 0)

    def critic_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        """Take one gradient step on the critic, and leave the actor unchanged."""
        raise NotImplementedError

    def actor_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        """Take one gradient step on the actor, and leave the critic unchanged."""
        raise NotImplementedError

    @captured
    def _step(self, batch: ReplayBatch, rate: Tensor, is_actor_phase: bool, is_warm: bool) -> Update:
        if is_actor_phase:
            return self.actor_step(batch, rate * self.settings.actor_rate_share)
        update = self.critic_step(batch, rate)
        if is_warm:  # The target waits for the warm-up, as an unstable first policy has an unbounded cost-to-go.
            self.target.follow(self.settings.tau)
        return update

    def update(self, batch: ReplayBatch, progress: float) -> Update:
        """Take one gradient step on the critic or on the actor, depending on the phase."""
        rate, was_actor_phase = self.settings.learning_rate_at(progress), self.in_actor_phase
        self.value_scale.follow(self.cost(batch), batch.discount)
        update = self._step(batch, rate, was_actor_phase, self._updates >= self.settings.warmup_updates)
        self._updates += 1
        if self.in_actor_phase != was_actor_phase:
            self._phase_episodes = 0

        def measure() -> Measurements:
            size = self.actor(batch.now).mode().continuous.abs()
            return {
                **update.measure(),
                schema.ADHDP.DO_ACTOR: float(was_actor_phase),
                schema.ADHDP.DO_CRITIC: float(not was_actor_phase),
                schema.ADHDP.ACTION_SAT_FRAC: (size >= SATURATED).float().mean(),
                schema.POLICY_ACTION_STD: self.settings.noise_std,
            }

        return Update(measure, update.priorities)

    def notice(self, data: Transitions) -> None:
        """Update the normaliser, and count the episodes that end in this phase."""
        super().notice(data)
        self._phase_episodes += int(np.count_nonzero(data.ending))

    def gauges(self, progress: float) -> dict[str, float]:
        """Return the learning rate and the number of episodes that ended in this phase."""
        return {**super().gauges(progress), schema.ADP.DHP_PHASE_EPISODE: self._phase_episodes}

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the actor and the critic, for histograms."""
        return {"actor": self.actor, "critic": self.critic}

    def get_extra_state(self) -> Tensor:
        """Return the phase counters, so that a checkpoint stores them."""
        return torch.tensor([self._updates, self._phase_episodes], device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Restore the phase counters from a checkpoint."""
        self._updates, self._phase_episodes = state.tolist()
