"""The canonical metric schema has one name per quantity, and one axis, `env_step`.

The tiers and the algorithms' classes are TensorAeroSpace's documented schema. The tags marked
"Unity Bridge" are our additions for what ML-Agents reports beyond it.
"""

from unity_bridge.metrics.tags import register_tag

AXIS = "env_step"


def _mandatory(tag: str, meaning: str) -> str:
    return register_tag(tag, meaning, tier=1)


def _common(tag: str, meaning: str) -> str:
    return register_tag(tag, meaning, tier=2)


def _of(owner: str, tag: str, meaning: str) -> str:
    return register_tag(tag, meaning, tier=3, owner=owner)


def _ours(tag: str, meaning: str) -> str:
    return register_tag(tag, meaning, tier=2, owner="Unity Bridge")


ROLLOUT_EPISODE_REWARD = _mandatory(
    "rollout/episode_reward", "Mean undiscounted reward of the window's finished episodes"
)
ROLLOUT_EPISODE_LENGTH = _mandatory("rollout/episode_length", "Their mean length in decisions")
ROLLOUT_TOTAL_STEPS = _mandatory("rollout/total_steps", "Agent decisions so far, over all players")
TRAIN_UPDATES = _mandatory("train/updates", "Gradient steps so far")
TRAIN_LR = _mandatory("train/lr", "Learning rate")

LOSS_ACTOR = _common("loss/actor", "Actor loss of a policy-gradient or ADP method")
LOSS_CRITIC = _common("loss/critic", "Critic loss of an actor-critic")
LOSS_ENTROPY = _common("loss/entropy", "The entropy term as it enters the loss")
LOSS_VALUE = _common("loss/value", "A separate value loss: DDPG's critic, stock SAC's V")
LOSS_POLICY = _common("loss/policy", "Actor loss of SAC, DSAC and DDPG")
TRAIN_REPLAY_SIZE = _common("train/replay_size", "Transitions in replay")
POLICY_ENTROPY = _common("policy/entropy", "Before squashing: mean over continuous actions, sum over branches")
POLICY_ACTION_STD = _common("policy/action_std", "Deviation of the unsquashed continuous actions")
POLICY_ACTION_ABS_MEAN = _common("policy/action_abs_mean", "Mean size of the continuous actions in Unity's range")
VALUE_MEAN = _common("value/mean", "Mean value estimate of the scene's reward")
VALUE_TD_TARGET = _common("value/td_target_mean", "Mean target of the critic")
VALUE_TD_ERROR_MEAN = _common("value/td_error_mean", "Target minus prediction: mean")
VALUE_TD_ERROR_MAX = _common("value/td_error_max", "Target minus prediction: largest")
VALUE_TD_ERROR_MIN = _common("value/td_error_min", "Target minus prediction: smallest")
DIAG_TERMINATED_COUNT = _common("diagnostics/terminated_count", "Episodes of the window that truly ended")
DIAG_TRUNCATED_COUNT = _common("diagnostics/truncated_count", "Episodes of the window that Unity interrupted")
EVAL_EPISODE_REWARD = _common("eval/episode_reward", "Mean reward of evaluation episodes")
EVAL_EPISODE_LENGTH = _common("eval/episode_length", "Mean length of evaluation episodes")

MANDATORY = (ROLLOUT_EPISODE_REWARD, ROLLOUT_EPISODE_LENGTH, ROLLOUT_TOTAL_STEPS, TRAIN_UPDATES, TRAIN_LR)
MANDATORY_WITH_EVALUATION = (EVAL_EPISODE_REWARD, EVAL_EPISODE_LENGTH)

