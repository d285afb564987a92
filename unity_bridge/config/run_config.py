"""This module reads a whole config: the behaviours, the `bridge` section, the run's options and the curricula."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import ConfigError, did_you_mean, nearest
from unity_bridge.common.settings import SettingsConflict, setting
from unity_bridge.config import compatibility, options, parameters
from unity_bridge.config.auto import AUTO, THREADED, bind_auto
from unity_bridge.config.behavior import OVERRIDES, BehaviorSettings, bind_behavior, is_for_bridge, trainer_type_of
from unity_bridge.config.binding import INVALID, bind
from unity_bridge.config.cluster import ClusterSettings
from unity_bridge.config.compatibility import Use
from unity_bridge.config.document import ConfigErrors, Node
from unity_bridge.config.evaluation import EvaluationSettings, PlayoffSettings, StopRule, StopSettings
from unity_bridge.config.options import RunOptions
from unity_bridge.config.parameters import Curricula
from unity_bridge.diagnosis.findings import CODES
from unity_bridge.metrics.run_metrics import WandbSettings

log = logging.getLogger(__name__)

DEFAULTS = "default_settings"
# This maps each stock trainer to the bridge trainer that replaces it.
EQUIVALENTS = {"ppo": "bridge_ppo", "sac": "bridge_sac", "poca": "bridge_mappo"}
STOCK_TYPES = tuple(EQUIVALENTS)
HOST_SECTIONS = (*options.SECTIONS, parameters.SECTION)
SECTIONS = ("behaviors", DEFAULTS, "bridge", *HOST_SECTIONS)


@dataclass(frozen=True)
class BridgeSettings:
    """These are the keys of the top-level `bridge:` section, which ML-Agents does not have."""

    wandb: WandbSettings | bool | None = setting(
        None, "Turns W&B on. `false` turns it off whatever the environment says."
    )
    histograms: bool = setting(False, "Write bridge trainers' weights and gradients at each summary.")
    listen: list[str] | None = setting(None, "Addresses that the trainer listens on instead of loopback.")
    evaluation: EvaluationSettings | bool | None = setting(
        None, "Deterministic episodes now and then, and the best model kept. `true` takes the defaults."
    )
    playoff: PlayoffSettings | bool = setting(
        True, "At the end, candidates play off for `<Behavior>-best.onnx`. `false` keeps no candidates."
    )
    stop: StopSettings | None = setting(None, "Ends a behaviour's training before its `max_steps`.")
    silence: list[str] | None = setting(None, "The codes of [findings](findings.md) that are not reported.")
    lockstep: bool = setting(False, "Players wait for each other, so that a seed fixes the result with several too.")
    cluster: ClusterSettings | None = setting(None, "Runs the players on a Ray cluster.")

    def __post_init__(self) -> None:
        for code in (each for each in self.silence or () if each not in CODES):
            hint = did_you_mean(code, CODES) or f" The codes are {', '.join(CODES)}."
            raise SettingsConflict("silence", f"no finding has the code '{code[:60]}'.{hint}")

    @property
    def evaluates(self) -> EvaluationSettings | None:
        """The settings of evaluation during training, or None if it is off."""
        return EvaluationSettings() if self.evaluation is True else self.evaluation or None

    @property
    def plays_off(self) -> PlayoffSettings | None:
        """The settings of the final play-off, or None if it is off."""
        return PlayoffSettings() if self.playoff is True else self.playoff or None

    def stop_rule(self, behavior: str) -> StopRule:
        """Return the conditions that end this behaviour's training early. All are None if there is no `stop`."""
        return (self.stop or StopSettings()).rule_for(behavior)


