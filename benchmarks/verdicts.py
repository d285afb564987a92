"""The verdict's test bed: made-up runs whose truth is known, because it is how they were made.

    uv run python -m benchmarks.verdicts [--seeds 100] [--first-seed 1000] [--show]

A story says how an agent's skill changes over a run, and a game turns that skill into episodes. Each seed draws the
game, the run's length, the episodes per summary, the unit of reward, up to three wild episodes, and what was recorded:
all that a bridge trainer writes, a stock run's histograms, or an old stock run's means alone. The thresholds were
tuned on seeds below 1,000. It needs no torch and no player.
"""

import argparse
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from benchmarks.verdict_games import (
    GAIN,
    LIMIT,
    LOSS,
    MAX_STEP,
    Episodes,
    Game,
    Random,
    balance,
    careful_first,
    circling,
    cliffs,
    costs,
    dense,
    heavy_tails,
    hovering,
    quest,
    quitting,
    racing,
    rare_goal,
    sparse,
    standing_still,
)
from unity_bridge.diagnosis.curve_checks import check_summaries
from unity_bridge.diagnosis.episodes import Baseline
from unity_bridge.diagnosis.findings import Setup
from unity_bridge.diagnosis.verdict import Verdict, judge
from unity_bridge.diagnosis.windows import Window
from unity_bridge.metrics import schema
from unity_bridge.metrics.sink import Histogram

FEWEST_EPISODES = 150  # A run has room for at least this many episodes of full length.
_STOCK_EDGES = np.r_[-1e-12 * 1.1 ** np.arange(500)[::-1], 0, 1e-12 * 1.1 ** np.arange(500)]


def _line(*points: tuple[float, float]) -> Callable[[float], float]:
    return lambda progress: float(np.interp(progress, *zip(*points, strict=True)))


def _plateau(random: Random) -> Callable[[float], float]:
    return _line((0, 0), (random.uniform(0.25, 0.6), 1))


def _late_start(random: Random) -> Callable[[float], float]:
    return _line((0, 0), (random.uniform(0.2, 0.45), 0), (0.65, 1))


def _dip(random: Random) -> Callable[[float], float]:
    at = random.uniform(0.45, 0.7)
    return _line((0, 0), (0.25, 1), (at - 0.05, 1), (at, random.uniform(0, 0.4)), (at + 0.15, 1))


def _collapse(random: Random) -> Callable[[float], float]:
    at = random.uniform(0.5, 0.8)
    return _line((0, 0), (0.3, 1), (at, 1), (at + 0.05, random.uniform(0, 0.2)))


def _wander(random: Random) -> Callable[[float], float]:
    return _line(*zip(np.linspace(0, 1, 30), random.normal(0, 0.005, 30), strict=True))


def _lessons(random: Random) -> Callable[[float], float]:
    return _line((0, 0), (0.3, 1), (0.4, 1), (0.401, random.uniform(0, 0.4)), (0.65, random.uniform(0.8, 1)))


def _last_minute_lesson(random: Random) -> Callable[[float], float]:
    return _line((0, 0), (0.4, 1), (0.8, 1), (0.801, 0.2), (1, 0.3))


def _new_scene(random: Random) -> Callable[[float], float]:
    return _line((0, 0), (0.4, 1), (0.6999, 1), (0.7, 0))


def _flat(random: Random) -> Callable[[float], float]:
    return _line((0, 0))


def _rise(random: Random) -> Callable[[float], float]:
    return _line((0, 0), (random.uniform(0, 0.4), 0), (1, 1))


GAMES = (dense, heavy_tails, costs, sparse, cliffs, balance, racing)
ROSE = ("learned", "still rising")


class Story(NamedTuple):
    """`right` has the true verdicts, and `finding` a code that must be found. A healthy story must not warn."""

    skill: Callable[[Random], Callable[[float], float]]
    right: tuple[str, ...]
    games: tuple[Callable[[Random], Game], ...] = GAMES
    is_healthy: bool = False
    finding: str | None = None
    lesson_at: float | None = None
    resume_at: float | None = None
    silent_from: float | None = None  # No episode ends after this share of the run.
    in_teams: bool = False
    records: tuple[str, ...] = ("bridge", "stock", "means")
    fewest_episodes: int = FEWEST_EPISODES
    summaries: tuple[int, int] = (10, 120)
    agents: int | None = None  # So many play at once that the first summaries have only their shortest episodes.
    self_play: str | None = None