ROLLOUT_EPISODES = _ours("rollout/episodes", "Episodes finished in the window")
ROLLOUT_REWARD_STD = _ours("rollout/episode_reward_std", "Deviation of their rewards")
ROLLOUT_REWARD_PER_STEP = _ours(
    "rollout/reward_per_step", "Mean reward per decision, a group's included. Stock trainers: of finished episodes only"
)
ROLLOUT_GROUP_REWARD = _ours("rollout/group_reward", "Mean group reward per episode")
EVAL_GROUP_REWARD = _ours("eval/group_reward", "Mean group reward of evaluation episodes")
ROLLOUT_SIGNAL_REWARD = _ours("rollout/signal_reward/<name>", "Mean reward per episode from one reward signal")
VALUE_SIGNAL_MEAN = _ours("value/signal_mean/<name>", "Mean value estimate of a learned reward signal")
VALUE_BASELINE_MEAN = _ours("value/baseline_mean/<name>", "Mean of POCA's counterfactual baseline, per signal")
LOSS_BASELINE = _ours("loss/baseline", "Loss of POCA's baseline")
LOSS_CLONING = _ours("loss/cloning", "Behavioural cloning loss")
LOSS_CURIOSITY_FORWARD = _ours("loss/curiosity_forward", "Loss of curiosity's forward model")
LOSS_CURIOSITY_INVERSE = _ours("loss/curiosity_inverse", "Loss of curiosity's inverse model")
LOSS_MODEL = _ours("loss/model", "Loss of ADP's plant model")
LOSS_RND = _ours("loss/rnd", "Loss of the RND predictor")
LOSS_GRADIENT_PENALTY = _ours("loss/gradient_penalty", "The discriminator's gradient penalty")
LOSS_VAIL_KL = _ours("loss/vail_kl", "KL term of the discriminator's bottleneck")
POLICY_ALPHA_DISCRETE = _ours("policy/alpha_discrete", "Temperature of the branches if there are both kinds of action")
TRAIN_CLIP_RANGE = _ours("train/clip_range", "PPO's clip range")
TRAIN_SEARCH = _ours("train/search", "Strength of the search for a rare reward, from 1 down to 0")
TRAIN_VAIL_BETA = _ours("train/vail_beta", "Weight of the discriminator's bottleneck")
TRAIN_LESSON = _ours("train/lesson/<name>", "Current lesson of an environment parameter")
DIAG_ELO = _ours("diagnostics/elo", "Self-play rating")
DIAG_RATING = _ours("diagnostics/rating", "Rating against fixed players, on Elo's scale, where random play is 0")
DIAG_UNTRAINED_RATING = _ours("diagnostics/untrained_rating", "That rating of the weights that the run began with")
DIAG_GAIN_COUNT = _ours("diagnostics/gain_count", "Episodes of the window that truly ended, with a last large reward")
DIAG_LOSS_COUNT = _ours("diagnostics/loss_count", "Episodes of the window that truly ended, with a last large penalty")
DIAG_OLD_LESSON_COUNT = _ours("diagnostics/old_lesson_count", "Episodes of the window that began in an earlier lesson")
DIAG_WINNER_REWARD = _ours("diagnostics/winner_reward", "Under self-play: mean last reward of the side that won")
DIAG_EXPERT_ESTIMATE = _ours("diagnostics/expert_estimate", "Mean discriminator output on expert steps")
DIAG_POLICY_ESTIMATE = _ours("diagnostics/policy_estimate", "Mean discriminator output on policy steps")
DIAG_ENV = _ours("diagnostics/env/<name>", "A scene's own StatsRecorder value, in its own aggregation")
DIAG_SKIPPED_UPDATES = _ours("diagnostics/skipped_updates", "Gradient steps skipped so far for being non-finite")
DIAG_POLICY_LAG = _ours("diagnostics/policy_lag", "Threaded or on a cluster: mean rounds of updates since acting")
DIAG_STALE_STEPS = _ours("diagnostics/stale_steps", "Decisions of the window that were too old to learn from")
DIAG_STEPS_PER_SECOND = _ours("diagnostics/steps_per_second", "Steps per second of wall time in the window")
DIAG_WAITING_SHARE = _ours("diagnostics/waiting_share", "Share of the window spent waiting for Unity")
DIAG_ACTING_SHARE = _ours("diagnostics/acting_share", "Share of the window spent choosing actions")
DIAG_UPDATING_SHARE = _ours("diagnostics/updating_share", "Share of the window spent updating the networks")
DIAG_EVALUATING_SHARE = _ours("diagnostics/evaluating_share", "Share of the window spent on evaluation's episodes")


class PPO:
    """These tags describe PPO's updates and the spread of its episode rewards."""

    APPROX_KL = _of("PPO", "diagnostics/approx_kl", "Estimated KL divergence from the acting policy")
    CLIP_FRACTION = _of("PPO", "diagnostics/clip_fraction", "Share of ratios outside the clip range")
    EXPLAINED_VARIANCE = _of(
        "PPO", "diagnostics/explained_variance", "1 - Var(returns - V) / Var(returns), before the update"
    )
    REWARD_MEDIAN = _of("PPO", "rollout/episode_reward_median", "Median reward of the window's episodes")
    REWARD_P10 = _of("PPO", "rollout/episode_reward_p10", "Their 10th percentile")
    REWARD_P90 = _of("PPO", "rollout/episode_reward_p90", "Their 90th percentile")
    LOSS_AUXILIARY = _of("PPO", "loss/auxiliary", "Loss of an auxiliary task")


