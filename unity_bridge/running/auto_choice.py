"""Makes `bridge_auto`'s choice for a behaviour, says what it is, and keeps it for a resume."""

import functools
import logging
from typing import Any

from unity_bridge.agents.auto import AutoSettings
from unity_bridge.agents.base import GAMMA_KEY, RATIO_KEY
from unity_bridge.checkpoints.files import newest_of_ours
from unity_bridge.common.errors import ConfigError
from unity_bridge.common.settings import flattened, keys_of
from unity_bridge.config.auto import (
    AUTO,
    ENCODER,
    LAYER_NORM,
    LAYERS,
    NORMALIZE,
    OWN,
    THREADED,
    UNITS,
    given_keys,
    with_method,
)
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.learning.callback import Callback
from unity_bridge.learning.learner import Learner, Plan
from unity_bridge.learning.run import Run
from unity_bridge.learning.updaters.update_ratio import MeasuredRatio, UpdateRatio
from unity_bridge.running import auto_rules
from unity_bridge.running.auto_rules import RandomPlay
from unity_bridge.running.network_defaults import with_network_defaults

log = logging.getLogger(__name__)

# These follow `max_steps`, which a resume may raise, and they do not affect what is learned.
_CHOSEN_ANEW = ("summary_freq", "checkpoint_interval")
# A stored choice that lacks one of these keys was made before it existed, and its networks were built this way.
_IF_NOT_STORED = {LAYER_NORM: False, f"{OWN}.search_for_reward": False, f"{OWN}.critic_norm": "batch"}


class AutoChoice(Callback):
    """Gives each behaviour the settings that its Learner is built with. Other trainers' are those of the config.

    A choice is stored as its `method`, its `reason`, its `values` by dotted key, and whether the scene `is_slow`.
    """

    state_key = "auto"

    def __init__(self, run: Run, on_host_loop: bool = False) -> None:
        self._run, self._on_host_loop = run, on_host_loop
        self._choices: dict[str, dict[str, Any]] = {}
        self._written, self._stored = run.config.settings_for, functools.cache(self._read_stored)

    def needs_random_play(self, spec: BehaviorSpec) -> bool:
        """Tell whether this behaviour must be played for a moment before its method can be chosen."""
        settings = self._written(spec.name)
        is_open = settings.trainer_type == AUTO and auto_rules.may_take_turns(spec, settings)
        return is_open and self._stored(spec.name) is None

    def plan_for(self, spec: BehaviorSpec, play: RandomPlay | None = None) -> Plan:
        """Return the behaviour's settings for this scene. A resumed behaviour keeps what was chosen for it."""
        name, written, play = spec.name, self._written(spec.name), play or RandomPlay()
        if written.trainer_type != AUTO:
            return Plan(with_network_defaults(name, written, self._run))
        method, reason = auto_rules.method_for(spec, written, play)
        stored = self._stored(name)
        if stored is None or ("method" in given_keys(written) and method != stored["method"]):
            stored = {"method": method, "reason": reason, "values": {}, "is_slow": False}
        values = auto_rules.values_for(stored["method"], spec, written, play)
        values |= {key: value for key, value in _IF_NOT_STORED.items() if stored["values"] and key in values}
        values |= {key: value for key, value in stored["values"].items() if key not in _CHOSEN_ANEW}
        choice = self._choices[name] = stored | {"values": values}
        if self._on_host_loop and choice["method"] == "mappo":
            raise ConfigError(f"'{name}' trains with mappo, which needs the direct loop. Give it no stock trainer.")
        settings = with_method(written, choice["method"], values, f"{self._run.config.source}, '{name}'")
        settings = with_network_defaults(name, settings, self._run)
        return Plan(settings, self._ratio_for(spec, settings))

    def _read_stored(self, name: str) -> dict[str, Any] | None:
        """Return the choice in the checkpoint that this behaviour resumes from, if there is one."""
        content = newest_of_ours(self._run.checkpoints_of(name).folder) if self._run.resume else None
        if content is None or self.state_key in content["around"] or content["trainer_type"] != AUTO:
            return content and content["around"].get(self.state_key)
        # When this run began, there was one method, and every key of the config counted.
        own, written = [f"{OWN}.{key}" for key in keys_of(AutoSettings)], self._written(name)
        values = {key: x for key, x in written.set_aside.items() if key in own or not key.startswith(OWN)}
        network = flattened(content["settings"])
        values |= {key: network[key] for key in (NORMALIZE, UNITS, LAYERS, ENCODER) if key in network}
        values[f"{OWN}.critic_units"] = len(content["agent"]["critic.towers.0.layers.0.gain"])
        reason = "the run began with it, when every key of its config counted"
        return {"method": "sac", "reason": reason, "values": values, "is_slow": False}

    def _ratio_for(self, spec: BehaviorSpec, settings: BehaviorSettings) -> UpdateRatio | None:
        if RATIO_KEY not in settings.unset:
            return None
        choice, share = self._choices[spec.name], 1 / len(self._run.config.ours)

        def choose(seconds_per_decision: float) -> float:
            ratio = auto_rules.steps_per_update(spec, settings, share * seconds_per_decision)
            choice["values"][RATIO_KEY] = ratio
            choice["is_slow"] = is_slow = seconds_per_decision >= auto_rules.SLOW_SCENE
            if is_slow and THREADED in settings.unset and not self._on_host_loop:
                effect = "slow scene, which goes on during updates. With that under overrides, a seed fixes the result"
            else:
                effect = f"{'slow' if is_slow else 'fast'} scene"
            log.info("%s: it chose steps_per_update: %g for this %s.", spec.name, ratio, effect)
            return ratio

        return MeasuredRatio(self._run.time_spent, choose)

    def wants_threads(self, learner: Learner) -> bool:
        """Tell whether the players should go on while this behaviour updates, after which a seed fixes nothing."""
        if THREADED not in learner.settings.unset:
            return bool(learner.settings.threaded)
        return self._choices[learner.name]["is_slow"] and RATIO_KEY not in given_keys(self._written(learner.name))

    def on_start(self, learner: Learner) -> None:
        """Print the method, the reason for it and its settings."""
        if (choice := self._choices.get(learner.name)) is None:
            return
        used, given = flattened(learner.settings.as_dict()), given_keys(self._written(learner.name))
        shown = [key for key in dict.fromkeys([*choice["values"], *given]) if key in used]
        words = [f"{key.rpartition('.')[2]}: {str(used[key]).lower()}" for key in shown]
        words += ["gamma by the episodes' length"] * (GAMMA_KEY in learner.settings.unset)
        log.info("%s: %s trains it with %s, because %s.", learner.name, AUTO, choice["method"], choice["reason"])
        log.info("%s: its settings are %s.", learner.name, ", ".join(words))

    def state_dict(self, learner: Learner) -> dict[str, Any] | None:
        """Return the behaviour's choice."""
        return self._choices.get(learner.name)
