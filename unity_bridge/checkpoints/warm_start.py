"""`--initialize-from` and `init_path`: another run's weights, with counters and optimisers fresh."""

import logging
import os
from pathlib import Path

from unity_bridge.agents.base import Agent
from unity_bridge.checkpoints.files import Checkpoints, read_checkpoint
from unity_bridge.checkpoints.image_layout import warn_of_changed_images
from unity_bridge.checkpoints.stock_weights import from_stock
from unity_bridge.checkpoints.weights import design_of, fit_to_signals, load_weights, require_same, under
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.common.files import spellings_of
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.config.document import ConfigErrors
from unity_bridge.config.run_config import RunConfig

log = logging.getLogger(__name__)


def _init_path(behavior: str | None, written: str, source_run: Path | None) -> Path:
    """A bare file name is looked for in the run of `--initialize-from`, if there is one."""
    spellings = spellings_of(written)
    if source_run and behavior is not None and spellings[1].name == written:
        spellings = [Checkpoints(source_run, behavior, keep=0).folder / written]
    return next((path for path in spellings if os.path.isfile(path)), spellings[-1])


def require_init_paths(
    config: RunConfig, source_run: Path | None, resumed: Path | None, may_get_source: bool = False
) -> None:
    """Raise ConfigError if an `init_path` names no file. It is not needed by a behaviour that the run resumes."""
    for behavior, settings in config.ours.items():
        if not (written := settings.init_path):
            continue
        if resumed and (behavior is None or any(Checkpoints(resumed, behavior, keep=0).folder.glob("*.pt"))):
            continue
        path, is_bare = _init_path(behavior, written, source_run), spellings_of(written)[1].name == written
        if not os.path.isfile(path) and not (is_bare and (may_get_source or (source_run and behavior is None))):
            hint = " Within double quotes, YAML takes a backslash for an escape." * (not written.isprintable())
            place = ConfigErrors(config.source).place(config.line_of(behavior, "init_path"))
            raise ConfigError(
                f"{place}: there is no checkpoint at {str(path.absolute())!r}. init_path "
                f"names a .pt file, such as results/RUN/BEHAVIOUR/checkpoint.pt, from the working folder.{hint}"
            )


def warm_start(agent: Agent, behavior: str, settings: BehaviorSettings, source_run: Path | None) -> bool:
    """Load the weights that `init_path` or `--initialize-from` names, and return whether there were any."""
    if settings.init_path:
        path = _init_path(behavior, settings.init_path, source_run)
        content = read_checkpoint(path)
    elif source_run is None:
        return False
    elif newest := Checkpoints(source_run, behavior, keep=0).newest():
        path, content = newest
    else:
        others = sorted({path.parent.name for path in source_run.glob("*/*.pt")})
        if not others:
            raise BridgeError(f"There is no checkpoint of any behaviour in {source_run}. Check --initialize-from.")
        log.warning(
            "%s starts afresh, because %s has checkpoints only of %s. Its init_path can name one of those.",
            behavior,
            source_run,
            ", ".join(others),
        )
        return False

    warn_of_changed_images(agent.blueprint.spec, path, content)
    if "format" not in content:
        load_weights(path, agent.actor, from_stock(content["Policy"]))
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
