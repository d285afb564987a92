"""This module translates ML-Agents' statistics into the canonical schema, for both live and finished runs."""

import math
import re
from collections.abc import Mapping

from unity_bridge.metrics import schema, tags
from unity_bridge.metrics.user_names import UserNames

REWARD = "Environment/Cumulative Reward"
GROUP_REWARD = "Environment/Group Cumulative Reward"
LENGTH = "Environment/Episode Length"
LESSON_PREFIX = "Environment/Lesson Number/"
POLICY_LOSS = "Losses/Policy Loss"
VALUE_LOSS = "Losses/Value Loss"
CONTINUOUS_ALPHA = "Policy/Continuous Entropy Coeff"
DISCRETE_ALPHA = "Policy/Discrete Entropy Coeff"
NOT_STATISTICS = ("Is Training", "Step")

CURRENT_NAMES = {
    REWARD: schema.ROLLOUT_EPISODE_REWARD,
    LENGTH: schema.ROLLOUT_EPISODE_LENGTH,
    GROUP_REWARD: schema.ROLLOUT_GROUP_REWARD,
    POLICY_LOSS: schema.LOSS_ACTOR,
    VALUE_LOSS: schema.LOSS_CRITIC,
    CONTINUOUS_ALPHA: schema.SAC.ALPHA_VALUE,
    DISCRETE_ALPHA: schema.POLICY_ALPHA_DISCRETE,
    "Policy/Learning Rate": schema.TRAIN_LR,
    "Policy/Entropy": schema.POLICY_ENTROPY,
    "Policy/Extrinsic Value Estimate": schema.VALUE_MEAN,
    "Policy/Beta": schema.A2C.ENTROPY_BETA,
    "Policy/Epsilon": schema.TRAIN_CLIP_RANGE,
    "Losses/Q1 Loss": schema.SAC.LOSS_Q1,
    "Losses/Q2 Loss": schema.SAC.LOSS_Q2,
    "Losses/Baseline Loss": schema.LOSS_BASELINE,
    "Losses/Pretraining Loss": schema.LOSS_CLONING,
    "Losses/Curiosity Forward Loss": schema.LOSS_CURIOSITY_FORWARD,
    "Losses/Curiosity Inverse Loss": schema.LOSS_CURIOSITY_INVERSE,
    "Losses/RND Loss": schema.LOSS_RND,
    "Losses/GAIL Loss": schema.GAIL.LOSS_DISCRIMINATOR,
    "Losses/GAIL KL Loss": schema.LOSS_VAIL_KL,
    "Policy/GAIL Beta": schema.TRAIN_VAIL_BETA,
    "Policy/GAIL Grad Mag Loss": schema.LOSS_GRADIENT_PENALTY,
    "Policy/GAIL Expert Estimate": schema.DIAG_EXPERT_ESTIMATE,
    "Policy/GAIL Policy Estimate": schema.DIAG_POLICY_ESTIMATE,
    "Self-play/ELO": schema.DIAG_ELO,
}
SAC_NAMES = {
    POLICY_LOSS: schema.LOSS_POLICY,
    VALUE_LOSS: schema.LOSS_VALUE,
    "Policy/Extrinsic Value": schema.VALUE_MEAN,
    "Policy/Entropy Coeff": schema.SAC.ALPHA_VALUE,  # ML-Agents used this name before it had hybrid actions.
}
_PER_SIGNAL = re.compile(r"Policy/(Extrinsic|Curiosity|Gail|GAIL|Rnd|RND) (Reward|Value( Estimate)?|Baseline Estimate)")
_SIGNAL_FAMILIES = {
    "Reward": schema.ROLLOUT_SIGNAL_REWARD,
    "Value": schema.VALUE_SIGNAL_MEAN,
    "Value Estimate": schema.VALUE_SIGNAL_MEAN,
    "Baseline Estimate": schema.VALUE_BASELINE_MEAN,
}


def signal_names(signal: str) -> dict[str, str]:
    """Map ML-Agents' names for the statistics of one reward signal to their tags."""
    kinds = ("Reward", "Value Estimate")
    return {f"Policy/{signal.capitalize()} {kind}": tags.member(_SIGNAL_FAMILIES[kind], signal) for kind in kinds}


class Translator:
    """This translates one behaviour's statistics. It must know of SAC, whose loss names mean other quantities."""

    def __init__(self, *, sac: bool, names: UserNames | None = None) -> None:
        self._table = {**CURRENT_NAMES, **SAC_NAMES} if sac else dict(CURRENT_NAMES)
        self._names = names or UserNames()
        self._has_continuous_actions = True

    def without_continuous_actions(self) -> None:
        """Report the discrete actions' temperature as `policy/alpha`, because it is the only one."""
        self._has_continuous_actions = False
        self._table[DISCRETE_ALPHA] = schema.SAC.ALPHA_VALUE

    def tag(self, key: str) -> str:
        """Return the tag for one of ML-Agents' names. An unknown name counts as the scene's own statistic."""
        if key in self._table:
            return self._table[key]
        if key.startswith(LESSON_PREFIX):
            return self._names.tag(schema.TRAIN_LESSON, key.removeprefix(LESSON_PREFIX))
        if key == "Environment/Lesson":  # Old versions had one curriculum for all parameters.
            return self._names.tag(schema.TRAIN_LESSON, "all")
        if match := _PER_SIGNAL.fullmatch(key):
            return self._names.tag(_SIGNAL_FAMILIES[match[2]], match[1].lower())
        return self._names.tag(schema.DIAG_ENV, key)

    def scalars(self, stats: Mapping[str, float], step: int) -> dict[str, float]:
        """Return one summary's values by tag, together with the total steps and the reward per step."""
        if math.isnan(stats.get(CONTINUOUS_ALPHA, 0.0)):
            self.without_continuous_actions()
        unused = set(NOT_STATISTICS)
        if not self._has_continuous_actions:
            unused.add(CONTINUOUS_ALPHA)
        if math.isnan(stats.get(DISCRETE_ALPHA, 0.0)):
            unused.add(DISCRETE_ALPHA)
        # If two names have the same snake case, sorting gives the plain tag to the same one in every run.
        scalars = {self.tag(key): float(stats[key]) for key in sorted(stats) if key not in unused}
        if LENGTH in stats:
            scalars[schema.ROLLOUT_EPISODE_LENGTH] += 1  # ML-Agents leaves out an episode's last decision.
            if REWARD in stats:
                reward = stats[REWARD] + stats.get(GROUP_REWARD, 0.0)
                scalars[schema.ROLLOUT_REWARD_PER_STEP] = reward / scalars[schema.ROLLOUT_EPISODE_LENGTH]
        scalars[schema.ROLLOUT_TOTAL_STEPS] = step
        return scalars