@dataclass(frozen=True)
class RunConfig:
    """This is a config file that has been read and checked.

    `ours` holds the behaviours with bridge trainers, and `stock` the others as they were written. In both, the key None
    stands for `default_settings`, which are already merged into each behaviour. `options` and `parameters` are read
    only if the file has a bridge trainer. `root` is kept so that later errors can name their lines.
    """

    source: str
    bridge: BridgeSettings
    ours: dict[str | None, BehaviorSettings]
    stock: dict[str | None, dict[str, Any]]
    options: RunOptions
    parameters: Curricula
    root: Node = field(compare=False, repr=False)

    @property
    def asynchronous(self) -> bool:
        """Whether some behaviour's trainer learns in worker processes, as A3C does."""
        return any(agent_types()[settings.trainer_type].asynchronous for settings in self.ours.values())

    @property
    def threaded(self) -> bool:
        """Whether every behaviour with a bridge trainer lets Unity run during updates."""
        return all(settings.threaded for settings in self.ours.values())

    @property
    def asks_for_threads(self) -> bool:
        """Whether some behaviour has `threaded: true` in the file, and does not just leave it to `bridge_auto`."""
        return any(each.threaded and THREADED not in each.unset for each in self.ours.values())

    @property
    def last_stage(self) -> int:
        """The total number of lesson changes after which every curriculum is in its last lesson."""
        return sum(len(lessons) - 1 for lessons in self.parameters.values())

    def made_deterministic(self) -> "RunConfig":
        """Return the config with every bridge trainer taking its likeliest actions."""
        return dataclasses.replace(self, ours={name: each.made_deterministic() for name, each in self.ours.items()})

    def as_dict(self) -> dict[str, Any]:
        """Return the config with every default written out. Stock behaviours are left for ML-Agents to write."""
        behaviors = {name: settings.as_dict() for name, settings in self.ours.items()}
        values = {DEFAULTS: behaviors.pop(None, None), "behaviors": behaviors, **dataclasses.asdict(self.options)}
        values[parameters.SECTION] = parameters.as_section(self.parameters)
        return values | ({"bridge": dataclasses.asdict(self.bridge)} if self.bridge != BridgeSettings() else {})

    def line_of(self, behavior: str | None, key: str) -> int:
        """Return the line of a behaviour's key, or that of the behaviour if the key is not written."""
        return _line(behavior_nodes(self.root)[behavior], key)

    def conflicts(self, circumstances: Mapping[str, str]) -> list[tuple[int, str]]:
        """Return the line and the message of each combination of features that cannot work.

        `circumstances` maps features that the file does not show, such as the host loop, to a detail or "".
        """
        run = {feature: Use(detail=detail) for feature, detail in circumstances.items()}
        for key in ("evaluation", "stop", "lockstep", "cluster"):
            if getattr(self.bridge, key):
                run[f"bridge: {key}"] = Use(_line(self.root, "bridge", key))
        if self.parameters:
            run[compatibility.PARAMETERS] = use = Use(_line(self.root, parameters.SECTION))
            if any(each.measure == parameters.GROUP_MEASURE for each in parameters.criteria_of(self.parameters)):
                run[compatibility.GROUP_LESSON] = use
        if not has_bridge_trainer(self.root):
            run[compatibility.ONLY_STOCK] = Use()
        behaviors = [
            {
                feature: Use(self.line_of(name, key), f"'{name or DEFAULTS}'")
                for feature, key in compatibility.features_of(settings).items()
            }
            for name, settings in self.ours.items()
        ]
        return list(compatibility.conflicts_in(run, behaviors))

    def require_compatible(self, circumstances: Mapping[str, str]) -> None:
        """Raise a ConfigError that lists the `conflicts` under these circumstances, if there are any."""
        errors = ConfigErrors(self.source)
        for conflict in self.conflicts(circumstances):
            errors.add(*conflict)
        errors.raise_if_any()

    def warn_of_mistyped_names(self, new: Collection[str], met: Collection[str]) -> None:
        """Warn of each `new` behaviour that gets the defaults although the config has a similar name.

        `met` holds all behaviours that the scene has shown so far. Their names cannot be misspellings.
        """
        named = {*self.ours, *self.stock}
        unused = sorted(name for name in named if name is not None and name not in met)
        for behavior in sorted(set(new) - named) if None in named else ():
            if near := nearest(behavior, unused):
                log.warning(
                    "The scene's behaviour '%s' trains on %s. %s has settings for '%s', which no agent has so far. "
                    "If that is a typo, stop and write '%s' there.",
                    behavior,
                    DEFAULTS,
                    self.source,
                    near,
                    behavior,
                )

    def settings_for(self, behavior: str) -> BehaviorSettings:
        """Return a behaviour's own settings or else the defaults, and raise ConfigError if there are neither."""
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


def _line(node: Node, *keys: str) -> int:
    for key in keys:
        node = node.entries().get(key, Node(None, node.line))
    return node.line


def has_bridge_trainer(root: Node) -> bool:
    """Tell whether any behaviour of a config, or its `default_settings`, asks for a bridge trainer."""
    return any(map(is_for_bridge, behavior_nodes(root).values()))


def behavior_nodes(root: Node) -> dict[str | None, Node]:
    """Return each behaviour's section with `default_settings` merged in, and those defaults under the key None.

    Hyperparameters and overrides are inherited only from defaults of the same trainer type.
    """
    defaults = root.entries().get(DEFAULTS, Node(None))
    nodes: dict[str | None, Node] = {} if defaults.value is None else {None: defaults}
    for name, own in root.entries().get("behaviors", Node(None)).entries().items():
        own = Node({}, own.line) if own.value is None else own
        inherited = defaults.entries()
        if "trainer_type" in inherited and trainer_type_of(own.over(defaults)) != trainer_type_of(defaults):
            inherited = {key: node for key, node in inherited.items() if key not in ("hyperparameters", OVERRIDES)}
        nodes[name] = own.over(Node(inherited))
    return nodes


def is_outdated(root: Node) -> bool:
    """Tell whether a config has one of the formats from before ML-Agents 1.0.

    Up to 0.16, behaviours stood at the top level. Up to 0.18, lessons and samplers had sections of their own.
    """
    sections = root.entries()
    if "behaviors" in sections:
        return "curriculum" in sections or "parameter_randomization" in sections
    return any("trainer" in node.entries() for node in sections.values())