STORIES = {
    "plateau": Story(_plateau, ("learned",), is_healthy=True),
    "quick learner": Story(lambda _: _line((0, 0), (0.15, 1)), ("learned",), is_healthy=True),
    "late start": Story(_late_start, ("learned",), is_healthy=True),
    "dip that recovers": Story(_dip, ("learned",), is_healthy=True),
    "few summaries": Story(_plateau, ROSE, is_healthy=True, summaries=(3, 10)),
    "long episodes": Story(_plateau, ROSE, is_healthy=True, agents=64),
    "only costs": Story(_plateau, ("learned",), (hovering,), is_healthy=True),
    "careful first": Story(_plateau, ("learned",), (careful_first,), is_healthy=True),
    "resumed": Story(_plateau, ("learned",), is_healthy=True, resume_at=0.7),
    "team": Story(_plateau, ("learned",), (sparse, cliffs), is_healthy=True, in_teams=True, fewest_episodes=600),
    "rare goal": Story(_plateau, ("learned",), (rare_goal,), is_healthy=True, fewest_episodes=1000),
    "steady rise": Story(_rise, ("still rising",), is_healthy=True, fewest_episodes=1500),
    # With so few episodes, or so small a gain, nobody could tell whether the rise has ended.
    "short rise": Story(_rise, ROSE, is_healthy=True),
    "slow rise": Story(lambda _: _line((0, 0), (1, 0.3)), ROSE, is_healthy=True, fewest_episodes=600),
    "lessons": Story(_lessons, ("learned",), is_healthy=True, lesson_at=0.4),
    "last-minute lesson": Story(_last_minute_lesson, ROSE, is_healthy=True, lesson_at=0.8),
    "collapse": Story(_collapse, ("collapsed",), finding="collapse"),
    "scene changed": Story(_new_scene, ("unclear",), resume_at=0.7),
    "flat": Story(_flat, ("never learned",), (*GAMES, rare_goal)),
    "flat, few summaries": Story(_flat, ("never learned",), summaries=(5, 10)),
    "flat team": Story(_flat, ("never learned",), (sparse, cliffs), in_teams=True, fewest_episodes=600),
    "flat, long episodes": Story(_flat, ("never learned",), agents=64),
    "wandering": Story(_wander, ("never learned",)),
    "worsening": Story(lambda _: _line((0, 0), (0.6, -0.3)), ("never learned",)),
    "stands still": Story(_plateau, ("only survives",), (standing_still,), finding="only-survives"),
    "comes to stand still": Story(_rise, ("only survives",), (standing_still,), finding="only-survives"),
    # Only a bridge trainer is paid for the decisions of episodes that never end.
    "stops ending": Story(_rise, ("only survives",), (standing_still,), finding="endless-episodes", silent_from=0.15),
    "circles": Story(_plateau, ("misses the goal",), (circling,), finding="reward-takeover"),
    "quits": Story(_plateau, ("misses the goal",), (quitting,), finding="ending-takeover", records=("bridge",)),
    "rating rises": Story(_plateau, ("learned",), is_healthy=True, records=("bridge",), self_play="rating"),
    "rating flat, Elo rises": Story(_flat, ("never learned",), records=("bridge",), self_play="rating"),
    "Elo rises": Story(_plateau, ROSE, is_healthy=True, records=("stock", "means"), self_play="elo"),
    "Elo flat": Story(_flat, ("never learned",), records=("stock", "means"), self_play="elo"),
    "Elo sinks, reward rises": Story(
        _plateau, ("learned",), finding="meaningless-elo", records=("stock", "means"), self_play="sinking"
    ),
}


class Run(NamedTuple):
    windows: list[Window]
    baseline: Baseline | None
    setup: Setup
    description: str


def _stock_histogram(rewards: np.ndarray) -> Histogram:
    counts = np.bincount(np.searchsorted(_STOCK_EDGES, rewards, side="right") - 1)
    first = np.flatnonzero(counts)[0]
    edges = _STOCK_EDGES[first : len(counts) + 1].clip(rewards.min(), rewards.max())
    return Histogram(edges.tolist(), counts[first:].tolist(), rewards.sum(), rewards @ rewards)


