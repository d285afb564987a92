"""`--initialize-from` and `init_path`: another run's weights, with counters and optimisers fresh."""

import contextlib
import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

from unity_bridge.agents.base import Agent
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.checkpoints.files import Checkpoints, Damaged, read_checkpoint
from unity_bridge.checkpoints.image_layout import warn_of_changed_images
from unity_bridge.checkpoints.old_model import OldModel
from unity_bridge.checkpoints.scene_match import PAGE, SceneMatch
from unity_bridge.checkpoints.surgery import Surgery
from unity_bridge.checkpoints.weights import copy_to_targets, fit_to_signals, require_same, under
from unity_bridge.common.errors import BridgeError, ConfigError
from unity_bridge.common.files import spellings_of
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.config.changes import Changes
from unity_bridge.config.document import ConfigErrors
from unity_bridge.config.run_config import RunConfig
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.action_critics import Target
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.optimizer import Adam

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


class WarmStart(NamedTuple):
    """Describes the model that a behaviour starts from."""

    old: OldModel
    match: SceneMatch
    has_critic: bool  # The old critic was carried over too.


def warm_start(agent: Agent, settings: BehaviorSettings, source_run: Path | None) -> WarmStart | None:
    """Fit the weights that `init_path` or `--initialize-from` names into the agent. Return None if there are none."""
    name = agent.blueprint.spec.name
    if (found := source_of(name, settings, source_run)) is None:
        if source_run is not None:
            _report_missing(name, source_run)
        return None
    warn_of_changed_images(agent.blueprint.spec, *found)
    old, match = matched_model(*found, agent.actor.spec, settings.changes)
    log.info("%s: starting from the weights in %s.", name, old.path)
    announce(match)
    if old.actor is None:
        return WarmStart(old, match, has_critic=False)
    (surgery := Surgery(old, match, agent.actor)).carry_actor()
    has_critic = _has_alike_critic(old, agent, settings) and _carry_critics(old, agent, surgery)
    copy_to_targets(agent)
    return WarmStart(old, match, has_critic)


def matched_model(
    path: Path, content: dict[str, Any], spec: BehaviorSpec, changes: Changes | None
) -> tuple[OldModel, SceneMatch]:
    """Return a checkpoint's model, and where its observations and actions are in the scene that `spec` describes."""
    old = OldModel(path, content, spec)
    if old.spec.team_size or spec.team_size:
        advice = "Under scheme: ctce one policy moves a whole team, so keep that scheme and the scene as they were."
        require_same(path, {"the scene": old.spec.layout()}, {"the scene": spec.layout()}, advice)
    return old, SceneMatch(old.spec, spec, changes or Changes(), old.flags())


def announce(match: SceneMatch) -> None:
    """Say what a changed scene has kept, gained and lost, and which of that is a guess."""
    name = match.new.name
    for title, parts in (("kept", match.kept), ("new", match.added), ("dropped", match.dropped)):
        if parts and not match.is_same:
            log.info("%s: %s: %s.", name, title, "; ".join(parts))
    if match.guesses:
        advice = "If that is wrong, say what changed under the behaviour's key `changes`."
        log.warning("%s: it is a guess that %s. %s %s", name, ", and that ".join(match.guesses), advice, PAGE)


def source_of(behavior: str, settings: BehaviorSettings, source_run: Path | None) -> tuple[Path, dict[str, Any]] | None:
    """Return the path and the content of the checkpoint that `init_path` or `--initialize-from` names, if any."""
    if settings.init_path:
        return (path := _init_path(behavior, settings.init_path, source_run)), read_checkpoint(path)
    if source_run and (newest := (files := Checkpoints(source_run, behavior, keep=0)).newest()):
        return _best_of(files, newest[1]) or newest
    return None


def _report_missing(behavior: str, source_run: Path) -> None:
    others = sorted({path.parent.name for path in source_run.glob("*/*.pt")})
    if not others:
        raise BridgeError(f"There is no checkpoint of any behaviour in {source_run}. Check --initialize-from.")
    log.warning(
        "%s starts afresh, because %s has checkpoints only of %s. Its init_path can name one of those.",
        behavior,
        source_run,
        ", ".join(others),
    )


def _best_of(files: Checkpoints, newest: dict[str, Any]) -> tuple[Path, dict[str, Any]] | None:
    """Return the run's best model, if its newest one has had the chance to beat it."""
    with contextlib.suppress(Damaged):
        best = read_checkpoint(files.best.checkpoint)
        if "step" in newest and best.get("best", {}).get("played_off_at") == newest["step"]:
            return files.best.checkpoint, best
    return None


def _has_alike_critic(old: OldModel, agent: Agent, settings: BehaviorSettings) -> bool:
    """Another algorithm's critic means something else, but all on-policy ones estimate the policy's own return."""
    if old.is_stock:
        return False
    both_on_policy = isinstance(agent, OnPolicyAgent) and "critic.scale.mean" in old.content["agent"]
    return both_on_policy or old.content["trainer_type"] == settings.trainer_type


def _carry_critics(old: OldModel, agent: Agent, surgery: Surgery) -> bool:
    """Load each part of the agent that fits, besides its actor and its optimisers. Return whether its critic did."""
    weights, carried = fit_to_signals(old.content, agent), set()
    parts = [(name, part) for name, part in agent.named_children() if not isinstance(part, Actor | Adam | Target)]
    for name, part in parts:
        if surgery.carry_critic(part, under(name, weights)):
            carried.add(name)
    has_same_signals = old.content["signals"] == [signal.name for signal in agent.blueprint.signals]
    return has_same_signals and ("critic" in carried or "critic" not in dict(parts))
