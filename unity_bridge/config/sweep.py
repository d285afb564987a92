"""This module reads a sweep file, and builds the config of each of its trials."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml

from unity_bridge.agents.registry import agent_types
from unity_bridge.common.errors import ConfigError, did_you_mean, nearest
from unity_bridge.common.settings import SettingsConflict, keys_of, setting
from unity_bridge.config.auto import AUTO, tunes_an_algorithm
from unity_bridge.config.behavior import OVERRIDES, trainer_type_of
from unity_bridge.config.binding import INVALID, bind, read_value
from unity_bridge.config.cluster import LOCAL, require_ray_address
from unity_bridge.config.document import ConfigErrors, Node, parse, read_text
from unity_bridge.config.options import bind_options
from unity_bridge.config.parameters import SECTION as ENVIRONMENT
from unity_bridge.config.parameters import as_section, bind_parameters
from unity_bridge.config.run_config import DEFAULTS, SECTIONS, behavior_nodes
from unity_bridge.metrics import schema, tags

MAX_TRIALS = 10_000
SEED = "seed"
ENV_ARGS = "env_settings.env_args"
RANGES = ("uniform", "log_uniform", "integer")


@dataclass(frozen=True)
class EarlyStopping:
    """These settings say when poor trials are stopped, and how many continue."""

    after_steps: int = setting(help="No trial is stopped before this many decisions.", at_least=1)
    keep_one_in: int = setting(2, "There, and at each multiple of this later, only the best go on.", at_least=2)


@dataclass(frozen=True)
class SweepSettings:
    """These are the keys of a sweep file, apart from its `parameters`."""

    config: str = setting(help="The config that each trial changes, relative to this file.")
    env: str = setting(help="A build, `mock:<scene>` or `gym:<id>`.")
    flags: list[str] | None = setting(None, "Further flags of `mlagents-learn`, such as `[--no-graphics]`.")
    search: Literal["grid", "random", "optuna"] = setting("grid", "How the trials are chosen.")
    trials: int | None = setting(
        None,
        "With `random` and `optuna`: how many configs are drawn. Each runs once per seed. Unset, 10.",
        at_least=1,
        at_most=MAX_TRIALS,
    )
    at_once: int = setting(2, "Trials that run at the same time.", at_least=1, at_most=1024)
    metric: str = setting(
        schema.ROLLOUT_EPISODE_REWARD,
        "The canonical tag that stops trials early. Unless it is a reward, it also ranks them.",
    )
    episodes: int = setting(
        50, "Episodes that a trial's model plays, if it has no comparable score.", at_least=1, at_most=100_000
    )
    goal: Literal["max", "min"] = setting("max", "Which way is better.")
    behavior: str | None = setting(None, "Whose metric counts. Unset, the config's first.")
    early_stopping: EarlyStopping | None = setting(None, "Stops poor trials, by asynchronous successive halving.")
    address: str = setting(LOCAL, "As in `bridge: cluster`. On a cluster, all nodes must share the results folder.")

    def __post_init__(self) -> None:
        require_ray_address(self.address)
        if tags.base_tag(self.metric) is None:
            raise SettingsConflict(
                "metric", f"'{self.metric[:80]}' is no canonical tag.{did_you_mean(self.metric, tags.REGISTRY)}"
            )
        if self.search == "grid" and self.trials:
            raise SettingsConflict(
                "trials", "a grid has one trial per combination. Remove trials, or set search: random."
            )


@dataclass(frozen=True)
class Parameter:
    """A swept parameter has either a list of `choices`, or a range of some `kind` from `low` to `high`."""

    line: int
    choices: tuple[Node, ...] = ()
    kind: str = ""
    low: float = 0
    high: float = 0

    def node(self, drawn: float) -> Node:
        """Return the config value for `drawn`, which is a number in the range or the index of a choice."""
        if self.choices:
            return self.choices[int(drawn)]
        value = int(drawn) if self.kind == "integer" else float(f"{drawn:.4g}")
        return Node(value, self.line, str(value))

    def corners(self) -> list[float]:
        """Return the draws that are checked before the sweep starts: every choice, or both ends of the range."""
        return list(range(len(self.choices))) if self.choices else [self.low, self.high]


@dataclass(frozen=True)
class Sweep:
    """This is a sweep file that has been read, together with the `base` config that its trials change.

    A trial is given to its methods as `drawn`, which maps each swept key to a number or to the index of a choice.
    """

    path: Path
    settings: SweepSettings
    parameters: Mapping[str, Parameter]
    base: Node

    @property
    def config_path(self) -> Path:
        """The path of the base config."""
        return self.path.parent / self.settings.config

    @property
    def behavior(self) -> str | None:
        """The behaviour whose metric counts: the one that the sweep names, or else the config's first."""
        return self.settings.behavior or next(filter(None, behavior_nodes(self.base)), None)

    @property
    def search(self) -> str:
        """The way to choose configs. With only seeds, there is nothing to choose."""
        return "grid" if set(self.parameters) == {SEED} else self.settings.search

    @property
    def config_count(self) -> int:
        """The number of configs that are tried, each with every seed."""
        if self.search == "grid":
            return math.prod(len(each.choices) for key, each in self.parameters.items() if key != SEED)
        return self.settings.trials or 10

    @property
    def seed_count(self) -> int:
        """The number of trials that each config gets."""
        return len(self.parameters[SEED].choices) if SEED in self.parameters else 1

    @property
    def trial_count(self) -> int:
        """The number of training runs in the whole sweep."""
        return self.config_count * self.seed_count

    @property
    def sign(self) -> int:
        """The factor that makes a larger value the better one."""
        return 1 if self.settings.goal == "max" else -1

    @property
    def ranks_models(self) -> bool:
        """Whether trials are ranked by their models' scores, and not by their training curves."""
        return self.settings.metric in (schema.ROLLOUT_EPISODE_REWARD, schema.ROLLOUT_GROUP_REWARD)

    @property
    def playoffs_compare(self) -> bool:
        """Whether every trial's own play-off measures the sweep's reward, in the same scene and lesson."""
        has_lessons = any(len(each["curriculum"]) > 1 for each in self._base_environment().values())
        is_varied = has_lessons or self._keys_touching(ENVIRONMENT) or self._keys_touching(ENV_ARGS)
        return self.settings.metric == schema.ROLLOUT_EPISODE_REWARD and not is_varied

    def shared_scene(self) -> dict[str, Any]:
        """Return `evaluate`'s keywords for the scene of the unchanged config, in its last lessons."""
        parameters = {name: each["curriculum"][-1]["value"] for name, each in self._base_environment().items()}
        scene: dict[str, Any] = {ENVIRONMENT: parameters}
        if self._keys_touching(ENV_ARGS):
            scene["env_args"] = bind_options(self.base, ConfigErrors("the config")).env_settings.env_args or []
        return scene

    def _base_environment(self) -> dict[str, Any]:
        section = self.base.entries().get(ENVIRONMENT, Node(None))
        return as_section(bind_parameters(section, ConfigErrors("the config"))) or {}

    def _keys_touching(self, path: str) -> list[str]:
        """Return the swept keys that lie under this dotted path, or replace a section around it."""
        return [key for key in self.parameters if f"{key}.".startswith(f"{path}.") or path.startswith(f"{key}.")]

    def config_id(self, drawn: Mapping[str, float]) -> str:
        """Return a text that is the same for trials that differ only in their seeds."""
        return repr({key: value for key, value in self.shown(drawn).items() if key != SEED})

    def environment_id(self, drawn: Mapping[str, float]) -> str:
        """Return a text that is the same for trials with the same environment parameters."""
        return repr([drawn[key] for key in self._keys_touching(ENVIRONMENT)])

    def shown(self, drawn: Mapping[str, float]) -> dict[str, Any]:
        """Return a trial's value for each swept key, as the user would write it."""
        return {key: each.node(drawn[key]).plain() for key, each in self.parameters.items()}

    def trial_config(self, drawn: Mapping[str, float]) -> Node:
        """Return the base config with a trial's values set.

        A key is a dotted path. It starts at the top of the config if it names a section, and otherwise in each
        behaviour.
        """
        root, behaviors = (
            self.base,
            [[DEFAULTS] if name is None else ["behaviors", name] for name in behavior_nodes(self.base)],
        )
        for key, parameter in self.parameters.items():
            path = ["env_settings", SEED] if key == SEED else key.split(".")
            for start in [[]] if path[0] in SECTIONS else behaviors:
                root = _with(root, [*start, *path], parameter.node(drawn[key]))
        for start, (name, merged) in zip(behaviors, behavior_nodes(root).items(), strict=True):
            # A swept key is meant on purpose, so `bridge_auto` must not set it aside.
            for key in self.parameters if trainer_type_of(merged) == AUTO else ():
                own_key = key.removeprefix(f"{DEFAULTS}.").removeprefix(f"behaviors.{name}.")
                if tunes_an_algorithm(own_key) and (value := merged.at(own_key)):
                    root = _with(root, [*start, OVERRIDES, *own_key.split(".")], value)
                    root = root.without(".".join([*start, own_key]))
        if any(key.split(".")[-1] == "trainer_type" for key in self.parameters):
            for start, (name, merged) in zip(behaviors, behavior_nodes(root).items(), strict=True):
                own = root.entries()[DEFAULTS] if name is None else root.entries()["behaviors"].entries()[name]
                if hyperparameters := own.entries().get("hyperparameters"):
                    root = _with(root, [*start, "hyperparameters"], _known_to(trainer_type_of(merged), hyperparameters))
        return root

    def trial_text(self, drawn: Mapping[str, float]) -> str:
        """Return a trial's config as YAML."""
        return yaml.safe_dump(self.trial_config(drawn).plain(), sort_keys=False, allow_unicode=True)

    def corner_cases(self) -> list[list[dict[str, float]]]:
        """Return pairs of trials that cover every choice and both ends of every range, with every trainer type.

        Two settings may clash only in some combinations. So one trial of a pair has the other parameters at their first
        values, and one has them at their last.
        """
        corners = {key: parameter.corners() for key, parameter in self.parameters.items()}
        singles = [{key: corner} for key in corners for corner in corners[key]]
        agents = [single for single in singles if next(iter(single)).endswith("trainer_type")] or [{}]
        rests = [{key: each[end] for key, each in corners.items()} for end in (0, -1)]
        return [[rest | agent | single for rest in rests] for agent, single in itertools.product(agents, singles)]


