"""Checks how a scene rewards the games between its teams."""

import statistics
from collections.abc import Iterator, Mapping, Sequence

from unity_bridge.diagnosis.findings import Sign, note
from unity_bridge.metrics import schema


def check_games(summaries: Sequence[Mapping[str, float]]) -> Iterator[Sign]:
    """Yield a sign if the winners of games are fined too, in every summary so far."""
    rewards = [each[schema.DIAG_WINNER_REWARD] for each in summaries if schema.DIAG_WINNER_REWARD in each]
    if rewards and max(rewards) < 0:
        yield note(
            "winner-fined",
            f"both sides' last reward is negative: even the winner gets {statistics.fmean(rewards):.3g}. Here the "
            "higher one wins, but an agent may learn to drag a game out, and ML-Agents' own Elo counts two losses. "
            "Give the winner 1, the loser -1, and both 0 for a draw.",
        )
