"""Distributional soft actor-critic (Ma et al. 2020): SAC with twin implicit-quantile critics (Dabney et al. 2018).

The actor maximises a distorted expectation of the return, and CAPS (`smoothness.py`) keeps its mean smooth.
Departures: a batch shares its quantile fractions, one from each equal interval; and with `n_step`, CAPS's temporal term
spans that many decisions.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from unity_bridge.agents.base import Measurements
from unity_bridge.agents.off_policy import ReplayBatch
from unity_bridge.agents.sac import SAC, ActionSample, SACSettings
from unity_bridge.agents.smoothness import distance, nearby
from unity_bridge.common.settings import SettingsConflict, setting, with_default
from unity_bridge.metrics import schema

Risk = Literal["neutral", "cvar", "wang", "cpw"]
USUAL_LEVELS = {"neutral": 0.0, "cvar": 0.25, "wang": -0.75, "cpw": 0.71}


def distorted(fractions: Tensor, risk: Risk, level: float) -> Tensor:
    """Map uniform quantile fractions to the ones that an actor with this attitude to risk averages over."""
    if risk == "cvar":  # Only the worst share of outcomes counts.
        return fractions * level
    if risk == "wang":
        return torch.special.ndtr(torch.special.ndtri(fractions) + level)
    if risk == "cpw":  # This is Tversky and Kahneman's probability weighting.
        return fractions**level / (fractions**level + (1 - fractions) ** level) ** (1 / level)
    return fractions


@dataclass(frozen=True)
class DSACSettings(SACSettings):
    """These settings add quantiles, an attitude to risk and action smoothing to SAC's."""

    steps_per_update: float = with_default(SACSettings, "steps_per_update", 4.0)
    init_entcoef: float = with_default(SACSettings, "init_entcoef", 0.1)
    num_quantiles: int = setting(8, "Quantiles drawn per estimate.", at_least=1, at_most=256)
    huber_kappa: float = setting(0.1, "Errors below this share of the returns' size are squared.", above=0)
    risk: Risk = setting("neutral", "How the actor weighs outcomes.")
    risk_level: float | None = setting(
        None,
        "`cvar`: the worst share that counts (0.25). `wang`: below 0 is cautious (-0.75). `cpw`: its exponent (0.71).",
    )
    caps_spatial: float = setting(
        0.02, "Without `smoothness`: weight of the change in action under a perturbed observation.", at_least=0
    )
    caps_temporal: float = setting(
        0.02, "Without `smoothness`: weight of the change in action to the next observation.", at_least=0
    )
    caps_noise: float = setting(
        0.05, "Deviation of that perturbation, on vector sensors after `normalize`.", at_least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.risk in ("cvar", "cpw") and not 0 < self.level <= 1:
            raise SettingsConflict("risk_level", f"with risk: {self.risk}, risk_level must be above 0 and at most 1.")

    @property
    def level(self) -> float:
        """The `risk_level`, or the usual one for the chosen `risk` if it is unset."""
        return USUAL_LEVELS[self.risk] if self.risk_level is None else self.risk_level


class DSAC(SAC):
    """DSAC is SAC whose critics learn quantiles of the return, so that the actor can avoid or seek risk."""

    Settings = DSACSettings
    settings: DSACSettings
    has_quantiles = True

    def _fractions(self) -> Tensor:
        count = self.settings.num_quantiles
        return (torch.arange(count, device=self.device) + torch.rand(count, device=self.device)) / count

    def later_values(self, batch: ReplayBatch, draw: ActionSample) -> Tensor:
        """Return the lower of the two target critics' quantiles at the next observation, [rows, quantiles]."""
        # A choice is sampled: the mean of several actions' quantiles is not a quantile of their mixture.
        choices = self.one_hot(draw.policy.branches.sample()) if draw.policy.branches else draw.chances
        critic = self.target.network
        return critic(critic.features(batch.later), draw.continuous, choices, self._fractions()).amin(dim=0)

    def critic_errors(self, features: Tensor, batch: ReplayBatch, target: Tensor) -> tuple[Tensor, Tensor]:
        """Return each critic's quantile Huber loss and its mean Q, both [2, rows].

        The loss is |tau - [u < 0]| Huber(u) / kappa, averaged over all pairs of a quantile and a target.
        """
        fractions, kappa = self._fractions(), self.settings.huber_kappa
        quantiles = self.critic(features, batch.action.continuous, self.one_hot(batch.action.discrete), fractions)
        errors = target[None, :, None, :] - quantiles[..., None]  # [2, rows, quantiles, targets]
        huber = torch.nn.functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=kappa)
        losses = (fractions[:, None] - (errors < 0).float()).abs() * huber
        return losses.mean(dim=(2, 3)), quantiles.mean(dim=2)

    def q_value(self, features: Tensor, draw: ActionSample) -> Tensor:
        """Return the risk-weighted value that the actor maximises, [rows]."""
        fractions = distorted(self._fractions(), self.settings.risk, self.settings.level)
        return self.critic(features, draw.continuous, draw.chances, fractions).mean(dim=2).amin(dim=0)

    def penalties(self, batch: ReplayBatch, draw: ActionSample) -> tuple[Tensor | float, Measurements]:
        """Return the penalty of `smoothness` if that is set. Otherwise return CAPS's, and its two parts by tag."""
        settings, actor = self.settings, self.actor
        if settings.smoothness or draw.policy.gaussian is None:
            return super().penalties(batch, draw)
        others = nearby(actor, batch.now, settings.caps_noise), batch.later
        spatial, temporal = (distance(actor, draw.policy, actor(each)).mean() for each in others)
        penalty = settings.caps_spatial * spatial + settings.caps_temporal * temporal
        return penalty, {schema.DSAC.CAPS_SPATIAL: spatial, schema.DSAC.CAPS_TEMPORAL: temporal}
