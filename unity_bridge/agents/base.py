"""This module defines the base class of all algorithms, what one is built from, and what a gradient step returns."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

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

if TYPE_CHECKING:
    from unity_bridge.agents.search import Search

Schedule = Literal["linear", "constant"]
Measurements = Mapping[str, Tensor | float]
MAX_BUFFER = 10**9
EXTRINSIC = "extrinsic"
GAMMA_KEY, RATIO_KEY = "reward_signals.extrinsic.gamma", "hyperparameters.steps_per_update"


def scheduled(value: float, schedule: str, progress: float, floor: float) -> float:
    """Return `value` if the schedule is `constant`. Otherwise lower it linearly to `floor` as `progress` reaches 1."""
    return value if schedule == "constant" else value + (min(floor, value) - value) * min(progress, 1.0)


def batches_per_gather(values_per_batch: int) -> int:
    """Return how many batches to gather at once. Gathering one small batch costs a good part of its gradient step."""
    return max(2**18 // values_per_batch, 1)


@dataclass(frozen=True)
class AgentSettings:
    """These are the keys under `hyperparameters` that all algorithms have."""

    learning_rate: float = setting(3e-4, "Adam's step size; 0 only plays.", at_least=0, at_most=1)
    learning_rate_schedule: Schedule = setting("linear", "`linear` decays it to 0 at `max_steps`.")
    max_grad_norm: float = setting(1.0, "A longer gradient is scaled down to this norm.", above=0)

    def doubts(self) -> dict[str, str]:
        """Return a warning, by key, for each value that is allowed but probably a mistake."""
        return {}

    def learning_rate_at(self, progress: float) -> float:
        """Return the scheduled learning rate. `progress` runs from 0 to 1 over `max_steps`."""
        return scheduled(self.learning_rate, self.learning_rate_schedule, progress, floor=1e-10)


def require_batch_within_buffer(batch_size: int, buffer_size: int) -> None:
    """Raise `SettingsConflict` if one batch is larger than the whole buffer."""
    if batch_size > buffer_size:
        raise SettingsConflict(
            "batch_size",
            f"batch_size ({batch_size}) is larger than buffer_size ({buffer_size}). "
            "Lower batch_size, or raise buffer_size to several times it.",
        )


class Signal(NamedTuple):
    """A signal is one source of reward, with its own discount and weight."""

    name: str
    gamma: float
    strength: float
    episodic: bool = True  # If True, no more of this reward is expected after a true ending.


@dataclass(frozen=True)
class Blueprint:
    """A blueprint holds all that an algorithm is built from: the behaviour's spec, the settings and the device."""

    spec: BehaviorSpec
    settings: Any  # This is an instance of the agent's `Settings`.
    network: NetworkSettings = field(default_factory=NetworkSettings)
    signals: tuple[Signal, ...] = (Signal(EXTRINSIC, 0.99, 1.0),)  # The scene's reward, if used, is first.
    time_horizon: int = 64
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    make_optimizer: Callable[[Iterable[nn.Parameter], float], Adam] = Adam
    max_steps: int = 500_000
    unset: frozenset[str] = frozenset()  # The algorithm may adapt these dotted keys as it learns.


class Update(NamedTuple):
    """An update is the result of one gradient step. It is valid only until the next step."""

    measure: Callable[[], Measurements]  # It returns metrics by tag, so unrecorded steps need not compute them.
    priorities: Tensor | None = None  # Prioritised replay uses these errors of the critic, one per row.


class Agent(nn.Module):
    """An agent is a learning algorithm with its networks and optimisers.

    `prepare` turns experience into batches, and `update` takes one gradient step. `state_dict` holds all its state.
    """

    Settings: ClassVar[type[AgentSettings]]
    asynchronous: ClassVar[bool] = False  # If True, each player has a process that trains shared parameters.
    needs_signal: ClassVar[str | None] = None  # If set, this key must be under `reward_signals`.
    for_teams: ClassVar[bool] = False  # If True, the algorithm needs Unity's agent groups.
    actor: Actor

    @classmethod
    def build(cls, blueprint: Blueprint) -> "Agent":
        """Build the agent for this blueprint. A team algorithm may return another class, depending on its scheme."""
        return cls(blueprint)

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__()
        self.blueprint = blueprint
        self.settings = blueprint.settings
        self.device = blueprint.device
        self.search: Search | None = None  # An algorithm that has the key `search_for_reward` sets this.
        self.gammas = np.array([signal.gamma for signal in blueprint.signals], np.float32)
        self.strengths = np.array([signal.strength for signal in blueprint.signals], np.float32)
        self.scene_strength = float(self.strengths[0]) if blueprint.signals[0].name == EXTRINSIC else 0.0

    @property
    def may_capture(self) -> bool:
        """True if gradient steps may be recorded once and then replayed.

        Another package's subclass never is, because it may count or branch in Python, which a capture would miss.
        """
        return type(self).__module__.startswith("unity_bridge.") and not self.asynchronous

    def optimizer_for(self, *modules: nn.Module) -> Adam:
        """Move the modules to the device, and return one optimiser for all their parameters."""
        parameters = [parameter for module in modules for parameter in module.to(self.device).parameters()]
        return self.blueprint.make_optimizer(parameters, self.settings.max_grad_norm)

    def optimizers(self) -> list[Adam]:
        """Return every optimiser in this agent and its submodules."""
        return optimizers_in(self)

    def tensor(self, array: np.ndarray) -> Tensor:
        """Return the array as a tensor on this agent's device."""
        return on_device(array, self.device)

    def histogram_groups(self) -> Mapping[str, nn.Module]:
        """Return the networks whose weights and gradients get histograms, by their group in the metrics schema."""
        return {"actor": self.actor}

    def gauges(self, progress: float) -> dict[str, float]:
        """Return, by tag, the metrics that have a value at any moment, such as schedules and counters."""
        searching = {} if self.search is None else {schema.TRAIN_SEARCH: self.search.strength}
        return {schema.TRAIN_LR: self.settings.learning_rate_at(progress), **searching}

    def prepare(self, data: Any) -> Any:
        """Convert stored experience into the tensors that this algorithm learns from."""
        raise NotImplementedError

    def update(self, batch: Any, progress: float) -> Update:
        """Take one gradient step on the batch. `progress` runs from 0 to 1 over `max_steps`."""
        raise NotImplementedError
