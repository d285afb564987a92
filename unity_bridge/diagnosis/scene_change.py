"""Compares the first episodes of a resumed run with the scene as its checkpoint remembers it.

Every test is one that chance and ordinary learning do not pass. So a small change goes unnoticed, and training simply
adapts to it.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from unity_bridge.diagnosis.findings import listed
from unity_bridge.experience.scene_profile import SceneProfile
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions

FEWEST_STORED, FEWEST_ROWS, MOST_ROWS = 2000, 256, 20_000  # These are numbers of decisions.
FEWEST_EPISODES, MOST_EPISODES = 16, 64  # The scores are compared when these many have ended, and half the most.
MOST_DECISIONS = 500_000  # An episode that a reset has cut off never ends, so the comparison gives up after these.
CHANCE = 1e-4  # A fall must be this unlikely to be luck. The witness must then show another, on other episodes.
LEAST_FALL = 0.1  # The mean must also fall by this share of the range of all earlier scores.
IN_TIME = 0.98  # The deadline is met by this share of the stored episodes that ended before the scene's time limit.
SHARE_OUTSIDE = 0.25  # This share of a value's rows must lie outside its old range, by more than that range's width.
SHRUNK = 30.0  # A value whose size has fallen by this factor is in other units, if the score has fallen too.


class SceneChange(NamedTuple):
    """Says what differs from the stored scene."""

    differences: list[str]  # Each is a clause for the user.
    values: dict[int, np.ndarray]  # This has, by sensor, a mask of the values whose range has changed.
    worse_score: float | None  # This is set if the score has fallen, and not because all rewards have become smaller.
    pays_little: bool  # Most of the reward is gone, as when a developer has taken a part of it out.


def _chance_of_ranks(new: np.ndarray, old: np.ndarray) -> float:
    """Return how often luck would rank the new scores this far below the old ones (Mann and Whitney's test).

    Ranks are not moved by one huge reward. They also show a model that still wins often, but more slowly.
    """
    error = math.sqrt((len(new) + len(old) + 1) / (3 * len(new) * len(old)))
    return NormalDist(0, error).cdf(np.sign(new[:, None] - old).mean())


def _chance_of_failures(new: np.ndarray, old: np.ndarray) -> float:
    """Return how often luck would put this many of all the failures among the new episodes (Fisher's exact test)."""
    count, total = int(new.sum()), int(new.sum() + old.sum())
    ways = sum(math.comb(len(new), n) * math.comb(len(old), total - n) for n in range(count, total + 1))
    return ways / math.comb(len(new) + len(old), total)


def _deadline_of(stored: SceneProfile) -> float:
    """Return the length past which an episode counts as failed, or infinity if long episodes were no worse.

    An agent that no longer reaches its goal plays until the scene's time limit, and waiting for that would take long.
    """
    lengths, scores = np.array(stored.lengths), np.array(stored.scores)
    if not len(shorter := lengths[lengths < lengths.max(initial=0)]):
        return math.inf
    is_late = lengths > (deadline := int(np.quantile(shorter, IN_TIME)))
    return deadline if scores[is_late].mean() < np.median(scores[~is_late]) else math.inf


class SceneComparison:
    """Takes the batches of a resumed run until it has found a change, or `is_over` without one."""

    def __init__(self, spec: BehaviorSpec, stored: SceneProfile, compares_scores: bool) -> None:
        self._spec, self._stored, self.now = spec, stored, SceneProfile(spec)
        self._compares_scores = compares_scores and len(stored.scores) >= FEWEST_EPISODES
        # The first episodes to begin are compared. The first to end would be the shortest.
        self._scores: dict[int, float | None] = {}
        self._deadline, self._late = _deadline_of(stored), set[int]()  # A late episode is scored as it stands.
        self._rows = self._begun = self._larger_rewards = 0
        self._outside = {index: np.zeros(len(each.low), int) for index, each in stored.sensors.items()}
        self._moves = {index: np.zeros(len(each.low), bool) for index, each in stored.sensors.items()}

    @property
    def _reads_ranges(self) -> bool:
        """A value such as a clock leaves its range if it is watched for as long as the stored run lasted."""
        return self._rows < min(self._stored.decisions / 2, MOST_ROWS) and self.now.decisions < MOST_DECISIONS

    @property
    def awaits_scores(self) -> bool:
        """Whether more episodes could still show a fall in the score."""
        is_open = self._compares_scores and len(self._first_scores()) < MOST_EPISODES
        return is_open and self.now.decisions < MOST_DECISIONS

    @property
    def is_over(self) -> bool:
        """Whether more batches could show nothing more."""
        return self._stored.decisions < FEWEST_STORED or not (self._reads_ranges or self.awaits_scores)

    def add(self, data: Transitions) -> SceneChange | None:
        """Take in a batch, and return the change if there is now proof of one."""
        self.now.add(data)
        self._note_scores(data)
        if self._reads_ranges:
            self._note_ranges(data.rows(data.step < self._stored.longest_episode))
        rewards = self._other_rewards(has_fallen=bool(fall := self._fall_in_score()))
        enough = max(SHARE_OUTSIDE * self._rows, SHARE_OUTSIDE * FEWEST_ROWS)
        values = {index: (count > enough) & self._moves[index] for index, count in self._outside.items()}
        if not (fall or rewards or any(each.any() for each in values.values())):
            return None
        if fall:
            values = {index: each | self._has_shrunk(index) for index, each in values.items()}
        values = {index: each for index, each in values.items() if each.any()}
        ranges = [self._in_words(index, each) for index, each in values.items()]
        worse_score = float(np.mean(self._first_scores())) if fall and not rewards else None
        pays_little = self.now.reward_size < self._stored.reward_size / 3
        return SceneChange([*filter(None, (fall, rewards)), *ranges], values, worse_score, pays_little)

    def _note_scores(self, data: Transitions) -> None:
        begun = np.sort(data.episode_id[data.step == 0])
        self._scores |= dict.fromkeys(begun[: max(MOST_EPISODES - len(self._scores), 0)].tolist())
        self._late.update(data.episode_id[data.step == self._deadline].tolist())
        is_over = np.where(data.step < self._deadline, data.ending != 0, data.step == self._deadline)
        scores = zip(data.episode_id[is_over].tolist(), data.total_return[is_over].tolist(), strict=True)
        self._scores |= {episode: score for episode, score in scores if episode in self._scores}

    def _note_ranges(self, data: Transitions) -> None:
        self._rows += data.size
        self._begun += int((data.step == 0).sum())
        low, high = self._stored.reward_range
        # A reward on a side that had none must be large beside those on the other side.
        most, least = (high if high > 0 else -low), (low if low < 0 else -high)
        self._larger_rewards += int(((data.scene_reward > 2 * most) | (data.scene_reward < 2 * least)).sum())
        for index, old in self._stored.sensors.items():
            sent = data.observations.sensors[index].reshape(-1, len(old.low))
            values, margin = sent[data.obs_index], old.high - old.low + 1e-3 * np.maximum(np.abs(old.high), 1)
            self._outside[index] += ((values < old.low - margin) | (values > old.high + margin)).sum(axis=0)
            # A value that stays put within each episode may be one that the scene draws once, when it starts.
            self._moves[index] |= (values != sent[data.next_obs_index])[data.ending == 0].any(axis=0)

    def _first_scores(self) -> list[float]:
        """Return the scores of the first few or of all the episodes that are compared, once none of them is open."""
        scores, counts = list(self._scores.values()), (MOST_EPISODES, MOST_EPISODES // 2, FEWEST_EPISODES)
        count = next((n for n in counts if len(scores) >= n and None not in scores[:n]), 0)
        return [each for each in scores[:count] if each is not None]

    def _fall_in_score(self) -> str | None:
        stored, old, new = self._stored, np.array(self._stored.scores), np.array(self._first_scores())
        # If episodes last longer than any did before, the stored scores are only those of the short ones.
        if not (self._compares_scores and len(new)) or self.now.longest_episode > stored.longest_episode:
            return None
        worst = min(each.mean() for each in np.array_split(old, len(old) // FEWEST_EPISODES))
        least_fall = LEAST_FALL * max(np.ptp(stored.score_range), abs(worst))
        # Late episodes rank last on both sides, so that the deadline favours neither.
        is_late, last = np.isin(list(self._scores)[: len(new)], list(self._late)), min(*old, *new) - 1
        was_late = np.array(stored.lengths) > self._deadline
        by_ranks = _chance_of_ranks(np.where(is_late, last, new), np.where(was_late, last, old))
        if new.mean() >= worst - least_fall or min(by_ranks, _chance_of_failures(is_late, was_late)) > CHANCE:
            return None
        late = f", {is_late.sum()} of them unfinished after {self._deadline} decisions" if is_late.any() else ""
        return f"the same model scored {old.mean():.4g}, and now scores {new.mean():.4g} over {len(new)} episodes{late}"

    def _other_rewards(self, has_fallen: bool) -> str | None:
        old, new = np.abs(self._stored.reward_range), np.abs(self.now.reward_range)
        are_larger = old.any() and self._larger_rewards >= max(FEWEST_EPISODES, self._begun / 2)
        # An agent that plays worse loses its largest reward, but it does not get smaller penalties as well.
        are_smaller = has_fallen and new[1] and np.mean(self._first_scores()) > 0 and (new <= old / 2).all()
        if not (are_larger or are_smaller):
            return None
        return "a decision's reward was from {:.3g} to {:.3g}, and is now from {:.3g} to {:.3g}".format(
            *self._stored.reward_range, *self.now.reward_range
        )

    def _has_shrunk(self, index: int) -> np.ndarray:
        old, new = self._stored.sensors[index], self.now.sensors[index]
        return self._moves[index] & (SHRUNK * np.maximum(-new.low, new.high) < np.sqrt(old.square))

    def _in_words(self, index: int, changed: np.ndarray) -> str:
        old, new = (
            f"{each.sensors[index].low[changed].min():.3g} to {each.sensors[index].high[changed].max():.3g}"
            for each in (self._stored, self.now)
        )
        places = listed(np.flatnonzero(changed).tolist())
        return f"in sensor {self._spec.sensors[index]}, the values at {places} were from {old}, and are now from {new}"
