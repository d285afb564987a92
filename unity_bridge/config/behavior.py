"""This module reads the settings of a behaviour that has a bridge trainer. The keys are ML-Agents' own."""

import dataclasses
import functools
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from unity_bridge.agents.base import EXTRINSIC, Blueprint, Signal
from unity_bridge.agents.cloning import CloningSettings
from unity_bridge.agents.registry import PREFIX, agent_types
from unity_bridge.common.errors import did_you_mean, nearest
from unity_bridge.common.files import spellings_of
from unity_bridge.common.settings import SettingsConflict, keys_of, setting
from unity_bridge.config.binding import INVALID, bind
from unity_bridge.config.changes import Changes
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.reward_signals import RewardSignals
from unity_bridge.config.self_play import SelfPlaySettings
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.networks.settings import NetworkSettings

OVERRIDES = "overrides"
_LEFT_OUT_IF_UNSET = ("critic_only", "layer_norm", "memory_skip", "shared_critic", "changes", "threaded")


@dataclass(frozen=True)
class BehaviorSettings:
    """These are the keys of one entry under `behaviors`, with `default_settings` merged in."""

    trainer_type: str = setting(help="The algorithm.")
    hyperparameters: Any = setting(help="The algorithm's own keys.")
    network_settings: NetworkSettings = setting(help="The networks.", factory=NetworkSettings)
    reward_signals: RewardSignals = setting(help="What is maximised.", factory=RewardSignals)
    behavioral_cloning: CloningSettings | None = setting(None, "The actor also copies demonstrations.")
    self_play: SelfPlaySettings | None = setting(None, "One team learns at a time, against past snapshots.")
    max_steps: int = setting(500_000, "Decisions after which training ends; 0 only plays.", at_least=0)
    time_horizon: int = setting(64, "Decisions after which the critic's estimate stands for the rest.", at_least=1)
    summary_freq: int = setting(50_000, "Decisions per point on the charts.", at_least=1)
    checkpoint_interval: int = setting(500_000, "Decisions between checkpoints.", at_least=1)
    keep_checkpoints: int = setting(5, "Numbered checkpoints that are kept; 0 keeps all.")
    even_checkpoints: bool = setting(False, "Spread `keep_checkpoints` evenly over `max_steps`.")
    init_path: str | None = setting(None, "A checkpoint to start from, or its file name under `--initialize-from`.")
    changes: Changes | None = setting(None, "How the scene differs from that of the weights that it starts from.")
    threaded: bool | None = setting(
        None, "Whether [Unity goes on during updates](../guides/speed.md#if-both-take-time). Unset, it does for PPO."
    )
    overrides: Any = setting(None, "For `bridge_auto`: [settings given on purpose](algorithms.md#overriding-a-choice).")
    # `bridge_auto` does not use these values of the config, which are by dotted key.
    set_aside: Mapping[str, Any] = field(default_factory=dict, compare=False, metadata={"derived": True})
    # `bridge_auto` has yet to choose the values of these dotted keys.
    unset: frozenset[str] = field(default=frozenset(), metadata={"derived": True})

    def __post_init__(self) -> None:
        memory, batch_size = self.network_settings.memory, getattr(self.hyperparameters, "batch_size", None)
        if memory and batch_size and memory.sequence_length > batch_size:
            raise SettingsConflict(
                "network_settings",
                f"memory's sequence_length ({memory.sequence_length}) is larger than batch_size ({batch_size}). "
                "Lower the one or raise the other.",
            )
        needed = agent_types()[self.trainer_type].needs_signal
        if needed and needed not in self.reward_signals.learned():
            raise SettingsConflict(
                "trainer_type", f"{self.trainer_type} needs reward_signals: {{{needed}: {{demo_path: FILE.demo}}}}."
            )

    @property
    def learns(self) -> bool:
        """Whether the behaviour trains. If not, it only plays, and its observation normaliser is frozen too."""
        return self.max_steps > 0 and self.hyperparameters.learning_rate > 0

    @property
    def plays_both_sides(self) -> bool:
        """Whether all its teams learn at once under `self_play`, so that none is played by a past snapshot."""
        return getattr(self.hyperparameters, "both_sides", False)

    @property
    def steps_per_checkpoint(self) -> int:
        """The number of decisions between checkpoints, taking `even_checkpoints` into account."""
        if self.even_checkpoints and self.keep_checkpoints > 0:
            return max(self.max_steps // self.keep_checkpoints, 1)
        return self.checkpoint_interval

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The reward signals that are maximised, each with its discount and strength."""
        return self.reward_signals.signals()

    @property
    def demo_paths(self) -> set[str]:
        """The paths of all demonstrations that GAIL, behavioural cloning and the replay buffer read."""
        sections = (self.reward_signals.gail, self.behavioral_cloning, self.hyperparameters)
        return {path for each in sections if (path := getattr(each, "demo_path", None)) is not None}

    def blueprint(self, spec: BehaviorSpec, device: torch.device) -> Blueprint:
        """Return everything that the algorithm's constructor needs for this scene."""
        shape = (self.hyperparameters, self.network_settings, self.signals, self.time_horizon)
        return Blueprint(spec, *shape, device, max_steps=self.max_steps, unset=self.unset)

    def as_dict(self) -> dict[str, Any]:
        """Return a config section that reads back as these settings.

        Keys that the trainer chooses are left out. So are our own keys where they are unused, because ML-Agents' reader
        would refuse them.
        """
        values = dataclasses.asdict(self, dict_factory=_without_unused)
        for *sections, key in (each.split(".") for each in values.pop("unset")):
            functools.reduce(dict.__getitem__, sections, values).pop(key, None)
        return {key: x for key, x in values.items() if key != "set_aside" and (x or key != OVERRIDES)}

    def made_deterministic(self) -> "BehaviorSettings":
        """Return these settings with `deterministic` turned on, so that the likeliest actions are taken."""
        network = dataclasses.replace(self.network_settings, deterministic=True)
        return dataclasses.replace(self, network_settings=network)


def _without_unused(items: list[tuple[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in items if value is not None or key not in _LEFT_OUT_IF_UNSET}


def trainer_type_of(node: Node) -> str:
    """Return a behaviour's trainer type, with a bridge type's spelling corrected: `Bridge-PPO` is `bridge_ppo`."""
    written = node.entries().get("trainer_type", Node.of("ppo")).text.strip()
    tidied = written.lower().replace("-", "_").replace(" ", "_")
    return tidied if tidied in agent_types() else written


def is_for_bridge(node: Node) -> bool:
    """Tell whether a behaviour asks for a bridge trainer, even one that is misspelt."""
    return trainer_type_of(node).lower().startswith(PREFIX.rstrip("_"))


def bind_behavior(node: Node, name: str, errors: ConfigErrors, stock_types: Collection[str]) -> BehaviorSettings | None:
    """Return the settings of a behaviour's section, or add its mistakes to `errors` and return None."""
    trainer_type, entries = (
        trainer_type_of(node),
        dict(with_demos_found(node, Path(errors.source)).with_empty_sections("self_play").entries()),
    )
    line = entries["trainer_type"].line
    if trainer_type not in agent_types():
        known = [*agent_types(), *stock_types]
        # `PPO` is nearest to `ppo`. `DQN` has no stock trainer, so it stands for `bridge_dqn`.
        meant = nearest(trainer_type, known, cutoff=1) or nearest(PREFIX + trainer_type, known, cutoff=1)
        hint = did_you_mean(meant or trainer_type, known) or f" The types are {', '.join(known)}."
        errors.add(line, f"unknown trainer_type '{trainer_type[:60]}'.{hint}")
        return None
    entries["trainer_type"] = Node(trainer_type, line, trainer_type)
    entries["hyperparameters"] = _own_hyperparameters(
        entries.get("hyperparameters", Node({}, line)), trainer_type, errors
    )
    entries.pop("framework", None)  # Configs from 2020 have this key, and ML-Agents ignores it too.
    if (signals := entries.get("reward_signals")) and signals.entries():
        entries["reward_signals"] = _signals(signals)
    if overrides := entries.pop(OVERRIDES, None):
        errors.add(overrides.line, f"only bridge_auto has {OVERRIDES}. Move its sections up into the behaviour.")
    kinds = {"hyperparameters": agent_types()[trainer_type].Settings}
    settings = bind(Node(entries, node.line), BehaviorSettings, f"'{name}'", errors, kinds)
    return None if settings is INVALID else settings


def _signals(node: Node) -> Node:
    entries = {}
    for name, signal in node.with_empty_sections(*node.entries()).entries().items():
        if name == EXTRINSIC and signal.entries():
            # ML-Agents writes this into every configuration.yaml, though the scene's reward has no network.
            signal = Node({k: entry for k, entry in signal.entries().items() if k != "network_settings"}, signal.line)
        entries[name] = signal
    return Node(entries, node.line)


def with_demos_found(node: Node, source: Path) -> Node:
    """Return the tree with each `demo_path` pointing at a file that exists, where that is possible.

    ML-Agents looks in the working folder. A path that is not there is looked for beside the config file, `source`.
    """
    entries = {key: with_demos_found(entry, source) for key, entry in node.entries().items()}
    written = entries.get("demo_path")
    if written is not None and not any(map(os.path.exists, spellings_of(written.text))):
        for path in filter(os.path.exists, (source.parent / spelling for spelling in spellings_of(written.text))):
            entries["demo_path"] = Node(str(path), written.line, str(path))
    return Node(entries, node.line) if entries else node


def _own_hyperparameters(node: Node, trainer_type: str, errors: ConfigErrors) -> Node:
    """Remove the keys that belong to other trainers, and report each: they remain after a change of trainer_type."""
    keys = {name: keys_of(agent.Settings) for name, agent in agent_types().items()}
    kept = {}
    for key, entry in node.entries().items():
        owners = [name for name in keys if key in keys[name]]
        if owners and trainer_type not in owners:
            errors.add(entry.line, f"{trainer_type} has no '{key}'; it is a key of {', '.join(owners)}. Remove it.")
        else:
            kept[key] = entry
    return Node(kept, node.line) if node.entries() else node