def _summary(episodes: Episodes, record: str, in_teams: bool) -> tuple[dict[str, float], Histogram | None]:
    """Return what this kind of run records of a window's episodes."""
    rewards, lengths, endings, parts = episodes
    scalars = {name: part.mean() for name, part in (parts or {}).items()}
    scalars |= {
        schema.ROLLOUT_EPISODE_LENGTH: lengths.mean(),
        schema.ROLLOUT_REWARD_PER_STEP: rewards.sum() / lengths.sum(),
    }
    if in_teams:
        scalars[schema.ROLLOUT_GROUP_REWARD], rewards = rewards.mean(), 0.0 * rewards
    scalars[schema.ROLLOUT_EPISODE_REWARD] = rewards.mean()
    if record != "bridge":
        return scalars, _stock_histogram(rewards) if record == "stock" else None
    scalars |= dict(zip(schema.REWARD_PERCENTILES.values(), np.percentile(rewards, [10, 50, 90]), strict=True))
    counts = np.bincount(endings, minlength=3)
    scalars |= {schema.DIAG_TRUNCATED_COUNT: counts[MAX_STEP], schema.DIAG_TERMINATED_COUNT: counts[1:].sum()}
    return scalars | {schema.DIAG_GAIN_COUNT: counts[GAIN], schema.DIAG_LOSS_COUNT: counts[LOSS]}, Histogram.of(rewards)