def _check_sections(root: Node, errors: ConfigErrors) -> None:
    if root.value is None or root.value == {}:
        raise ConfigError(f"{errors.source} is empty. Is it saved? `unity-bridge init` writes a config to start from.")
    if not isinstance(root.value, dict):
        errors.add(root.line, "a config is made of sections, beginning with 'behaviors:'.")
    elif is_outdated(root):
        raise ConfigError(
            f"{errors.source}: this is a format from before ML-Agents 1.0. Convert it with: "
            "unity-bridge upgrade OLD.yaml NEW.yaml"
        )
    for key, node in root.entries().items():
        if key not in SECTIONS:
            hint = did_you_mean(key, SECTIONS) or " A behaviour's settings go under 'behaviors:', indented."
            errors.add(node.line, f"unknown section '{key[:60]}'.{hint}")
        elif key == "behaviors" and node.value is not None and not isinstance(node.value, dict):
            errors.add(node.line, "behaviors must hold one indented section per behaviour name.")


def _bind_behaviors(root: Node, errors: ConfigErrors, stock_types: Collection[str]) -> tuple[dict, dict]:
    """Return the settings of the behaviours with bridge trainers, and the stock behaviours as they were written."""
    ours, stock = {}, {}
    for name, node in behavior_nodes(root).items():
        if not isinstance(node.value, dict):
            errors.add(node.line, f"'{name or DEFAULTS}' must be a section of settings: check the indentation.")
        elif is_for_bridge(node) or ("trainer_type" in node.value and trainer_type_of(node) not in stock_types):
            reader = bind_auto if trainer_type_of(node) == AUTO else bind_behavior
            if settings := reader(node, name or DEFAULTS, errors, stock_types):
                ours[name] = settings
        else:
            stock[name] = node.plain()
    if ours and None in stock and "trainer_type" not in stock[None]:
        # Defaults that name no trainer only share keys, but ML-Agents would read them as a stock PPO.
        del stock[None]
    return ours, stock


def _check_behavior_names(config: RunConfig, errors: ConfigErrors) -> None:
    """Check that the behaviours which stop rules and lessons name exist, and have the trainers that they need."""
    names = [name for name in behavior_nodes(config.root) if name is not None]
    ours = [name for name in names if name not in config.stock]
    for name in (config.bridge.stop and config.bridge.stop.behaviors) or ():
        if name not in ours and (None not in config.ours or name in config.stock):
            line = _line(config.root, "bridge", "stop", "behaviors", name)
            errors.add(line, f"'{name}' is no behaviour with a bridge trainer.{did_you_mean(name, ours)}")
    for name in (each.behavior for each in parameters.criteria_of(config.parameters) if each.measure == "elo"):
        settings = None if name in config.stock else config.ours.get(name) or config.ours.get(None)
        if not errors and not (settings and settings.self_play):
            line = _line(config.root, parameters.SECTION)
            errors.add(line, f"measure: elo needs '{name}' to have a bridge trainer and a self_play section.")
    for parameter, lessons in config.parameters.items() if None not in {*config.ours, *config.stock} else ():
        for lesson in lessons[:-1]:
            if lesson.completion_criteria and (name := lesson.completion_criteria.behavior) not in names:
                errors.warn(
                    _line(config.root, parameters.SECTION, parameter),
                    f"lesson '{lesson.name}' of '{parameter}' waits for the behaviour '{name}', which is not under "
                    f"behaviors, so it never ends.{did_you_mean(name, names)}",
                )


def bind_config(
    root: Node,
    errors: ConfigErrors,
    stock_types: Collection[str] = STOCK_TYPES,
    check_the_rest: Callable[[RunConfig], None] = lambda config: None,
) -> RunConfig:
    """Return the checked config and log its warnings, or raise a ConfigError that lists all its errors.

    `check_the_rest` adds the errors of the parts that ML-Agents reads.
    """
    _check_sections(root, errors)
    bridge = root.entries().get("bridge", Node(None)).with_empty_sections("evaluation", "playoff", "cluster")
    settings = bind(bridge, BridgeSettings, "bridge", errors)
    own = root if has_bridge_trainer(root) else Node({})  # Stock trainers get their sections exactly as typed.
    ours, stock = _bind_behaviors(root, errors, stock_types)
    config = RunConfig(
        errors.source,
        BridgeSettings() if settings is INVALID else settings,
        ours,
        stock,
        options=options.bind_options(own, errors),
        parameters=parameters.bind_parameters(own.entries().get(parameters.SECTION, Node(None)), errors),
        root=root,
    )
    for conflict in config.conflicts({}):
        errors.add(*conflict)
    _check_behavior_names(config, errors)
    check_the_rest(config)
    errors.raise_if_any()
    for warning in errors.warnings:
        log.warning("%s", warning)
    return config
