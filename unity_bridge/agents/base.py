"""What every agent is given, and what it gives back."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.common.settings import SettingsConflict, setting
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.metrics import schema
from unity_bridge.networks.actor import Actor
from unity_bridge.networks.layers import on_device
from unity_bridge.networks.optimizer import Adam, optimizers_in
from unity_bridge.networks.settings import NetworkSettings

Schedule = Literal["linear", "constant"]
Measurements = Mapping[str, Tensor | float]
MAX_BUFFER = 10**9
EXTRINSIC = "extrinsic"
GAMMA_KEY, RATIO_KEY = "reward_signals.extrinsic.gamma", "hyperparameters.steps_per_update"


def scheduled(value: float, schedule: str, progress: float, floor: float) -> float:
    """Unless it is `constant`, it goes from the value down to the floor over `max_steps`."""
    return value if schedule == "constant" else value + (min(floor, value) - value) * min(progress, 1.0)


def batches_per_gather(values_per_batch: int) -> int:
    """Picking the rows of a small batch costs a good part of its step, so those of several are picked at once."""
    return max(2**18 // values_per_batch, 1)


@dataclass(frozen=True)
class AgentSettings:
    """The keys under `hyperparameters` that all agents share."""

    learning_rate: float = setting(3e-4, "Adam's step size; 0 only plays.", at_least=0, at_most=1)
    learning_rate_schedule: Schedule = setting("linear", "`linear` decays it to 0 at `max_steps`.")
    max_grad_norm: float = setting(1.0, "A longer gradient is scaled down to this norm.", above=0)

    def doubts(self) -> dict[str, str]:
        return {}

    def learning_rate_at(self, progress: float) -> float:
        return scheduled(self.learning_rate, self.learning_rate_schedule, progress, floor=1e-10)


def require_batch_within_buffer(batch_size: int, buffer_size: int) -> None:
    if batch_size > buffer_size:
        raise SettingsConflict(
            "batch_size",
            f"batch_size ({batch_size}) is larger than buffer_size ({buffer_size}). "
            "Lower batch_size, or raise buffer_size to several times it.",
        )


class Signal(NamedTuple):
    name: str
    gamma: float
    strength: float
    episodic: bool = True  # nothing more is expected of it after a true ending


@dataclass(frozen=True)
class Blueprint:
    """What an algorithm is built from: the behaviour's `spec`, its own `settings`, and the `network`'s."""

    spec: BehaviorSpec
    settings: Any  # an instance of the agent's Settings
    network: NetworkSettings = field(default_factory=NetworkSettings)
    signals: tuple[Signal, ...] = (Signal(EXTRINSIC, 0.99, 1.0),)  # the scene's comes first, if it counts
    time_horizon: int = 64
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    make_optimizer: Callable[[Iterable[nn.Parameter], float], Adam] = Adam
    max_steps: int = 500_000
    unset: frozenset[str] = frozenset()  # the algorithm's `chosen_keys` that the config leaves to it


class Update(NamedTuple):
    """What one gradient step leaves. It holds until the next."""

    measure: Callable[[], Measurements]  # by tag; a function, so that steps which nobody records pay nothing
    priorities: Tensor | None = None  # for replay: how wrong the critic was on each row


class Agent(nn.Module):
    """`prepare` turns experience into batches, and `update` takes one gradient step. `state_dict` holds everything."""

    Settings: ClassVar[type[AgentSettings]]
    asynchronous: ClassVar[bool] = False  # each player has a process that learns on shared parameters
    needs_signal: ClassVar[str | None] = None  # a key that must be under `reward_signals`
    for_teams: ClassVar[bool] = False  # it needs Unity's agent groups
    # Keys of a behaviour, with dots between their sections: those with another default, and those that it may choose.
    defaults: ClassVar[Mapping[str, Any]] = {}
    chosen_keys: ClassVar[tuple[str, ...]] = ()
    actor: Actor

    @classmethod
    def choices(cls, spec: BehaviorSpec, network: NetworkSettings, max_steps: int) -> Mapping[str, Any]:
        """Values for those of `chosen_keys` that are settled before the run."""
        return {}

    @classmethod
    def build(cls, blueprint: Blueprint) -> "Agent":
        """The agent for these settings, which need not be of this class."""
        return cls(blueprint)

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.settings = blueprint.settings
        self.device = blueprint.device
        self.gammas = np.array([signal.gamma for signal in blueprint.signals], np.float32)
        self.strengths = np.array([signal.strength for signal in blueprint.signals], np.float32)
        self.scene_strength = float(self.strengths[0]) if blueprint.signals[0].name == EXTRINSIC else 0.0

    @property
    def may_capture(self) -> bool:
        """Another package's subclass may count or branch in Python where a capture would not notice."""
        return type(self).__module__.startswith("unity_bridge.") and not self.asynchronous

    def optimizer_for(self, *modules: nn.Module) -> Adam:
        """Moves the modules to the device, and returns their optimiser."""
        parameters = [parameter for module in modules for parameter in module.to(self.device).parameters()]
        return self.blueprint.make_optimizer(parameters, self.settings.max_grad_norm)

    def optimizers(self) -> list[Adam]:
        return optimizers_in(self)

    def tensor(self, array: np.ndarray) -> Tensor:
        return on_device(array, self.device)

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """The networks whose weights and gradients are drawn, by their group in the schema."""
        return {"actor": self.actor}

    def gauges(self, progress: float) -> dict[str, float]:
        """Tags that hold at any moment, such as schedules and counters."""
        return {schema.TRAIN_LR: self.settings.learning_rate_at(progress)}

    def prepare(self, data: Any) -> Any:
        raise NotImplementedError

    def update(self, batch: Any, progress: float) -> Update:
        """`progress` runs from 0 to 1 over `max_steps`."""
        raise NotImplementedError
