"""What a checkpoint holds of a Learner, and how it is put back."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from unity_bridge.common.errors import BridgeError
from unity_bridge.training.weights import design_of, fit_to_signals, load_aids, load_weights, require_same, weights_of

if TYPE_CHECKING:
    from unity_bridge.training.learner import Learner

LESSONS = "lessons"  # among what stands around a Learner


def diverged(learner: "Learner") -> BridgeError:
    return BridgeError(
        f"Training of '{learner.name}' diverged by step {learner.step}, so it was not saved. "
        "Lower learning_rate, and --resume from the last good checkpoint."
    )


def _design(learner: "Learner") -> dict[str, Any]:
    return {"trainer_type": learner.settings.trainer_type, **design_of(learner.agent)}


def content_of(learner: "Learner") -> dict[str, Any]:
    weights, aids, device = weights_of(learner.agent), weights_of(learner.aids), learner.agent.device
    if not all(tensor.isfinite().all() for tensor in (*weights.values(), *aids.values())):
        raise diverged(learner)
    random = {"numpy": learner.random.bit_generator.state, "torch": torch.get_rng_state()}
    if device.type == "cuda":
        random["cuda"] = torch.cuda.get_rng_state(device)
    return {
        "trainer_type": learner.settings.trainer_type,
        "design": design_of(learner.agent),
        "signals": [signal.name for signal in learner.settings.signals],
        "agent": weights,
        "aids": aids,
        "around": learner.restored | {name: state() for name, state in learner.also_saved.items()},
        "step": learner.step,
        "updates": learner.updates,
        "random": random,
        "window": learner.summaries.logger.get_state(),
    }


def restore(learner: "Learner", path: Path, content: dict[str, Any]) -> None:
    """All but the summary window, as there are no summaries until the checkpoint has been found to fit."""
    if "format" not in content:
        raise BridgeError(
            f"{path} was written by a stock trainer, which {learner.settings.trainer_type} cannot resume. "
            f"To go on from its actor, use a new --run-id with --initialize-from {path.parents[1].name}."
        )
    require_same(path, {"trainer_type": content["trainer_type"], **content["design"]}, _design(learner))
    load_weights(path, learner.agent, fit_to_signals(content, learner.agent))
    load_aids(path, learner.aids, content)
    learner.step, learner.updates, learner.restored = content["step"], content["updates"], content["around"]
    learner.random.bit_generator.state = content["random"]["numpy"]
    torch.set_rng_state(content["random"]["torch"])
    if learner.agent.device.type == "cuda" and "cuda" in content["random"]:
        torch.cuda.set_rng_state(content["random"]["cuda"], learner.agent.device)
