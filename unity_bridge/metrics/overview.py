"""This module lists the most useful charts. TensorBoard's overview and the report both draw them."""

from typing import NamedTuple

from unity_bridge.metrics import schema


class Chart(NamedTuple):
    """A chart draws one tag. `reading` tells the user how to interpret it."""

    section: str
    title: str
    tag: str
    reading: str


CHARTS = (
    Chart(
        "Is it learning?",
        "Reward per episode",
        schema.ROLLOUT_EPISODE_REWARD,
        "It should rise and then level off. A model often scores above it, because training explores.",
    ),
    Chart(
        "Is it learning?",
        "Reward per step",
        schema.ROLLOUT_REWARD_PER_STEP,
        "This is the curve to read where episodes are very long, or never end.",
    ),
    Chart(
        "Is it learning?",
        "Episode length",
        schema.ROLLOUT_EPISODE_LENGTH,
        "It rises where the task is to survive, and falls where it is to arrive. A flat line is Max Step.",
    ),
    Chart(
        "Is it healthy?",
        "Entropy",
        schema.POLICY_ENTROPY,
        "How random the actions are. It should fall slowly; a sudden fall before the reward rises ends exploration.",
    ),
    Chart(
        "Is it healthy?",
        "Value estimate",
        schema.VALUE_MEAN,
        "The reward that the agent expects from here on. It should follow the reward, and not run away from it.",
    ),
    Chart(
        "Is it healthy?",
        "Steps per second",
        schema.DIAG_STEPS_PER_SECOND,
        "The speed of Unity and the trainer together. It says nothing of what is learned.",
    ),
    Chart(
        "Evaluation, teams and self-play",
        "Reward in evaluation",
        schema.EVAL_EPISODE_REWARD,
        "With the most likely actions. Far below the training reward, it means that the agent relies on chance.",
    ),
    Chart(
        "Evaluation, teams and self-play",
        "Group reward",
        schema.ROLLOUT_GROUP_REWARD,
        "What a team earns together. In a team scene this is the curve that should rise.",
    ),
    Chart(
        "Evaluation, teams and self-play",
        "Rating",
        schema.DIAG_RATING,
        "Skill against fixed players, where random play is 0. Under self-play this is the curve that should rise.",
    ),
    Chart(
        "Evaluation, teams and self-play",
        "Elo",
        schema.DIAG_ELO,
        "Skill against its recent selves. It can rise or sink without any change of skill, so trust the rating more.",
    ),
)