def _with(node: Node, path: list[str], value: Node) -> Node:
    inner = value if len(path) == 1 else _with(node.entries().get(path[0], Node({}, value.line)), path[1:], value)
    return Node({**node.entries(), path[0]: inner}, node.line)


def _known_to(trainer_type: str, hyperparameters: Node) -> Node:
    """Remove the keys that only other trainers have. A key that no trainer has stays, to be reported as a mistake."""
    agents = {name: keys_of(agent.Settings) for name, agent in agent_types().items()}
    if trainer_type not in agents:
        return hyperparameters
    foreign = set(itertools.chain(*agents.values())) - set(agents[trainer_type])
    return Node(
        {key: each for key, each in hyperparameters.entries().items() if key not in foreign}, hyperparameters.line
    )


def _parameter(key: str, node: Node, search: str, errors: ConfigErrors) -> Parameter:
    first = key.split(".")[0]
    if (meant := nearest(first, (SEED, *SECTIONS), cutoff=1)) not in (None, first):
        errors.add(node.line, f"unknown key '{first}'. Did you mean '{meant}'?")
    if isinstance(node.value, list) and node.value:
        return Parameter(node.line, tuple(node.value))
    if key == SEED:
        errors.add(node.line, "seed takes a list, such as [1, 2, 3]. Each config is run with all of them.")
        return INVALID
    kind, ends = next(iter(node.entries().items()), ("", Node(None)))
    if len(node.entries()) != 1 or kind not in RANGES or not isinstance(ends.value, list) or len(ends.value) != 2:
        hint = "" if kind in RANGES else did_you_mean(kind, RANGES)
        forms = f"a list of values, or {{KIND: [LOW, HIGH]}} with one of {', '.join(RANGES)}"
        errors.add(node.line, f"{key} must be {forms}.{hint}")
        return INVALID
    low, high = (read_value(end, int if kind == "integer" else float, key, errors) for end in ends.value)
    if search == "grid":
        errors.add(node.line, f"a grid needs a list of values for {key}. For a range, set search: random or optuna.")
    elif INVALID not in (low, high) and not (0 if kind == "log_uniform" else -math.inf) < low < high:
        errors.add(node.line, f"{key}'s range must rise{', from above 0' if kind == 'log_uniform' else ''}.")
    return Parameter(node.line, (), kind, low, high)


def read_sweep(path: Path) -> Sweep:
    """Read a sweep file and its base config, or raise a ConfigError that lists the mistakes."""
    errors = ConfigErrors(str(path))
    root = parse(read_text(path), errors)
    entries = dict(root.entries())
    searched = entries.pop("parameters", Node(None, root.line))
    settings = bind(Node(entries, root.line), SweepSettings, "a sweep", errors)
    if not searched.entries():
        errors.add(searched.line, "a sweep needs parameters, such as 'hyperparameters.learning_rate: [1e-4, 1e-3]'.")
    search = "" if settings is INVALID else settings.search
    named = {SEED if key == f"env_settings.{SEED}" else key: node for key, node in searched.entries().items()}
    parameters = {key: _parameter(key, node, search, errors) for key, node in named.items()}
    errors.raise_if_any()
    base_errors = ConfigErrors(str(path.parent / settings.config))
    base = parse(read_text(path.parent / settings.config), base_errors)
    base_errors.raise_if_any()
    sweep = Sweep(path, settings, parameters, base)
    if sweep.trial_count > MAX_TRIALS:
        raise ConfigError(f"{path}: this sweep has {sweep.trial_count:,} trials, and the limit is {MAX_TRIALS:,}.")
    return sweep
