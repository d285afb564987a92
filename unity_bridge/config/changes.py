"""The keys under a behaviour's `changes`, which say how its scene differs from that of the model it starts from."""

from dataclasses import dataclass

from unity_bridge.common.settings import setting


@dataclass(frozen=True)
class Edit:
    """Says where a list has grown or shrunk. Without it, the list is taken to have changed at its end."""

    added: list[int] | None = setting(None, "The places that are new, counted from 0 in the list as it is now.")
    removed: list[int] | None = setting(None, "The places that are gone, counted from 0 in the list as it was.")


@dataclass(frozen=True)
class SensorChange(Edit):
    """Describes one sensor's change. Its list is a frame's values, a ray's tags, or an image's channels."""

    was: str | None = setting(None, "The sensor's former name.")
    new: bool = setting(False, "It is a new sensor, although an old one looks like it.")
    tags: int | None = setting(None, "A ray sensor's number of Detectable Tags.", at_least=0)
    old_tags: int | None = setting(None, "That number as it was.", at_least=0)
    ray_spacing: bool = setting(
        False, "The rays kept their spacing, because Max Ray Degrees changed with their number."
    )
    alternating: bool = setting(True, "The ray sensor's Alternating Ray Order.")


@dataclass(frozen=True)
class Changes:
    """Holds what `--initialize-from` and `init_path` would otherwise have to guess."""

    sensors: dict[str, SensorChange] = setting(help="One section per sensor, under its present name.", factory=dict)
    continuous: Edit = setting(help="The continuous actions.", factory=Edit)
    branches: Edit = setting(help="The discrete branches.", factory=Edit)
    choices: dict[str, Edit] = setting(help="One section per branch, under its present number from 0.", factory=dict)
