"""Checks a scene's rewards, and how its episodes end. The checks of stock trainers share the first four signs."""

from collections.abc import Iterator

import numpy as np

from unity_bridge.diagnosis import advice
from unity_bridge.diagnosis.episodes import EpisodeStats
from unity_bridge.diagnosis.findings import Setup, Sign, note_if_flat, warning

EPISODES_NO_REWARD, DECISIONS_NO_REWARD = 50, 20_000
EPISODES_ALIKE, DECISIONS_ALIKE = 100, 10_000
LONGEST_USUAL, LONG = 5000, 500  # These count decisions. Unity's scenes have a Max Step of up to 5,000.
FEWEST_EPISODES, EPISODES_OF_A_HARD_GAME = 50, 600
PATIENT_STEPS = 500_000  # No check waits longer than this, however large max_steps is.
_SPARSE_ADVICE = "make the start easier with a curriculum, add demonstrations, or add the curiosity reward."


def softened(sign: Sign, episodes: float, decisions: int, setup: Setup) -> Sign:
    """Make a note of a warning that no goal was met, while the goal of a long run may still be only a rare one."""
    is_hard = setup.max_steps > PATIENT_STEPS
    is_early = episodes < EPISODES_OF_A_HARD_GAME and decisions < PATIENT_STEPS
    return sign._replace(level="note") if is_hard and is_early else sign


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


def no_positive_reward(seen: str) -> Sign:
    """Return the hint that the agent has met only penalties. `seen` is a clause that says so."""
    return note_if_flat(
        "no-positive-reward",
        f"{seen}. If the scene has a goal, play it by Heuristic, and see whether the goal's AddReward is reached "
        f"(tags, Is Trigger, a Rigidbody). If the goal is only hard to find, {_SPARSE_ADVICE}",
    )


def endless_episodes(seen: str) -> Sign:
    """Return the warning that episodes do not end. `seen` is a clause that says so."""
    return warning(
        "endless-episodes",
        f"{seen}. An agent that is stuck then stays stuck, and no model can be scored. Set Max Step on the Agent, or "
        "call EndEpisode.",
    )


def is_premature(sign: Sign, episodes: EpisodeStats) -> bool:
    """Tell whether this only hints that episodes have stopped ending, while none has outlasted a usual Max Step."""
    return (sign.code, sign.level) == ("endless-episodes", "note") and episodes.longest <= LONGEST_USUAL


def check_episodes(episodes: EpisodeStats, setup: Setup, is_fresh: bool) -> Iterator[Sign]:
    """Yield signs of missing, constant or late rewards, and of episodes that end oddly or never.

    Endless or identical episodes count only if the policy began untrained (`is_fresh`). A trained one may simply have
    mastered the scene.
    """
    count, decisions = len(episodes.first), episodes.decisions
    tries = count / episodes.team_size  # Teammates' episodes are one try at the goal.
    is_over = decisions >= setup.max_steps >= 2000
    has_waited = decisions >= DECISIONS_NO_REWARD * episodes.team_size or tries >= EPISODES_NO_REWARD or is_over
    if has_waited and episodes.has_explored and not (episodes.has_reward or setup.has_other_teacher):
        yield softened(no_reward(decisions), tries, decisions, setup)
    if has_waited and episodes.has_reward and not (episodes.has_positive_reward or setup.has_other_teacher):
        yield no_positive_reward(f"no positive reward was seen in {decisions:,} decisions")
    is_overdue = episodes.longest > (LONG if 2 * decisions >= setup.max_steps else LONGEST_USUAL)
    if not count and is_fresh and is_overdue:
        yield endless_episodes(
            f"no episode has ended in {decisions:,} decisions, of which one agent has made {episodes.longest:,}"
        )
    if count < FEWEST_EPISODES:
        return
    lengths, rewards, last_rewards, terminated = map(np.array, zip(*episodes.first, strict=True))
    if is_fresh and episodes.has_reward and not setup.has_other_teacher and not setup.plays_itself:
        # An episode that began at a reset may be one decision short, and lack that decision's reward.
        are_alike = np.ptp(lengths) <= 1 and np.ptp(rewards[lengths == lengths.max()]) <= 1e-4 * np.abs(rewards).max()
        if are_alike and count >= EPISODES_ALIKE and lengths.sum() >= DECISIONS_ALIKE:
            sign = same_reward(float(np.median(rewards)), float(np.median(lengths)), int(lengths.sum()))
            yield softened(sign, tries, decisions, setup)
    yield from _odd_endings(lengths, terminated)
    comes_last = np.abs(last_rewards).sum() > 0.5 * np.abs(rewards).sum()
    if setup.gamma is not None and comes_last and (left := setup.gamma ** lengths.mean()) < 0.05:
        yield note_if_flat(
            "late-reward",
            f"most reward comes as an episode ends, after {lengths.mean():.0f} decisions, and gamma: {setup.gamma:g} "
            f"leaves {left:.1%} of it for the first.{advice.longer_horizon(setup)}",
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