class SAC:
    """These tags describe SAC's two critics and its entropy temperature."""

    LOSS_Q1 = _of("SAC", "loss/q1", "Loss of the first critic")
    LOSS_Q2 = _of("SAC", "loss/q2", "Loss of the second critic")
    LOSS_ALPHA = _of("SAC", "loss/alpha", "Loss of the temperature")
    ALPHA_VALUE = _of("SAC", "policy/alpha", "Temperature; of the continuous actions if there are both kinds")
    Q_MEAN = _of("SAC", "value/q_mean", "Mean Q of the replayed actions")
    LOG_PI_MEAN = _of("SAC", "policy/log_pi_mean", "Mean log-probability of the policy's actions")


class DSAC(SAC):
    """DSAC has SAC's tags, and two for the losses that keep its actions smooth."""

    CAPS_SPATIAL = _of("DSAC", "loss/caps_spatial", "Change of the policy's mean under a perturbed state")
    CAPS_TEMPORAL = _of("DSAC", "loss/caps_temporal", "Change of the policy's mean to the next state")


class AUTO(SAC):
    """`bridge_auto` has SAC's tags, and two for its discount and its critics' range."""

    GAMMA = _ours("train/gamma", "The discount of `bridge_auto`")
    CLIPPED_TARGETS = _ours("diagnostics/clipped_targets", "Share of its critics' targets that fell off their scale")


class DQN:
    """These tags describe DQN's Q values, exploration, replay and target network."""

    LOSS_Q = _of("DQN", "loss/q", "Q-learning loss")
    Q_PRED_SA_MEAN = _of("DQN", "value/q_pred_mean", "Mean Q of the replayed actions")
    Q_TARGET_SA_MEAN = _of("DQN", "value/q_target_mean", "Mean Q target")
    EPSILON = _of("DQN", "train/epsilon", "Chance of a random action")
    PER_BETA = _of("DQN", "train/per_beta", "Exponent of prioritised replay's weights")
    TARGET_UPDATE = _of("DQN", "train/target_update", "Target-network updates so far")


class DDPG:
    """DDPG writes tiers 1 and 2 only."""


class A2C:
    """These tags describe A2C's advantages, values and entropy bonus."""

    ADVANTAGE_MEAN = _of("A2C", "value/advantage_mean", "Mean advantage")
    ADVANTAGE_STD = _of("A2C", "value/advantage_std", "Deviation of the advantages")
    ADVANTAGE_NORMALIZED_MEAN = _of("A2C", "value/advantage_normalized_mean", "Mean advantage after normalisation")
    VALUE_BEFORE_UPDATE = _of("A2C", "value/before_update_mean", "Mean value estimate before the update")
    ENTROPY_BETA = _of("A2C", "policy/entropy_beta", "Weight of the entropy bonus")


class ADP:
    """These tags describe the adaptive critics, which are methods of adaptive dynamic programming."""

    DHP_PHASE_EPISODE = _of("ADP", "train/dhp_phase_episode", "Episodes finished in the current critic or actor phase")
    LOSS_ACTOR_HDP = _of("ADP", "loss/actor_hdp", "Actor loss of HDP")
    LOSS_ACTOR_GDHP = _of("ADP", "loss/actor_adgdhp", "Actor loss of ADDHP and ADGDHP")
    LOSS_CRITIC_HDP = _of("ADP", "loss/critic_hdp", "Critic loss of HDP")
    LOSS_CRITIC_GDHP = _of("ADP", "loss/critic_gdhp", "Critic loss of GDHP, ADDHP and ADGDHP")
    LOSS_CRITIC_LAMBDA = _of("ADP", "loss/critic_lambda", "Loss on the costate dJ/dx")


class ADHDP:
    """These tags show which of ADHDP's networks is learning, and how often its actions saturate."""

    DO_CRITIC = _of("ADHDP", "train/do_critic", "1 while the critic learns")
    DO_ACTOR = _of("ADHDP", "train/do_actor", "1 while the actor learns")
    ACTION_SAT_FRAC = _of("ADHDP", "policy/action_sat_frac", "Share of actions at or past 0.98 of the bound")


class GAIL:
    """These tags describe how well GAIL's discriminator tells the policy from the demonstrations."""

    LOSS_DISCRIMINATOR = _of("GAIL", "loss/discriminator", "Loss of the discriminator")
    LOSS_GENERATOR = _of("GAIL", "loss/generator", "The policy's loss against the discriminator")
    EXPERT_ACCURACY = _of("GAIL", "diagnostics/expert_accuracy", "Share of expert steps classed as expert")
    POLICY_ACCURACY = _of("GAIL", "diagnostics/policy_accuracy", "Share of policy steps classed as policy")


REWARD_PERCENTILES = {10: PPO.REWARD_P10, 50: PPO.REWARD_MEDIAN, 90: PPO.REWARD_P90}
