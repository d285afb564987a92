"""Who plays in `eval`: an exported model, a run's models, or random play."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from unity_bridge.collecting.policies import OnnxPolicy, Policy, ZeroPolicy
from unity_bridge.collecting.random_policy import RandomPolicy
from unity_bridge.common.errors import SceneError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.export.onnx_model import OnnxModel

log = logging.getLogger(__name__)

RANDOM = "random"  # Users write this word in place of a model's path.


class Contestant(NamedTuple):
    """A `model` for `behavior`, or else for any that it fits. `companion_for` gives the models of the others.

    A run has only companions. Random play has a `generator`, and plays every behaviour.
    """

    model: OnnxModel | None = None
    behavior: str | None = None
    deterministic: bool = False
    companion_for: Callable[[str], OnnxModel | None] = lambda behavior: None
    generator: np.random.Generator | None = None

    @classmethod
    def random(cls, seed: int, behavior: str | None = None) -> "Contestant":
        """Return random play."""
        return cls(behavior=behavior, generator=np.random.default_rng(seed))

    def misfit(self, spec: BehaviorSpec) -> str | None:
        """Say why its own model cannot play this behaviour, or return None if it can."""
        if self.behavior not in (None, spec.name):
            return f"The model is for behaviour '{self.behavior}', and not for '{spec.name}'."
        return None if self.model is None else _misfit(self.model, spec)

    def first_fit(self, specs: Iterable[BehaviorSpec]) -> BehaviorSpec:
        """Return the first behaviour that it can play, or raise SceneError."""
        misfits = {spec: self.misfit(spec) for spec in specs if self.behavior in (None, spec.name)}
        for spec in (spec for spec, misfit in misfits.items() if misfit is None):
            return spec
        raise SceneError(" ".join(map(str, misfits.values())))

    def require_a_part_in(self, team: Iterable[BehaviorSpec]) -> None:
        """Raise SceneError unless it can play some behaviour of a team. An idle opponent would prove nothing."""
        misfits = [self._why_idle(spec) for spec in team]
        if self.generator is None and all(misfits):
            raise SceneError(f"The opponent cannot play the other team. {' '.join(map(str, misfits))}")

    def _model_for(self, spec: BehaviorSpec) -> OnnxModel | None:
        return self.model if self.model and not self.misfit(spec) else self.companion_for(spec.name)

    def _why_idle(self, spec: BehaviorSpec) -> str | None:
        if self.model and self.behavior is None:
            return self.misfit(spec)
        if (model := self._model_for(spec)) is None:
            return self.misfit(spec) or f"It has no model of behaviour '{spec.name}'."
        return _misfit(model, spec)

    def memory_size(self, spec: BehaviorSpec) -> int:
        """Return the size of the memory that it keeps for each agent of this behaviour."""
        return model.memory_size if (model := self._model_for(spec)) else 0

    def policy(self, spec: BehaviorSpec, role: int, state_size: int = 0) -> Policy:
        """Return its policy for a behaviour. One that it has no model for gets actions of zero."""
        if self.generator is not None:
            return RandomPolicy(spec, self.generator, role, state_size)
        if (model := self._model_for(spec)) is None:
            log.info("%s has no model here, so its agents get actions of zero.", spec.name)
        elif misfit := _misfit(model, spec):
            log.warning("%s Its agents get actions of zero.", misfit)
        else:
            return OnnxPolicy(model, spec, self.deterministic and model.can_be_deterministic, role, state_size)
        idle = ZeroPolicy(spec)
        idle.state_size = state_size
        return idle


def _misfit(model: OnnxModel, spec: BehaviorSpec) -> str | None:
    try:
        OnnxPolicy(model, spec, deterministic=False)
    except SceneError as misfit:
        return str(misfit)
    return None
