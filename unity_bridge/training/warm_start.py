"""`--initialize-from` and `init_path`: another run's weights, with counters and optimisers fresh."""

import logging
import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from unity_bridge.agents.base import Agent
from unity_bridge.common.errors import BridgeError
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.training.checkpoints import Checkpoints, read_checkpoint
from unity_bridge.training.weights import design_of, fit_to_signals, load_weights, require_same, under

log = logging.getLogger(__name__)

_SENSOR = r"network_body\.observation_encoder\.processors\.(\d+)\."
_STOCK_NAMES = {
    _SENSOR + r"conv_layers\.": r"body.senses.images.\1.convolutions.",
    _SENSOR + r"dense\.": r"body.senses.images.\1.dense.",
    r"network_body\._body_endoder\.seq_layers\.": "body.layers.",  # spelt as in the host
    r"network_body\.lstm\.": "body.memory.",
    r"action_model\._continuous_distribution\.mu\.": "head.mean.",
    r"action_model\._continuous_distribution\.log_sigma$": "head.log_std",
}


def _from_stock(policy: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A stock `ppo` or `poca` actor's tensors under our names."""
    weights = {}
    for name, tensor in policy.items():
        for theirs, ours in _STOCK_NAMES.items():
            if re.match(theirs, name):
                weights[re.sub(theirs, ours, name)] = tensor
        if match := re.fullmatch(_SENSOR + r"normalizer\.running_mean", name):
            count = policy[name.replace("running_mean", "normalization_steps")].reshape(1).double()
            variance = policy[name.replace("running_mean", "running_variance")].double() / count
            scale = f"normalizer.scales.{match[1]}."
            weights[scale + "mean"], weights[scale + "deviation"] = tensor, variance.sqrt().float()
            weights[scale + "_extra_state"] = torch.cat([count, tensor.double(), variance])
    for part in ("weight", "bias"):
        if branches := [
            t for name, t in policy.items() if re.search(rf"_discrete_distribution\.branches\.\d+\.{part}", name)
        ]:
            weights[f"head.logits.{part}"] = torch.cat(branches)
    return weights


def warm_start(agent: Agent, behavior: str, settings: BehaviorSettings, source_run: Path | None) -> bool:
    """Whether there was anything to start from."""
    source = Checkpoints(source_run, behavior, keep=0) if source_run else None
    if settings.init_path:
        path = Path(settings.init_path)
        path = source.folder / path if source and path.name == settings.init_path else path
        content = read_checkpoint(path)
    elif source is None:
        return False
    elif newest := source.newest():
        path, content = newest
    else:
        raise BridgeError(f"There is no checkpoint of '{behavior}' in {source.folder}. Check --initialize-from.")

    if "format" not in content:
        load_weights(path, agent.actor, _from_stock(content["Policy"]))
    else:
        require_same(path, content["design"], design_of(agent))
        # Another algorithm's critic means something else, so then only the actor carries over.
        is_same = content["trainer_type"] == settings.trainer_type
        parts = dict(agent.named_children()) if is_same else {"actor": agent.actor}
        weights = fit_to_signals(content, agent) if is_same else content["agent"]
        for name, part in parts.items():
            if part not in agent.optimizers():
                load_weights(path, part, under(name, weights))
    log.info("%s: starting from the weights in %s.", behavior, path)
    return True
