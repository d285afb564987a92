"""A whole config file: the bridge's behaviours and its own section, and the rest for the host."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import ConfigError, did_you_mean, nearest
from unity_bridge.common.settings import setting
from unity_bridge.config.behavior import BehaviorSettings, bind_behavior, is_for_bridge, trainer_type_of
from unity_bridge.config.binding import INVALID, bind
from unity_bridge.config.cluster import ClusterSettings
from unity_bridge.config.document import Mistakes, Node
from unity_bridge.config.judging import EvaluationSettings, StopRule, StopSettings
from unity_bridge.config.lessons import GROUP_MEASURE, lessons_to_do
from unity_bridge.metrics.run_metrics import WandbSettings

log = logging.getLogger(__name__)

DEFAULTS = "default_settings"
HOST_SECTIONS = (
    "env_settings",
    "engine_settings",
    "environment_parameters",
    "checkpoint_settings",
    "torch_settings",
    "debug",
)
SECTIONS = ("behaviors", DEFAULTS, "bridge", *HOST_SECTIONS)


@dataclass(frozen=True)
class BridgeSettings:
    """The top-level `bridge:` section."""

    wandb: WandbSettings | bool | None = setting(
        None, "Turns W&B on. `false` turns it off whatever the environment says."
    )
    histograms: bool = setting(False, "Write bridge agents' weights and gradients at each summary.")
    listen: list[str] | None = setting(None, "Addresses that the direct loop listens on instead of loopback.")
    evaluation: EvaluationSettings | bool | None = setting(
        None, "Deterministic episodes now and then, and the best model kept. `true` takes the defaults."
    )
    stop: StopSettings | None = setting(None, "Ends a behaviour's training before its `max_steps`.")
    lockstep: bool = setting(False, "Players wait for each other, so that a seed fixes the result with several too.")
    cluster: ClusterSettings | None = setting(None, "Runs the players on a Ray cluster.")

    @property
    def evaluates(self) -> EvaluationSettings | None:
        return EvaluationSettings() if self.evaluation is True else self.evaluation or None

    def stop_rule(self, behavior: str) -> StopRule:
        return (self.stop or StopSettings()).rule_for(behavior)


@dataclass
class RunConfig:
    """In both dicts a key of None stands for `default_settings`, which are merged into each behaviour already."""

    source: str
    bridge: BridgeSettings = field(default_factory=BridgeSettings)
    ours: dict[str | None, BehaviorSettings] = field(default_factory=dict)
    stock: dict[str | None, dict[str, Any]] = field(default_factory=dict)
    host_sections: dict[str, Any] = field(default_factory=dict)
    group_lessons: set[tuple[str, int]] = field(default_factory=set)  # by parameter and number; see `lessons.py`
    init_path_lines: dict[str | None, str] = field(default_factory=dict)  # as file:line, for a later error

    @property
    def asynchronous(self) -> bool:
        return any(agent_types()[settings.trainer_type].asynchronous for settings in self.ours.values())

    @property
    def threaded(self) -> bool:
        return all(settings.threaded for settings in self.ours.values())

    @property
    def last_stage(self) -> int:
        """How many lessons the curricula have to get through, all told."""
        return lessons_to_do(self.host_sections.get("environment_parameters"))

    def require_possible_loop(self, reason_for_host_loop: str | None) -> None:
        """The host loop tells neither groups nor ticks. A3C's processes own the players, and serve no other agent."""
        asked = {
            f"A lesson's 'measure: {GROUP_MEASURE}'": self.group_lessons,
            "'bridge: evaluation'": self.bridge.evaluates,
            "'bridge: lockstep'": self.bridge.lockstep,
            "'bridge: cluster'": self.bridge.cluster,
        }
        for what in (what for what, is_asked in asked.items() if is_asked and reason_for_host_loop):
            raise ConfigError(f"{what} needs the direct loop, but the host loop runs because {reason_for_host_loop}.")
        for name, settings in self.ours.items() if reason_for_host_loop else ():
            if settings.self_play or agent_types()[settings.trainer_type].for_teams:
                raise ConfigError(
                    f"'{name or DEFAULTS}': {'self_play' if settings.self_play else settings.trainer_type} needs the "
                    f"direct loop, which alone knows who decided together, but the host loop runs because "
                    f"{reason_for_host_loop}. Change that, or give this behaviour a stock trainer_type."
                )
        if not self.asynchronous:
            return
        if reason_for_host_loop:
            raise ConfigError(
                f"bridge_a3c needs the direct loop, but the host loop runs because {reason_for_host_loop}. "
                "Change that, or use bridge_a2c, which runs on both."
            )
        for name, settings in self.ours.items():
            if not agent_types()[settings.trainer_type].asynchronous:
                raise ConfigError(
                    f"{self.source}: bridge_a3c cannot run beside {settings.trainer_type} ('{name or DEFAULTS}'). "
                    "Use bridge_a3c for every behaviour, or bridge_a2c in its place."
                )

    def warn_of_mistyped_names(self, new: Collection[str], met: Collection[str]) -> None:
        """Of `new` behaviours that fall to the defaults, while a name like theirs has not been `met` in the scene."""
        named = {*self.ours, *self.stock}
        unused = sorted(name for name in named if name is not None and name not in met)
        for behavior in sorted(set(new) - named) if None in named else ():
            if near := nearest(behavior, unused):
                log.warning(
                    "The scene's behaviour '%s' trains on %s. %s has settings for '%s', which no agent has so far. "
                    "If that is a slip, stop and write '%s' there.",
                    behavior,
                    DEFAULTS,
                    self.source,
                    near,
                    behavior,
                )

    def settings_for(self, behavior: str) -> BehaviorSettings:
        settings = self.ours.get(behavior) or self.ours.get(None)
        if settings is None:
            named = [name for name in (*self.ours, *self.stock) if name is not None]
            closest = did_you_mean(behavior, named, cutoff=0.5)
            raise ConfigError(
                f"The scene has a behaviour named '{behavior}', but {self.source} has settings only for "
                f"{', '.join(map(repr, named))}.{f' Did you mean {behavior!r} there?' if closest else ''} "
                f"Name it under behaviors as in Unity's Behavior Parameters, or add {DEFAULTS}."
            )
        return settings


