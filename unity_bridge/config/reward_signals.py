"""This module declares the keys under `reward_signals`."""

from dataclasses import dataclass

from unity_bridge.agents.base import EXTRINSIC, Signal
from unity_bridge.agents.rewards.base import LearnedRewardSettings, doubts_of_strength
from unity_bridge.agents.rewards.curiosity import CuriositySettings
from unity_bridge.agents.rewards.gail import GAILSettings
from unity_bridge.agents.rewards.rnd import RNDSettings
from unity_bridge.common.settings import setting


@dataclass(frozen=True)
class ExtrinsicSettings:
    """These settings give the discount and the weight of the scene's own reward."""

    gamma: float = setting(0.99, "Discount per decision.", at_least=0, at_most=1)
    strength: float = setting(1.0, "Weight of the scene's reward.")

    def doubts(self) -> dict[str, str]:
        """Return a warning by key for each value that is unusual but trains."""
        return doubts_of_strength(self.strength)


@dataclass(frozen=True)
class RewardSignals:
    """These are the rewards that a behaviour maximises. If none is named, the scene's own reward is used."""

    extrinsic: ExtrinsicSettings | None = setting(
        None, "The scene's own reward. As in ML-Agents, it is off if only other signals are named."
    )
    gail: GAILSettings | None = setting(None, "A reward for resembling demonstrations.")
    curiosity: CuriositySettings | None = setting(None, "A reward for outcomes that the agent cannot predict.")
    rnd: RNDSettings | None = setting(None, "A reward for observations that are new.")

    def __post_init__(self) -> None:
        if self.extrinsic is None and not self.learned():
            object.__setattr__(self, EXTRINSIC, ExtrinsicSettings())

    def learned(self) -> dict[str, LearnedRewardSettings]:
        """Return the settings of the learned rewards that are turned on, by name."""
        named = {"gail": self.gail, "curiosity": self.curiosity, "rnd": self.rnd}
        return {name: settings for name, settings in named.items() if settings is not None}

    def signals(self) -> tuple[Signal, ...]:
        """Return the name, discount and strength of each reward that is turned on, the scene's own first."""
        scene = [Signal(EXTRINSIC, self.extrinsic.gamma, self.extrinsic.strength)] if self.extrinsic else []
        return (*scene, *(settings.signal(name) for name, settings in self.learned().items()))