def _elos(random: Random, strengths: np.ndarray, games: int) -> Iterator[float]:
    """Yield ML-Agents' Elo after each window of games against a pool of ten earlier selves."""
    elo, pool = 1200.0, [[1200.0, strengths[0]]]
    for strength in strengths:
        for opponent in (pool[each] for each in random.integers(len(pool), size=10)):
            wins = random.binomial(games // 10, 1 / (1 + 10 ** ((opponent[1] - strength) / 400)))
            change = (wins - games // 10 / (1 + 10 ** ((opponent[0] - elo) / 400))) / (1 + games / 7000)
            elo, opponent[0] = elo + change, opponent[0] - change
        pool = [*pool, [elo, strength]][-10:]
        yield elo


def _self_play(random: Random, kind: str, skills: np.ndarray, games: int) -> list[dict[str, float]]:
    count, strengths = len(skills), random.uniform(300, 1200) * skills
    if kind == "elo":
        return [{schema.DIAG_ELO: elo} for elo in _elos(random, strengths, games)]
    # Elo drifts whatever the skill, as when the first move wins or both sides end with a penalty.
    drift = np.linspace(0, random.uniform(100, 1000), count) * (1 if kind == "rating" else -1)
    scalars = [{schema.DIAG_ELO: 1200 + each} for each in drift]
    if kind == "rating":
        noise, times, untrained = random.uniform(30, 50), random.integers(10, 31), random.choice([0, 200])
        for index in np.linspace(count / times - 1, count - 1, times).clip(0).astype(int):
            scalars[index][schema.DIAG_RATING] = untrained + strengths[index] + random.normal(0, noise)
            scalars[index][schema.DIAG_UNTRAINED_RATING] = untrained + random.normal(0, noise)
    return scalars


def made_up(name: str, seed: int) -> Run:
    """Return one run of a story."""
    story, random = STORIES[name], np.random.default_rng([zlib.crc32(name.encode()), seed])
    make, record = story.games[random.integers(len(story.games))], story.records[random.integers(len(story.records))]
    game, skill_at, unit = make(random), story.skill(random), 10.0 ** random.choice([-2, 0, 0, 0, 2])
    count = int(np.exp(random.uniform(*np.log(story.summaries))))
    fewest = 3000 if story.self_play else story.fewest_episodes
    room = (5 * story.agents, 30 * story.agents) if story.agents else (fewest, 30_000)
    episodes = np.exp(random.uniform(*np.log(room)))
    per_window = int(episodes * LIMIT / count)
    skills = np.array([skill_at((index + 0.5) / count) for index in range(count)])
    extras = _self_play(random, story.self_play, skills, int(episodes / count)) if story.self_play else None
    if story.self_play in ("rating", "elo"):
        game, skills = lambda random, _, count: quest(random, count, 0.5, 0.5, 1, 0), 0 * skills
    # Half of the runs have wild episodes, mostly near the start. Without a histogram, a huge penalty in the first
    # summary is the same curve as quick learning, so those runs get jackpots there instead.
    wild = Counter((count * random.random(random.choice([0, 0, 0, 1, 1, 3])) ** 4).astype(int).tolist())
    size = np.abs(np.r_[game(random, 0, 100).rewards, game(random, 1, 100).rewards]).mean()

    def play(skill: float, count: int, wild: int = 0, may_be_penalty: bool = True) -> Episodes:
        played = game(random, skill, max(count // 3, 1) if story.in_teams else count)
        rewards = played.rewards.astype(float)
        signs = random.choice([-1, 1], wild) if may_be_penalty else 1
        np.add.at(rewards, random.integers(len(rewards), size=wild), signs * size * 10 ** random.uniform(1, 4, wild))
        parts = played.parts and {name: unit * part for name, part in played.parts.items()}
        columns = (np.repeat(each, 3 if story.in_teams else 1) for each in (unit * rewards, *played[1:3]))
        return Episodes(*columns, parts)

    clocks, begun = np.zeros(story.agents or 0), []

    def ending_by(step: int, skill: float) -> Episodes | None:
        """Play each agent's episodes one after another, and return those that have ended since the last call."""
        while (free := np.flatnonzero(clocks < step)).size:
            played = play(skill, len(free))
            clocks[free] += played.lengths * story.agents
            begun.extend(zip(clocks[free], *played[:3], strict=True))
        ended = [each[1:] for each in begun if step - per_window < each[0] <= step]
        return Episodes(*map(np.array, zip(*ended, strict=True))) if ended else None

    windows, owed, resumed = [], 0.0, story.resume_at and math.ceil(story.resume_at * count - 0.5)
    for index, skill in enumerate(skills):
        progress, scalars, histogram, names = (index + 1) / count, {}, None, {}
        owed += per_window / game(random, skill, 20).lengths.mean()
        if story.silent_from and progress > story.silent_from:
            scalars = {schema.ROLLOUT_REWARD_PER_STEP: 0.0} if record == "bridge" else {}
        elif story.agents:
            if played := ending_by(per_window * (index + 1), skill):
                scalars, histogram = _summary(played, record, story.in_teams)
        elif ended := int(owed):
            played, owed = play(skill, min(ended, 3000), wild[index], index > 0 or record != "means"), owed - ended
            if index == resumed:  # After a resume, the shortest episodes end first.
                first = np.argsort(played.lengths)[: 1 + len(played.lengths) // 3]
                played = Episodes(*(each[first] for each in played[:3]), played.parts)
            (scalars, histogram), names = _summary(played, record, story.in_teams), played.parts or {}
        if story.lesson_at:
            scalars["train/lesson/height"] = float(progress > story.lesson_at)
        scalars = {tag: float(x) for tag, x in (scalars | (extras[index] if extras else {})).items()}
        windows.append(Window.of(per_window * (index + 1), scalars, histogram, {x: x for x in names}, index == resumed))
    baseline = None
    if record == "bridge":
        baseline = Baseline.of(play(0, int(np.exp(random.uniform(np.log(10), np.log(300)))), wild[0]).rewards.tolist())
    setup = Setup(max_steps=windows[-1].step, plays_itself=story.self_play is not None)
    about = f"{make.__name__}, {record}, {count} summaries, about {episodes:.0f} episodes, {wild.total()} wild"
    return Run(windows, baseline, setup, about)


class Outcome(NamedTuple):
    verdict: Verdict
    is_wrong: bool
    is_undecided: bool
    warns_falsely: bool
    misses_finding: bool


def tried(name: str, run: Run) -> Outcome:
    """Judge a run. A healthy one is also checked at each quarter, as it would be while it trains."""
    story, (windows, baseline, setup, _) = STORIES[name], run
    signs = list(check_summaries(windows, verdict := judge(windows, baseline, setup), setup))
    misses_finding = story.finding is not None and story.finding not in {each.code for each in signs}
    for quarter in (1, 2, 3) if story.is_healthy else ():
        so_far = windows[: max(len(windows) * quarter // 4, 1)]
        signs += check_summaries(so_far, judge(so_far, baseline, setup), setup)
    warns = story.is_healthy and any(each.level == "warning" for each in signs)
    is_wrong = verdict.is_decided and verdict.kind not in story.right
    return Outcome(verdict, is_wrong, not verdict.is_decided, warns, misses_finding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stories", nargs="*", metavar="STORY", help="default: all")
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--show", action="store_true", help="print each run that was not judged rightly")
    arguments = parser.parse_args()
    print("| Story | Runs | Wrong | Undecided | False warnings | Missed findings |\n" + "|---" * 6 + "|")
    total = np.zeros(5, int)
    for name in arguments.stories or STORIES:
        counts = np.zeros(5, int)
        for seed in range(arguments.first_seed, arguments.first_seed + arguments.seeds):
            verdict, *faults = tried(name, run := made_up(name, seed))
            counts += [1, *faults]
            if arguments.show and any(faults):
                print(f"  {seed} ({run.description}): {verdict}")
        print(f"| {name} | {' | '.join(map(str, counts))} |", flush=True)
        total += counts
    print(f"| All | {total[0]} | {' | '.join(f'{each} ({each / total[0]:.1%})' for each in total[1:])} |")


if __name__ == "__main__":
    main()
