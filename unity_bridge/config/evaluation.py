"""This module declares the keys under `bridge: evaluation`, `bridge: playoff` and `bridge: stop`."""

import dataclasses
from dataclasses import dataclass

from unity_bridge.common.settings import setting

FEWEST_EPISODES = 10  # With fewer, luck would choose the best model.


@dataclass(frozen=True)
class EvaluationSettings:
    """These settings say how often test episodes are played during training, and how many."""

    interval: int | None = setting(
        None, "Decisions between evaluations, rounded up to a summary. Unset, `summary_freq`.", at_least=1
    )
    episodes: int = setting(20, "Episodes in each evaluation.", at_least=FEWEST_EPISODES, at_most=100_000)
    max_length: int = setting(10_000, "Decisions after which an episode is scored as it stands.", at_least=1)


@dataclass(frozen=True)
class PlayoffSettings:
    """These settings limit the time of the play-off, which chooses the best model at the end of a run."""

    share: float = setting(0.1, "The play-off's time limit, as a share of the run's time.", at_least=0, at_most=10)
    min_seconds: float = setting(15.0, "The seconds that the play-off may take even after a short run.", at_least=0)


@dataclass(frozen=True)
class StopRule:
    """Any of these conditions ends a behaviour's training before its `max_steps`."""

    reward: float | None = setting(None, "Stop at this mean reward, once every curriculum is in its last lesson.")
    plateau_steps: int | None = setting(None, "Stop after this many decisions with no better mean reward.", at_least=1)
    min_improvement: float | None = setting(None, "The least that counts as better. Unset, any rise.", at_least=0)
    minutes: float | None = setting(None, "Stop after this much training; a resumed run counts afresh.", above=0)
    episodes: int | None = setting(
        None,
        "Without `evaluation`: the latest training episodes that the mean is over. Unset, 100.",
        at_least=FEWEST_EPISODES,
        at_most=100_000,
    )


@dataclass(frozen=True)
class StopSettings(StopRule):
    """This is the stop rule of all behaviours, with overrides for single ones."""

    behaviors: dict[str, StopRule] | None = setting(None, "By behaviour name: the same keys, for that one alone.")

    def rule_for(self, behavior: str) -> StopRule:
        """Return the behaviour's own rule, with the keys that it leaves out taken from the shared one."""
        own = dataclasses.asdict((self.behaviors or {}).get(behavior, StopRule()))
        return StopRule(**{key: getattr(self, key) if value is None else value for key, value in own.items()})
