"""Smooth control: a penalty on how much the policy changes between decisions (CAPS; Mysore et al. 2021).

Departures: the penalty is on the policy's mean, where it does not fight the entropy bonus. It covers discrete branches
too. Its weight is a share of the scene's own rewards, so one number has the same meaning in every algorithm and scene.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from unity_bridge.agents.off_policy import ReplayBatch
from unity_bridge.common.settings import setting
from unity_bridge.experience import tables
from unity_bridge.experience.steps import Actions
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.body import Observed
from unity_bridge.networks.distributions import HybridDistribution
from unity_bridge.networks.layers import join, on_device

# At `smoothness: 1`, a change of 1 in every action costs this share of a decision's mean absolute reward.
COST = 0.7
HIGHEST_PRICE = 10.0  # A solved task's advantages are almost 0, and a price in their unit would have no bound.


@dataclass(frozen=True)
class SmoothnessSettings:
    """This is the key of the algorithms that can learn smooth control."""

    smoothness: float = setting(
        0.0,
        "How much reward to give up for steadier actions. Try 1, whatever the rewards' size.",
        at_least=0,
        at_most=100,
    )


class NextDecisions(NamedTuple):
    """These columns say what each row of a rollout observed next, and what a change of action costs there."""

    observed: Observed
    price: Tensor  # This is in the unit of the rollout's scaled advantages.


def distance(actor: Actor, one: HybridDistribution, other: HybridDistribution) -> Tensor:
    """Return the Euclidean distance between two policies' mean continuous actions in Unity's range, [rows]."""
    assert one.gaussian and other.gaussian
    first, second = (
        actor.head.to_unity(Actions(each.mean, None)).continuous for each in (one.gaussian, other.gaussian)
    )
    return torch.linalg.vector_norm(second - first, dim=1)


def change(actor: Actor, policy: HybridDistribution, later: Observed) -> Tensor:
    """Return the mean change per action from `policy` to the policy at `later`, [rows]. Another choice counts as 1."""
    other, actions, parts = actor(later), actor.spec.actions, []
    if policy.gaussian:
        parts.append(distance(actor, policy, other) * math.sqrt(actions.continuous))
    if policy.branches:
        same = (join(policy.branches.log_probs()) + join(other.branches.log_probs())).exp().sum(dim=1)
        parts.append(len(actions.branches) - same)
    return sum(parts[1:], parts[0]) / (actions.continuous + len(actions.branches))


def nearby(actor: Actor, observed: Observed, noise: float) -> Observed:
    """Return the observations with noise of this deviation on their vector sensors."""
    pairs = zip(actor.spec.sensors, observed.sensors, strict=True)
    sensors = tuple(x + noise * torch.randn_like(x) if sensor.kind == "vector" else x for sensor, x in pairs)
    return observed._replace(sensors=sensors)


def next_decisions(
    smoothness: float, observations: Observed, next_index: np.ndarray, rewards: np.ndarray, advantages: np.ndarray
) -> NextDecisions:
    """Return a rollout's columns for the penalty. `rewards` and `advantages` have one unscaled value per row."""
    price = min(smoothness * COST * np.abs(rewards).mean() / (advantages.std() + 1e-8), HIGHEST_PRICE)
    observed = tables.take(observations, on_device(next_index, observations.mask.device))
    return NextDecisions(observed, observed.mask.new_full((len(rewards),), float(price)))


def replay_penalty(settings: Any, actor: Actor, policy: HybridDistribution, batch: ReplayBatch) -> Tensor:
    """Return the penalty on a replayed batch, in the rewards' unit. `policy` is the actor's at `batch.now`."""
    # A replayed row spans n decisions. Its reward grows with n, but the size of a jerk does not.
    price = settings.smoothness * COST * batch.reward.abs().mean() / settings.n_step
    return price * change(actor, policy, batch.later).mean()
