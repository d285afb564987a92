"""Handles a stock trainer that is given a bridge checkpoint. Alone, it would load nothing and save over it."""

import io
import logging
from pathlib import Path
from typing import Any

import torch

from unity_bridge.checkpoints.files import LATEST, Damaged, newest_of_ours, read_checkpoint
from unity_bridge.common.errors import BridgeError
from unity_bridge.common.files import safe_name
from unity_bridge.config.run_config import RunConfig
from unity_bridge.host.trajectories import spec_from_host
from unity_bridge.running.stock_takeover import fitted_to_stock

log = logging.getLogger(__name__)


def refuse_to_resume_ours(run_folder: Path, config: RunConfig) -> None:
    """Raise BridgeError if a stock trainer would resume a behaviour that a bridge trainer has trained."""
    ours, stock = ({name and safe_name(name) for name in names} for names in (config.ours, config.stock))
    for folder in sorted(run_folder.glob("*")):
        is_stock = folder.name in stock or not (folder.name in ours or None in ours)
        is_trained = folder.name in stock or None in stock or not (ours or stock)
        if is_stock and is_trained and (content := newest_of_ours(folder)):
            raise BridgeError(
                f"{folder} was trained by {content['trainer_type']}, which a stock trainer cannot resume. Nothing was "
                f"changed. Put trainer_type back, or go on from its actor under a new --run-id with --initialize-from "
                f"{run_folder.name}."
            )


def load_model(load: Any, saver: Any, path: str, policy: Any = None, reset_global_steps: bool = False) -> None:
    """Load a checkpoint into a stock trainer.

    From a bridge checkpoint, only the actor is taken. `load` is ML-Agents' own loader, which reads whatever
    `torch.load` reads.
    """
    try:
        content = read_checkpoint(Path(path))
    except Damaged as damage:
        # Before torch 2.6, ML-Agents would run any code that is pickled in the file.
        if Path(path).is_file():
            raise BridgeError(f"{damage} Nothing was changed. Only tensors and plain values are read.") from damage
        content = {}  # ML-Agents itself reports that the file is missing.
    if "format" not in content:
        return load(saver, path, policy, reset_global_steps)
    # A resumed run that has a checkpoint of its own no longer needs init_path.
    if saver.load and (own := Path(saver.model_path, LATEST)).is_file():
        return load(saver, str(own), policy, reset_global_steps)
    modules = saver.modules if policy is None else policy.get_modules()
    state = {name: module.state_dict() for name, module in modules.items()}
    spec = spec_from_host(Path(saver.model_path).name, (policy or saver.policy).behavior_spec)
    state["Policy"] = fitted_to_stock(Path(path), content, spec, state["Policy"])
    torch.save(state, converted := io.BytesIO())
    load(saver, io.BytesIO(converted.getvalue()), policy, reset_global_steps)
    log.info("The stock trainer has the actor of %s in %s. Its critic starts afresh.", content["trainer_type"], path)
