"""Checkpoints of earlier formats, brought up to today's."""

from typing import Any

import torch

from unity_bridge.agents.base import EXTRINSIC
from unity_bridge.networks.normalizer import AdvantageScale

FORMAT = 2


def migrated(content: dict[str, Any]) -> dict[str, Any]:
    if content["format"] == 1:
        content |= {"format": 2, "aids": {}, "around": {}, "signals": [EXTRINSIC]}
        if content["trainer_type"] == "bridge_vpg":  # it scaled advantages by each batch alone
            with torch.device("cpu"):
                content["agent"] |= AdvantageScale().state_dict(prefix="advantage_scale.")
    return content
