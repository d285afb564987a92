"""The model-based adaptive critic designs (Prokhorov and Wunsch 1997). B = U + gamma J' is the Bellman target.

    design   critic              its targets                  the actor descends
    hdp      J(x)                B                            dB/du
    dhp      dJ/dx               dB/dx, through the policy    dB/du
    gdhp     both                both                         dB/du
    addhp    dJ/dx, dJ/du        dB/dx, dB/du                 dJ/du
    adgdhp   those and J(x, u)   those and B                  dJ/du

Unity gives no model, so one is learned, of the change in state, the cost and the chance of ending. B's derivatives are
vector-Jacobian products through it. The next state is the real one, moved by as much as the model expects another
action to move it, so most of the model's error cancels. An ending is worth the J' that it saves or forfeits; `dhp` and
`addhp` have no J, so they see only its immediate cost.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, smooth_l1_loss

from unity_bridge.agents.adaptive_critic import AdaptiveCritic, AdaptiveCriticSettings
from unity_bridge.agents.base import Blueprint, Measurements, Update
from unity_bridge.agents.off_policy import ReplayBatch
from unity_bridge.common.errors import ConfigError, SceneError
from unity_bridge.common.settings import SettingsConflict, setting, with_default
from unity_bridge.metrics import schema
from unity_bridge.networks.action_critics import Target
from unity_bridge.networks.body import Observed
from unity_bridge.networks.layers import join
from unity_bridge.networks.plant import CostCritic, PlantModel
from unity_bridge.networks.value_scale import ValueScale

Design = Literal["hdp", "dhp", "gdhp", "addhp", "adgdhp"]
_CRITIC_TAGS = {"hdp": schema.ADP.LOSS_CRITIC_HDP, "dhp": schema.ADP.LOSS_CRITIC_LAMBDA}
_ACTOR_TAGS = {"hdp": schema.ADP.LOSS_ACTOR_HDP, "dhp": schema.LOSS_ACTOR, "gdhp": schema.LOSS_ACTOR}


@dataclass(frozen=True)
class ADPSettings(AdaptiveCriticSettings):
    """These settings choose which of the five model-based designs ADP uses."""

    tau: float = with_default(AdaptiveCriticSettings, "tau", 0.1)
    design: Design = setting("gdhp", "What the critic learns.")
    derivative_weight: float = setting(0.1, "`gdhp`, `adgdhp`: weight of the derivatives' error beside J's.", above=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_step != 1:
            raise SettingsConflict("n_step", "n_step must be 1: ADP's model and derivatives span one decision.")


def _state(observed: Observed) -> Tensor:
    return join([x.flatten(1) for x in observed.sensors])


class ADP(AdaptiveCritic):
    """ADP learns a model of the plant, and trains its critic and actor with derivatives taken through that model."""

    Settings = ADPSettings
    settings: ADPSettings
    critic: CostCritic

    def __init__(self, blueprint: Blueprint) -> None:
        spec, network = blueprint.spec, blueprint.network
        for sensor in spec.sensors:
            if sensor.kind != "vector":
                raise SceneError(
                    f"Behaviour '{spec.name}': ADP differentiates a model of how each observed value changes, which "
                    f"needs vector sensors, and {sensor} holds {sensor.kind} data. Use bridge_adhdp or bridge_sac."
                )
        if network.memory:
            raise ConfigError(
                f"'{spec.name}': ADP's model takes the observation for the whole state, so it has no use for memory. "
                "Remove memory and stack observations in Unity, or use bridge_adhdp."
            )
        super().__init__(blueprint)
        design, state = self.settings.design, sum(sensor.size for sensor in spec.sensors)
        self._takes_action = design.startswith("ad")
        self.model = PlantModel(state, spec.actions.continuous, network)
        inputs = state + spec.actions.continuous * self._takes_action
        # Only in hdp and gdhp does J learn from its own estimate of states that the model predicted.
        self.critic = CostCritic(inputs, network, design not in ("dhp", "addhp"), bounded=design in ("hdp", "gdhp"))
        self.model_optimizer, self.critic_optimizer = self.optimizer_for(self.model), self.optimizer_for(self.critic)
        self.target = Target(self.critic)
        self.value_scale = ValueScale(self.target.with_source("layers.1"), self.model.cost_parameters())

    def _sensors(self, x: Tensor) -> tuple[Tensor, ...]:
        sensors = self.blueprint.spec.sensors
        parts = x.split([sensor.size for sensor in sensors], dim=1)
        return tuple(part.view(len(x), *sensor.shape) for part, sensor in zip(parts, sensors, strict=True))

    def policy(self, x: Tensor) -> Tensor:
        """Return the actor's noise-free action for the flat, normalised states `x`."""
        return self.actor(Observed(self._sensors(x), x[:, :0], x[:, :0])).mode().continuous

    def _critic_input(self, x: Tensor, u: Tensor | None = None) -> Tensor:
        return torch.cat([x, self.policy(x) if u is None else u], dim=1) if self._takes_action else x

    def bellman(self, batch: ReplayBatch, x: Tensor, u: Tensor) -> Tensor:
        """Return U + gamma J' for the batch's states under the actions `u`, differentiable in both `x` and `u`."""
        outcome = self.model(x, u)
        with torch.no_grad():
            replayed = outcome if self._takes_action else self.model(x, batch.action.continuous)
            real_change = _state(batch.later) - x
        later = self._critic_input(x + real_change + (outcome.change - replayed.change.detach()))
        with torch.no_grad():
            value, slope = self.target.network(later)
        # A first-order expansion of J' is enough here.
        cost_to_go = value + (slope * (later - later.detach())).sum(dim=1)
        ending = outcome.ending_logit.sigmoid()
        if self.utility is None:
            cost = (outcome.cost - replayed.cost.detach()) * self.value_scale.reward_unit - batch.reward
        else:
            cost = self.utility(self.actor.normalizer, self._sensors(x), u) + self.utility.ending_cost * ending
        return cost / self.value_scale.unit + float(self.gammas[0]) * (1 - ending) * cost_to_go

    def _fit_model(self, batch: ReplayBatch, rate: Tensor) -> Tensor:
        x = _state(batch.now)
        outcome = self.model(x, batch.action.continuous)
        # Collisions and penalties are rare and large. A squared loss would let them distort the whole model.
        loss = smooth_l1_loss(outcome.change, _state(batch.later) - x, beta=0.1) * x.shape[1]
        loss = loss + binary_cross_entropy_with_logits(outcome.ending_logit, (batch.discount == 0).float())
        if self.utility is None:  # Only differences of this cost are used, so the model need not learn its mean.
            cost = self.value_scale.standardized(self.cost(batch))
            loss = loss + 0.5 * smooth_l1_loss(outcome.cost, cost, beta=0.25)
        self.model_optimizer.step(loss, rate)
        return loss

    def critic_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        """Fit the plant model, and then fit the critic to the Bellman target, its derivatives, or both."""
        design, model_loss = self.settings.design, self._fit_model(batch, rate)
        x, u = _state(batch.now).detach(), batch.action.continuous.detach()
        inputs = self._critic_input(x, u)
        if design == "hdp":
            with torch.no_grad():
                target = self.bellman(batch, x, self.policy(x))
            value = self.critic.value(inputs)
            errors = (value - target).square()
        else:
            varied = [each.requires_grad_() for each in ((x, u) if self._takes_action else (x,))]
            target = self.bellman(batch, x, u if self._takes_action else self.policy(x))
            target_slope = join(list(torch.autograd.grad(target.sum(), varied)))
            value, slope = self.critic(inputs.detach())
            errors = 2 * smooth_l1_loss(slope, target_slope, reduction="none").sum(dim=1)
            if self.critic.has_value:
                errors = self.settings.derivative_weight * errors + (value - target.detach()).square()
        loss = (batch.weight * errors).mean()
        self.critic_optimizer.step(loss, rate)

        def measure() -> Measurements:
            tag, unit = _CRITIC_TAGS.get(design, schema.ADP.LOSS_CRITIC_GDHP), self.value_scale.unit
            measured = {
                tag: loss * unit.square(),
                schema.LOSS_MODEL: model_loss,
                schema.POLICY_ACTION_ABS_MEAN: u.abs().mean(),
            }
            if self.critic.has_value:
                measured.update(self.measure_errors(batch, -value * unit, -target * unit))
            return measured

        return Update(measure, priorities=errors.detach().sqrt())

    def actor_step(self, batch: ReplayBatch, rate: Tensor) -> Update:
        """Move the actor down the slope of the cost, which comes from the critic or through the model."""
        x, policy = _state(batch.now), self.actor(batch.now)
        u = policy.mode().continuous
        if self._takes_action:
            with torch.no_grad():
                value, slope = self.critic(self._critic_input(x, u))
            action_slope = slope[:, x.shape[1] :]
            loss = (value + (action_slope * (u - u.detach())).sum(dim=1)).mean()
        else:
            loss = self.bellman(batch, x, u).mean()
            action_slope = (
                None if self.critic.has_value else torch.autograd.grad(loss, u, retain_graph=True)[0] * len(u)
            )
        # Just before an ending the model's slopes are steep and mostly noise, and a few would outweigh all the others.
        self.actor_optimizer.step(policy.unsaturated(loss, clips_rows=True), rate)
        # With no J there is no cost to show, so the loss is the mean squared slope, which is 0 at the best action.
        shown = loss * (unit := self.value_scale.unit)
        if not self.critic.has_value and action_slope is not None:
            shown = (action_slope * unit).square().sum(dim=1).mean()
        return Update(lambda: {_ACTOR_TAGS.get(self.settings.design, schema.ADP.LOSS_ACTOR_GDHP): shown})
