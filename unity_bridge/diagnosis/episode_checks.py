"""Checks a scene's rewards, and how its episodes end. The checks of stock trainers share the first three warnings."""

from collections.abc import Iterator

import numpy as np

from unity_bridge.diagnosis.episodes import EpisodeStats
from unity_bridge.diagnosis.findings import Setup, Sign, note_if_flat, warning

EPISODES_NO_REWARD, DECISIONS_NO_REWARD = 50, 20_000
EPISODES_ALIKE, DECISIONS_ALIKE = 100, 10_000
LONGEST_USUAL, LONG = 5000, 500  # These count decisions. Unity's scenes have a Max Step of up to 5,000.
FEWEST_EPISODES = 50
_SPARSE_ADVICE = "make the start easier with a curriculum, add demonstrations, or add the curiosity reward."


def no_reward(decisions: int) -> Sign:
    """Return the warning that every reward has been 0."""
    return warning(
        "no-reward",
        f"every reward has been 0 for {decisions:,} decisions, so there is nothing to learn from. Play the scene by "
        f"Heuristic, and see whether AddReward is reached. If the reward is only rare, {_SPARSE_ADVICE}",
    )


def same_reward(reward: float, length: float, decisions: int) -> Sign:
    """Return the warning that all episodes have had the same length and the same reward."""
    return warning(
        "same-reward",
        f"for {decisions:,} decisions, every episode has lasted {length:.0f} and earned {reward:.4g}, so no action is "
        "better than another. Play the scene by Heuristic, and see whether the goal's AddReward is reached (tags, Is "
        f"Trigger, a Rigidbody). If the goal is only hard to find, {_SPARSE_ADVICE}",
    )


def endless_episodes(how_long: str) -> Sign:
    """Return the warning that no episode has ended. `how_long` completes that sentence."""
    return warning(
        "endless-episodes",
        f"no episode has ended {how_long}. An agent that is stuck then stays stuck, and no model can be scored. Set "
        "Max Step on the Agent, or call EndEpisode.",
    )


def check_episodes(episodes: EpisodeStats, setup: Setup, is_fresh: bool) -> Iterator[Sign]:
    """Yield signs of missing, constant or late rewards, and of episodes that end oddly or never.

    Endless or identical episodes count only if the policy began untrained (`is_fresh`). A trained one may simply have
    mastered the scene.
    """
    count, decisions = len(episodes.first), episodes.decisions
    has_waited = decisions >= DECISIONS_NO_REWARD or count >= EPISODES_NO_REWARD or decisions >= setup.max_steps >= 2000
    if has_waited and episodes.has_explored and not (episodes.has_reward or setup.has_other_teacher):
        yield no_reward(decisions)
    is_overdue = episodes.longest > (LONG if 2 * decisions >= setup.max_steps else LONGEST_USUAL)
    if not count and is_fresh and is_overdue:
        yield endless_episodes(f"in {decisions:,} decisions, of which one agent has made {episodes.longest:,}")
    if count < FEWEST_EPISODES:
        return
    lengths, rewards, last_rewards, terminated = map(np.array, zip(*episodes.first, strict=True))
    if is_fresh and episodes.has_reward and not setup.has_other_teacher and not setup.plays_itself:
        # An episode that began at a reset may be one decision short, and lack that decision's reward.
        are_alike = np.ptp(lengths) <= 1 and np.ptp(rewards[lengths == lengths.max()]) <= 1e-4 * np.abs(rewards).max()
        if are_alike and count >= EPISODES_ALIKE and lengths.sum() >= DECISIONS_ALIKE:
            yield same_reward(float(np.median(rewards)), float(np.median(lengths)), int(lengths.sum()))
    yield from _odd_endings(lengths, terminated)
    comes_last = np.abs(last_rewards).sum() > 0.5 * np.abs(rewards).sum()
    if setup.gamma is not None and comes_last and (left := setup.gamma ** lengths.mean()) < 0.05:
        yield note_if_flat(
            "late-reward",
            f"most reward comes as an episode ends, after {lengths.mean():.0f} decisions, and gamma: {setup.gamma:g} "
            f"leaves {left:.1%} of it for the first. Raise gamma and time_horizon, or the Decision Period.",
        )


def _odd_endings(lengths: np.ndarray, terminated: np.ndarray) -> Iterator[Sign]:
    at_once, soon = (lengths == 1).mean(), ((lengths > 1) & (lengths <= 4)).mean()
    if 0.3 <= at_once < 1 and at_once >= 5 * soon and (usual := lengths[lengths > 1].mean()) >= 10:
        yield warning(
            "instant-endings",
            f"{at_once:.0%} of episodes end at their first decision, while the others last {usual:.0f}. Check that "
            "OnEpisodeBegin removes what ended the last one, such as a position, a velocity or a collision, and that "
            "EndEpisode is not called twice.",
        )
    at_limit = terminated & (lengths == lengths.max())
    if lengths.max() >= 20 and at_limit.sum() > max(0.5 * terminated.sum(), 20):
        yield note_if_flat(
            "time-limit",
            f"{at_limit.mean():.0%} of episodes end by EndEpisode at exactly {lengths.max()} decisions. For a time "
            "limit, use Max Step or EpisodeInterrupted, or let the agent observe the time that is left.",
        )
