"""GAIL (Ho and Ermon 2016) trains a policy-gradient learner on a discriminator's reward.

The learner is PPO, and the discriminator is `rewards/gail.py`, which `reward_signals: gail` opens to any agent.
"""

from unity_bridge.agents.ppo import PPO


class GAIL(PPO):
    """GAIL is PPO that requires a `gail` entry under `reward_signals`."""

    needs_signal = "gail"
