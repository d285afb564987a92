"""GAIL as its paper has it (Ho and Ermon 2016): a policy-gradient learner on a discriminator's reward.

The learner is PPO, and the discriminator is `rewards/gail.py`, which `reward_signals: gail` opens to any agent.
"""

from unity_bridge.agents.ppo import PPO


class GAIL(PPO):
    needs_signal = "gail"