def behavior_nodes(root: Node) -> dict[str | None, Node]:
    """Each behaviour over the defaults. Hyperparameters carry over only between equal trainer types."""
    defaults = root.entries().get(DEFAULTS, Node(None))
    nodes: dict[str | None, Node] = {} if defaults.value is None else {None: defaults}
    for name, own in root.entries().get("behaviors", Node(None)).entries().items():
        own = Node({}, own.line) if own.value is None else own
        inherited = defaults.entries()
        if "trainer_type" in inherited and trainer_type_of(own.over(defaults)) != trainer_type_of(defaults):
            inherited = {key: node for key, node in inherited.items() if key != "hyperparameters"}
        nodes[name] = own.over(Node(inherited))
    return nodes


def is_outdated(root: Node) -> bool:
    """Up to 0.16 behaviours stood at the top, and up to 0.18 lessons and samplers had sections of their own."""
    sections = root.entries()
    if "behaviors" in sections:
        return "curriculum" in sections or "parameter_randomization" in sections
    return any("trainer" in node.entries() for node in sections.values())


def _check_bridge_section(node: Node, config: RunConfig, names: Collection[str | None], mistakes: Mistakes) -> None:
    """Against the behaviours, which have these `names`."""
    entries = node.entries()
    for key in ("evaluation", "stop", "lockstep", "cluster"):
        if getattr(config.bridge, key) and len(config.stock) == len(names):
            mistakes.add(entries[key].line, f"{key} is for bridge trainers, and this file names none.")
    if config.bridge.evaluates and any(settings.self_play for settings in config.ours.values()):
        mistakes.add(
            entries["evaluation"].line,
            "under self_play a reward depends on the opponent, so evaluation cannot rank models. Remove it; watch "
            "diagnostics/elo, and let models meet with: unity-bridge eval --opponent",
        )
    if config.bridge.lockstep and config.asynchronous:
        mistakes.add(entries["lockstep"].line, "bridge_a3c's workers never wait. Use bridge_a2c, or remove lockstep.")
    obstacles = {
        "bridge_a3c: its workers share one machine's memory. Use bridge_a2c": config.asynchronous,
        "self_play: all players must change teams at one moment": any(each.self_play for each in config.ours.values()),
        "lockstep: collectors never wait for each other": config.bridge.lockstep,
    }
    for obstacle in (obstacle for obstacle, is_there in obstacles.items() if is_there and config.bridge.cluster):
        mistakes.add(entries["cluster"].line, f"a cluster cannot run with {obstacle}.")
    ours = [name for name in names if name is not None and name not in config.stock]
    for name in (config.bridge.stop and config.bridge.stop.behaviors) or ():
        if name not in ours and (None not in config.ours or name in config.stock):
            line = entries["stop"].entries()["behaviors"].entries()[name].line
            mistakes.add(line, f"'{name}' is no behaviour with a bridge trainer.{did_you_mean(name, ours)}")


