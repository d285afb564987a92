"""Lets a stock trainer start from a bridge trainer's actor. Its loop cannot teach, so the weights must carry over."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from unity_bridge.checkpoints.stock_weights import stock_actor, to_stock
from unity_bridge.checkpoints.surgery import Surgery
from unity_bridge.checkpoints.warm_start import announce, matched_model
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.learning.teachers import OldModelTeacher
from unity_bridge.learning.teaching import distance_on_made_up_states
from unity_bridge.networks.default_device import cpu_by_default
from unity_bridge.running.takeover import PLAYABLE


@cpu_by_default()
def fitted_to_stock(
    path: Path, content: dict[str, Any], spec: BehaviorSpec, fresh: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Return the `fresh` stock policy with the actor of our checkpoint in it. Raise BridgeError if it cannot be."""
    cpu, fresh = torch.device("cpu"), {name: tensor.cpu() for name, tensor in fresh.items()}
    old, match = matched_model(path, content, spec, None)
    assert old.actor is not None
    if (actor := stock_actor(fresh, spec)) is not None and actor.network.normalize == old.actor.network.normalize:
        Surgery(old, match, actor).carry_actor()
        if distance_on_made_up_states(actor, OldModelTeacher(old, match, cpu), cpu) <= PLAYABLE:
            announce(match)
            return to_stock(path, actor.state_dict(), fresh)
    raise BridgeError(
        f"{path} does not fit the network of '{spec.name}', and a stock trainer cannot be taught. Nothing was changed. "
        "Start a short run of bridge_ppo or bridge_sac from it, with these network_settings and with layer_norm and "
        "memory_skip set to false, and go on from that run."
    )
