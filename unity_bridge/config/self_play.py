"""This module declares the keys under `self_play`."""

from dataclasses import dataclass

from unity_bridge.common.settings import setting


@dataclass(frozen=True)
class SelfPlaySettings:
    """These settings say when snapshots are saved, how opponents are drawn, and when another team learns."""

    save_steps: int = setting(20_000, "Learned decisions between snapshots.", at_least=1)
    team_change: int | None = setting(
        None, "Learned decisions until another team learns. Unset, five times `save_steps`.", at_least=1
    )
    swap_steps: int = setting(2000, "An opponent's decisions until another is drawn.", at_least=0)
    window: int = setting(
        10, "Snapshots kept as opponents: half the newest, half from all the run.", at_least=1, at_most=1000
    )
    play_against_latest_model_ratio: float = setting(
        0.5, "The chance that the opponent is the newest policy.", at_least=0, at_most=1
    )
    initial_elo: float = setting(1200.0, "The rating at the start.")
    opponents: list[str] | None = setting(None, "Exported models of this behaviour that are trained and rated against.")
    yardstick: list[str] | None = setting(None, "Exported models of this behaviour that are only rated against.")
    yardstick_share: float = setting(
        0.1, "Decisions in games against fixed players, as a share of training's. 0 plays none.", at_least=0, at_most=1
    )

    @property
    def steps_per_team(self) -> int:
        """The number of decisions that one team learns from before the next team's turn."""
        return self.team_change or 5 * self.save_steps
