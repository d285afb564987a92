"""A spec describes the shape of a behaviour: its sensors and its actions."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.image_faults import SILENT, ImageFault, in_words

MAX_VALUES_PER_AGENT = 2**26
MAX_ACTIONS = 2**16

SensorKind = Literal["vector", "image", "entities"]
_VARIABLE = 4  # This is Unity's `DimensionProperty.VariableSize`.


@dataclass(frozen=True)
class SensorSpec:
    """This describes one sensor's name, shape and kind.

    An image is [channels, height, width]. Entities are [most entities, features], padded with rows of zeros.

    A sensor of size 0, as Unity's components have by default, counts as a vector whatever its axes.
    """

    name: str
    shape: tuple[int, ...]
    kind: SensorKind = "vector"
    goal: bool = False
    faults: ImageFault = field(default=ImageFault.NONE, compare=False)  # They describe the image as it is sent.

    @property
    def size(self) -> int:
        """The number of values in one observation."""
        return math.prod(self.shape)

    @property
    def stacks(self) -> int:
        """The number of stacked frames, which come oldest first. Unity reveals it only in the sensor's name."""
        named = re.match(r"StackingSensor_size([1-9][0-9]{0,2})_", self.name)
        return int(named[1]) if named and self.size % int(named[1]) == 0 else 1

    @property
    def is_camera(self) -> bool:
        """True for a rendered image. Only the name tells a camera from a grid or match-3 sensor."""
        return self.kind == "image" and not re.search("grid|match3", self.name, re.IGNORECASE)

    @property
    def is_rays(self) -> bool:
        """True for a ray sensor that has kept the word of Unity's default name, which is all that tells it."""
        return self.kind == "vector" and re.search(r"Ray|(?<![a-zA-Z])ray", self.name) is not None

    def __str__(self) -> str:
        return f"'{self.name}' {list(self.shape)}"


@dataclass(frozen=True)
class ActionSpec:
    """This gives the number of continuous actions, and the number of choices in each discrete branch."""

    continuous: int = 0
    branches: tuple[int, ...] = ()

    @property
    def mask_size(self) -> int:
        """The number of choices in all branches together, which is the width of an action mask."""
        return sum(self.branches)

    def __str__(self) -> str:
        parts = [f"{self.continuous} continuous"] if self.continuous else []
        parts += [f"discrete branches {list(self.branches)}"] if self.branches else []
        return " and ".join(parts) or "none"


@dataclass(frozen=True)
class BehaviorSpec:
    """This describes one behaviour's sensors and actions. Building it raises `SceneError` if they cannot be trained."""

    name: str
    sensors: tuple[SensorSpec, ...]
    actions: ActionSpec
    # This is the size of the largest agent group in the behaviour's first message.
    group_size: int = field(default=0, compare=False)
    team_size: int = 0  # If above 0, the spec describes a whole team of this size as one joint agent.
    # This is the player's version of com.unity.ml-agents, if it is known.
    package: str = field(default="", compare=False)
    # These are a Gymnasium environment's spaces, which its model stores.
    gym_spaces: str = field(default="", compare=False)
    corrects_images: bool = field(default=True, compare=False)  # If False, images are read as ML-Agents reads them.

    def __post_init__(self) -> None:
        if not any(sensor.size for sensor in self.sensors):
            raise SceneError(
                f"Behaviour '{self.name}' has no observations. Give its agents a sensor, or a Space Size above 0."
            )
        for sensor in self.sensors:
            if not 1 <= len(sensor.shape) <= 3 or min(sensor.shape) < 0:
                raise SceneError(f"Behaviour '{self.name}': sensor {sensor} needs one to three axes.")
        if sum(sensor.size for sensor in self.sensors) > MAX_VALUES_PER_AGENT:
            raise SceneError(
                f"Behaviour '{self.name}' observes more than {MAX_VALUES_PER_AGENT:,} values per agent "
                f"({', '.join(map(str, self.sensors))}). Make its sensors smaller."
            )
        count = self.actions.continuous + self.actions.mask_size
        if self.actions.continuous < 0 or min(self.actions.branches, default=1) < 1 or not 0 < count <= MAX_ACTIONS:
            raise SceneError(
                f"Behaviour '{self.name}' has these actions: {self.actions}. It needs 1 to {MAX_ACTIONS:,} in all, "
                "and no empty branch. Check its Behavior Parameters."
            )

    def as_dict(self) -> dict[str, Any]:
        """Return the spec in plain types, as a checkpoint stores it."""
        sensors = [{key: getattr(each, key) for key in ("name", "shape", "kind", "goal")} for each in self.sensors]
        values = {key: getattr(self, key) for key in ("name", "group_size", "package", "gym_spaces")}
        return values | {"sensors": sensors, "actions": dict(vars(self.actions))}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "BehaviorSpec":
        """Return the spec that `as_dict` described."""
        sensors, actions = tuple(SensorSpec(**each) for each in values["sensors"]), ActionSpec(**values["actions"])
        return cls(**{**values, "sensors": sensors, "actions": actions})

    def corrections(self, sensor: SensorSpec) -> ImageFault:
        """Return those of the sensor's faults that are corrected when its images are read."""
        return sensor.faults if self.corrects_images else sensor.faults & ~SILENT

    def faults_in_words(self, among: ImageFault) -> str:
        """Describe each sensor's faults for a message, leaving out the faults that are not in `among`."""
        found = [(sensor, sensor.faults & among) for sensor in self.sensors]
        return "; ".join(f"sensor {sensor} {in_words(faults)}" for sensor, faults in found if faults)

    def layout(self) -> str:
        """Describe all that a network's shape depends on. Two specs fit the same network if their layouts are equal."""
        sensors = (f"{'goal ' if each.goal else ''}{each.kind} {list(each.shape)}" for each in self.sensors)
        return f"sensors: {', '.join(sensors)}; actions: {self.actions}"

    def in_words(self) -> str:
        """Describe the sensors, with their names, and the actions for a message."""
        sensors = (f"{'goal ' if each.goal else ''}{each.kind} {each}" for each in self.sensors)
        return f"sensors: {', '.join(sensors)}; actions: {self.actions}"

    def require_layout_of(self, other: "BehaviorSpec", where: str) -> None:
        """Raise `SceneError` if `other` needs a different network. `where` says where `other` came from."""
        if other.layout() != self.layout():
            raise SceneError(
                f"Behaviour '{self.name}' began with ({self.layout()}), but {where} has ({other.layout()}). "
                "Give agents that differ a behaviour name each."
            )


def sensor_from_unity(
    name: str, shape: tuple[int, ...], properties: tuple[int, ...], goal: bool, faults: ImageFault = ImageFault.NONE
) -> SensorSpec:
    """Build a sensor's spec from Unity's description of it. Its shape and dimension properties decide its kind."""
    if not all(shape):
        return SensorSpec(name, shape, "vector", goal)
    if len(shape) == 2 and properties[:1] == (_VARIABLE,):
        return SensorSpec(name, shape, "entities", goal)
    if ImageFault.CHANNELS_LAST in faults:
        shape = (shape[2], *shape[:2])
    return SensorSpec(name, shape, "image" if len(shape) == 3 else "vector", goal, faults)


def split_team(wire_name: str) -> tuple[str, int]:
    """Split a name such as `Striker?team=1` into the behaviour's name and the team id, which is 0 if absent."""
    name, separator, team = wire_name.rpartition("?team=")
    return (name, int(team)) if separator and team.removeprefix("-").isdecimal() else (wire_name, 0)
