"""An actor that samples at another temperature, so that it varies its play only among nearly equal choices.

The temperature goes into the last layer's weights. The exported graph therefore has no operator that PPO's lacks.
"""

import copy
import math

import torch

from unity_bridge.networks.actor import Actor
from unity_bridge.networks.heads import GaussianHead, SquashedHead
from unity_bridge.networks.q_head import QHead

Q_TEMPERATURE = 0.02  # A choice whose value is lower by this share of the stakes is e times less likely.


def usual_temperature(actor: Actor, stakes: float) -> float | None:
    """Return the temperature at which this actor samples by default, or None if it cannot be given one.

    Q values have the unit of the rewards, so theirs follows the `stakes`, which is the most that an episode pays.
    """
    if actor.network.deterministic:
        return None
    if isinstance(actor.head, QHead):
        return None if actor.spec.actions.continuous else Q_TEMPERATURE * (stakes or 1.0)
    return 1.0 if isinstance(actor.head, GaussianHead | SquashedHead) else None


@torch.no_grad()
def tempered(actor: Actor, temperature: float) -> Actor:
    """Return a copy with its logits, or its Q values, divided by the temperature, and its deviations multiplied."""
    actor = copy.deepcopy(actor)
    if isinstance(head := actor.head, QHead):
        with torch.random.fork_rng(devices=[]):
            actor.head = softmax = GaussianHead(head.scores.in_features, actor.spec.actions)
        softmax.logits, head = head.scores, softmax
    assert isinstance(head, GaussianHead | SquashedHead), "no other head has a usual temperature"
    for weights in () if head.logits is None else head.logits.parameters():
        weights.div_(temperature)
    if head.log_std is not None:
        (head.log_std if isinstance(head.log_std, torch.Tensor) else head.log_std.bias).add_(math.log(temperature))
    return actor
