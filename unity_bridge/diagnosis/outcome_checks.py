"""Checks what an agent is paid for: how its episodes end, and which parts of its reward grow."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from unity_bridge.diagnosis import advice, episode_checks
from unity_bridge.diagnosis.curve import Level
from unity_bridge.diagnosis.findings import Setup, Sign, note, warning
from unity_bridge.diagnosis.windows import (
    Endings,
    Rewards,
    Window,
    accounts_for_steps,
    ended_decisions,
    last_share,
    present_lesson,
    series,
    with_episodes,
)
from unity_bridge.metrics import schema
from unity_bridge.metrics.user_names import snake_case

LATE_SHARE, LATEST_SHARE = 0.4, 0.15
MOSTLY, FEWEST_EPISODES = 0.75, 20
SINKING_ELO = 100.0
_GOAL = re.compile(r"goal|success|finish|complet|victor|(?<![a-z])(win|won|lap)s?(?![a-z])")


class Symptom(NamedTuple):
    """Describes a way of earning reward that the scene's author may not have meant."""

    code: str
    words: str  # This is a clause that says what was seen.
    is_sure: bool  # The run shows that the scene has a goal, and that the agent has turned away from it.
    remedy: str


def ended_share(windows: Sequence[Window]) -> float:
    """Return the decisions of the episodes that ended lately, as a share of all that were made in that time."""
    late = last_share(windows, LATE_SHARE)
    since = windows[-len(late) - 1].step if len(late) < len(windows) else 0
    return float(ended_decisions(late).sum()) / max(windows[-1].step - since, 1)


def could_have_ended(windows: Sequence[Window]) -> bool:
    """Tell whether the late part of the run is long enough for several rounds of episodes like its first."""
    first = with_episodes(windows)[0]
    return bool(ended_decisions([first]).any()) and LATE_SHARE * windows[-1].step >= 3 * first.step


def stopped_ending(windows: Sequence[Window]) -> str | None:
    """Return a clause that says so, if episodes used to end and now hardly do."""
    ended, step = with_episodes(windows), windows[-1].step
    if not ended:
        return None
    longest_gap = np.diff([0, *(each.step for each in ended)]).max()
    if (gap := step - ended[-1].step) >= max(LATE_SHARE * step, 3 * longest_gap, 1):
        return f"no episode has ended in the last {gap / step:.0%} of the run, since step {ended[-1].step:,}"
    late = last_share(windows, LATE_SHARE)
    empty = 1 - len(with_episodes(late)) / len(late)
    has_max_step = series(windows, schema.DIAG_TRUNCATED_COUNT).any()
    if (
        empty >= MOSTLY
        and len(late) >= 5
        and not has_max_step
        and could_have_ended(windows)
        and ended_share(windows) < 1 / 3
    ):
        return (
            f"episodes have all but stopped ending: {len(windows) - len(ended)} of {len(windows)} summaries have none"
        )
    return None


def fault_of_elo(windows: Sequence[Window]) -> str | None:
    """Return what Elo does that no change of skill would explain, if anything. It completes "it ..."."""
    elo = series(windows, schema.DIAG_ELO)
    if len(elo) >= 5 and not np.ptp(elo):
        return "has never moved"
    if len(elo) >= 3 and elo[0] - elo[-1] > max(SINKING_ELO, 4 * (elo.max() - elo[0])):
        return f"has only sunk, from {elo[0]:.0f} to {elo[-1]:.0f}"
    return None