def bind_config(
    root: Node,
    mistakes: Mistakes,
    stock_types: Collection[str],
    check_the_rest: Callable[[RunConfig], None] = lambda config: None,
) -> RunConfig:
    """Raises ConfigError with every mistake. `check_the_rest` adds those of the host's sections and behaviours."""
    config = RunConfig(mistakes.source)
    if not isinstance(root.value, dict):
        mistakes.add(root.line, "a config is made of sections, beginning with 'behaviors:'.")
    elif is_outdated(root):
        raise ConfigError(
            f"{mistakes.source}: this is a format from before ML-Agents 1.0. Convert it with: "
            "unity-bridge upgrade OLD.yaml NEW.yaml"
        )
    for key, node in root.entries().items():
        if key == "bridge":
            config.bridge = bind(node.with_bare("evaluation", "cluster"), BridgeSettings, key, mistakes)
        elif key not in SECTIONS:
            hint = did_you_mean(key, SECTIONS) or " A behaviour's settings go under 'behaviors:', indented."
            mistakes.add(node.line, f"unknown section '{key[:60]}'.{hint}")
        elif key == "behaviors" and node.value is not None and not isinstance(node.value, dict):
            mistakes.add(node.line, "behaviors must hold one indented section per behaviour name.")
        elif key in HOST_SECTIONS and node.value is not None:
            config.host_sections[key] = node.plain()
    for name, node in behavior_nodes(root).items():
        if not isinstance(node.value, dict):
            mistakes.add(node.line, f"'{name or DEFAULTS}' must be a section of settings: check the indentation.")
        elif is_for_bridge(node) or ("trainer_type" in node.value and trainer_type_of(node) not in stock_types):
            if settings := bind_behavior(node, name or DEFAULTS, mistakes, stock_types):
                config.ours[name] = settings
                config.init_path_lines[name] = mistakes.place(node.entries().get("init_path", Node(None)).line)
        else:
            config.stock[name] = node.plain()
    if config.ours and None in config.stock and "trainer_type" not in config.stock[None]:
        # Defaults that name no trainer are there to share keys. The host would read them as a stock PPO.
        del config.stock[None]
    if config.bridge is not INVALID:
        names = [
            name for name in behavior_nodes(root) if name is not None or name in config.ours or name in config.stock
        ]
        _check_bridge_section(root.entries().get("bridge", Node(None)), config, names, mistakes)
    check_the_rest(config)
    mistakes.raise_if_any()
    for warning in mistakes.warnings:
        log.warning("%s", warning)
    return config