def _early_and_latest(windows: Sequence[Window]) -> tuple[list[Window], list[Window]]:
    """Return the first and the latest summaries of the present lesson, or nothing if it has too few episodes."""
    ended = present_lesson(with_episodes(windows))
    counts = np.array([each.scalars.get(schema.ROLLOUT_EPISODES, FEWEST_EPISODES) for each in ended])
    if len(ended) < 3 or counts.sum() < 2 * FEWEST_EPISODES:
        return [], []
    first, last = (int(np.searchsorted(np.cumsum(each), FEWEST_EPISODES)) + 1 for each in (counts, counts[::-1]))
    latest = min(len(last_share(ended, LATEST_SHARE)), len(ended) // 3)
    return ended[: max(len(ended) // 5, first)], ended[-max(latest, last) :]


def _typical_reward(windows: Sequence[Window]) -> float:
    totals = [x.scalars[schema.ROLLOUT_EPISODE_REWARD] + x.scalars.get(schema.ROLLOUT_GROUP_REWARD, 0) for x in windows]
    return float(np.median(totals))


def _share(hits: float, count: float) -> Level:
    return Level(hits / count, hits / count * (1 - hits / count), count)


def _goal_shares(early: Sequence[Window], late: Sequence[Window], pay: float) -> tuple[Level, Level] | None:
    """Return the share of episodes that met a goal, early and late, or None if the run does not show that.

    A goal is a gain at the end or, where endings are not recorded, a positive reward well above today's.
    """
    if (before := Endings.of(early)) and (after := Endings.of(late)) and (before.gain or after.gain):
        return _share(before.gain, before.total), _share(after.gain, after.total)
    first, last = Rewards.joined(early), Rewards.joined(late)
    if first and last and not series(early, schema.ROLLOUT_GROUP_REWARD).any():
        good = max(1.5 * pay, 0)
        return _share(first.above(good), first.counts.sum()), _share(last.above(good), last.counts.sum())
    return None


def _has_dwindled(before: Level, after: Level) -> bool:
    # Where rewards come all along, a few episodes end on a large one by chance.
    return before.mean >= max(0.03, 4 / before.episodes) and before.exceeds(after, 2.5, by=before.mean / 2)


def have_grown(windows: Sequence[Window], factor: float = 1.5) -> bool:
    """Tell whether the latest episodes are longer than the first by this factor, and about the longest so far."""
    early, late = _early_and_latest(windows)
    first, latest, every = (series(each, schema.ROLLOUT_EPISODE_LENGTH) for each in (early, late, windows))
    if not (len(first) and len(latest)):
        return False
    usual = np.median(first[:3])
    counts = series(early, schema.ROLLOUT_EPISODES)
    if len(counts) == len(early) and not early[0].lesson and accounts_for_steps(windows):
        # The shortest episodes end first. The steps per ended episode count the decisions of the longer ones too.
        steps = np.array([each.step for each in early])
        usual = (steps / np.cumsum(counts))[np.cumsum(counts) >= FEWEST_EPISODES].min()
    return bool(np.median(latest) >= max(factor * usual, 0.7 * np.quantile(every, 0.9)))


def idling(windows: Sequence[Window]) -> Symptom | None:
    """Return a symptom if the agent has learned to let its episodes run out, and earns nothing by them."""
    early, late = _early_and_latest(windows)
    lengths, lately = (series(each, schema.ROLLOUT_EPISODE_LENGTH) for each in (early, late))
    if not len(lengths) or not len(lately):
        return None
    pay, endings, rewards = _typical_reward(late), Endings.of(late), Rewards.joined(late)
    goals = _goal_shares(early, late, pay)
    is_sure = goals is not None and _has_dwindled(*goals)
    if goals and not is_sure and goals[1].mean > max(goals[0].mean, 0.1):
        return None
    longest = series(windows, schema.ROLLOUT_EPISODE_LENGTH).max()
    is_full = endings.max_step >= 0.9 * endings.total if endings else len(lately) > 1 and lately.min() >= 0.99 * longest
    are_alike = rewards is not None and np.ptp(rewards.range_without(rewards.counts.sum() // 10)) <= 0.02 * abs(pay)
    if pay > 0:  # It may be paid a little for staying alive.
        is_idle = is_sure and is_full and are_alike
    elif is_sure:
        is_idle = have_grown(windows) or (is_full and are_alike)
    else:
        # Without a rise in reward to go with it, only a large growth is more than chance.
        factor = 1.5 if pay > _typical_reward(early) else 3
        is_idle = have_grown(windows, factor) and not _improves_at_full_length(windows, longest)
    if not is_idle:
        return None
    if is_full:
        is_all = endings.max_step == endings.total if endings else lately.min() == longest
        every = "every" if is_all else "nearly every"
        words = f"{every} episode now runs to Max Step, after {longest:.0f} decisions, and pays {pay:.4g}"
    else:
        words = f"its episodes have grown from {lengths[0]:.0f} decisions to {lately[-1]:.0f}, and pay {pay:.4g}"
    remedy = (
        "If it should reach a goal, it has learned to stand still: make failing cost less, add a small penalty per "
        "step, or bring the goal nearer with a curriculum."
    )
    return Symptom("only-survives", words, is_sure, remedy)


def _improves_at_full_length(windows: Sequence[Window], longest: float) -> bool:
    """A task that has only costs, such as hovering, goes on improving once the agent has stopped crashing."""
    full = [x for x in with_episodes(windows) if x.scalars.get(schema.ROLLOUT_EPISODE_LENGTH, 0) >= 0.99 * longest]
    if len(full) < 4:
        return False
    first, last = _typical_reward(full[: max(len(full) // 4, 2)]), _typical_reward(full[len(full) // 2 :])
    return last < 0 and last - first > 0.2 * abs(first)


def takeovers(windows: Sequence[Window]) -> Iterator[Symptom]:
    """Yield a symptom for each part of the reward or kind of ending that takes over while the goal does not rise."""
    early, late = _early_and_latest(windows)
    before, after = Endings.of(early), Endings.of(late)
    goals = (_share(before.gain, before.total), _share(after.gain, after.total)) if before and after else None
    if goals and goals[1].mean > 0.5:
        return
    yield from _part_takeover(early, late, goals)
    if not (before and after and goals) or after.total < FEWEST_EPISODES or goals[1].mean > goals[0].mean:
        return
    gains = f"those that end with a gain went from {goals[0].mean:.0%} to {goals[1].mean:.0%}"
    if _has_taken_over(before.max_step / before.total, now := after.max_step / after.total) and _has_dwindled(*goals):
        remedy = "Make the goal pay more than a whole episode of the other rewards."
        yield Symptom("ending-takeover", f"{now:.0%} of its episodes now run to Max Step, and {gains}", True, remedy)
    if _has_taken_over(before.loss / before.total, now := after.loss / after.total):
        # An agent that has learned to set off, and not yet to steer, also fails more. It is paid for its progress.
        first, last = (np.median(series(each, schema.ROLLOUT_REWARD_PER_STEP)) for each in (early, late))
        if (is_quitting := last < first < 0) or _has_dwindled(*goals):
            remedy = "Make failing cost more than the time penalties that it saves."
            words = f"{now:.0%} of its episodes now end with a loss, and {gains}"
            yield Symptom("ending-takeover", words, bool(is_quitting) or now > 0.95, remedy)


def _has_taken_over(was: float, now: float) -> bool:
    return now >= max(MOSTLY, was + 0.2)


def _part_level(windows: Sequence[Window], name: str) -> Level:
    # A part that is recorded when it is paid is missing from a summary in which it never was.
    values = np.array([each.reward_parts.get(name, 0.0) for each in windows])
    return Level(float(values.mean()), float(values.var()), len(values))


def _part_takeover(
    early: Sequence[Window], late: Sequence[Window], gains: tuple[Level, Level] | None
) -> Iterator[Symptom]:
    names = sorted({name for each in (*early, *late) for name in each.reward_parts})
    levels = {name: (_part_level(early, name), _part_level(late, name)) for name in names}
    paid = {name: pair for name, pair in levels.items() if max(pair[0].mean, pair[1].mean) > 0}
    if not paid:
        return
    top = max(paid, key=lambda name: paid[name][1].mean)
    (was, now), total = paid.pop(top), sum(max(pair[1].mean, 0) for pair in levels.values())
    if _is_goal(top) or now.mean <= max(MOSTLY * total, 1.5 * was.mean):
        return
    named = next(filter(_is_goal, paid), None)
    if named is None and gains and gains[0].mean:
        goal, (first, last) = "the share of episodes that end with a gain", gains
    elif other := named or max(paid, key=lambda name: paid[name][0].mean, default=None):
        goal, (first, last) = f"'{other}'", paid[other]
    else:
        return
    if last.mean <= first.mean:
        is_known = named is not None or goal.startswith("the")
        has_fallen = _has_dwindled(*gains) if gains and gains[0].mean else last.mean < first.mean / 4
        words = (
            f"'{top}' has grown to {now.mean / total:.0%} of what it is paid, while {goal} went from {first.mean:.3g} "
            f"to {last.mean:.3g}"
        )
        remedy = "Watch it play. If it farms that reward, pay it only once for each piece of progress, or pay less."
        yield Symptom("reward-takeover", words, is_known and has_fallen, remedy)


def _is_goal(name: str) -> bool:
    return bool(_GOAL.search(snake_case(name)))


def check_outcomes(windows: Sequence[Window], setup: Setup, has_levelled_off: bool) -> Iterator[Sign]:
    """Yield signs that the agent earns its reward in some other way than by doing the task."""
    step = windows[-1].step
    # Many agents first learn to avoid losses, and only then find the goal.
    has_had_time = 2 * step >= setup.max_steps
    if how := stopped_ending(windows):
        pay = series(last_share(windows, 0), schema.ROLLOUT_REWARD_PER_STEP)
        sign = episode_checks.endless_episodes(how)
        yield sign if has_had_time and not (pay > 0).any() else sign._replace(level="note")
        return
    if setup.plays_itself:
        if not (setup.has_referee or len(series(windows, schema.DIAG_RATING))) and (fault := fault_of_elo(windows)):
            yield note(
                "meaningless-elo",
                f"its Elo {fault}, so it says nothing of skill. ML-Agents takes the sign of an episode's last reward "
                "as the result, and leaves out episodes that Max Step ends. End each game with a positive reward for "
                "the winner, and a negative one for the loser.",
            )
        return
    idle = idling(windows)
    symptoms = [idle] if idle else list(takeovers(windows))[:1]
    for each in symptoms:
        if has_had_time or step >= episode_checks.PATIENT_STEPS:
            yield (warning if each.is_sure and has_had_time else note)(each.code, f"{each.words}. {each.remedy}")
    if has_levelled_off and has_had_time and not symptoms and not setup.has_memory:
        yield from _still_failing(last_share(windows, LATE_SHARE), setup)


def _still_failing(late: Sequence[Window], setup: Setup) -> Iterator[Sign]:
    """An agent that cannot remember a cue learns to guess, and then ends with a gain or a loss by chance."""
    endings = Endings.of(late)
    if endings and endings.total >= 5 * FEWEST_EPISODES and min(endings.gain, endings.loss) >= 0.2 * endings.total:
        yield note(
            "still-fails",
            f"its reward has levelled off, while {endings.loss / endings.total:.0%} of its episodes still end with a "
            f"loss and {endings.gain / endings.total:.0%} with a gain, as if it guesses."
            f"{advice.memory(setup)} Otherwise check that it observes all that decides the outcome.",
        )
