"""The network that acts in training and is exported to Unity."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.common.errors import SceneError, did_you_mean
from unity_bridge.experience.specs import ActionSpec, BehaviorSpec
from unity_bridge.experience.steps import Actions, Observations
from unity_bridge.networks.body import Body, Observed
from unity_bridge.networks.heads import Head
from unity_bridge.networks.holding import Holding
from unity_bridge.networks.layers import on_device
from unity_bridge.networks.normalizer import Normalizer
from unity_bridge.networks.settings import NetworkSettings

# "explore" acts as in training, "sample" as the exported model does, and "best" as under Deterministic Inference.
ActionMode = Literal["explore", "sample", "best"]


class Decisions(NamedTuple):
    """Holds what an actor decided for a batch of agents, and each agent's memory afterwards."""

    action: Actions  # These are the policy's own values, before they are mapped to Unity's range.
    for_unity: Actions
    log_prob: np.ndarray
    memory: np.ndarray

    @classmethod
    def of(cls, flat: list[np.ndarray]) -> "Decisions":
        """Build the decisions from arrays in the order in which `Actor.step` returns them."""
        return cls(Actions(*flat[:2]), Actions(*flat[2:4]), *flat[4:])


class Snapshot(NamedTuple):
    """Holds an actor's weights at one moment, so that a policy elsewhere can act with them."""

    version: int  # This counts the updates that the actor has had.
    tensors: list[Tensor]  # These are in the order of `Actor.tensors`.


def critic_only_sensors(spec: BehaviorSpec, network: NetworkSettings) -> list[int]:
    """Return the indices of the sensors that `critic_only` hides from the actor.

    An empty sensor stays with the actor, where it costs nothing. Raise SceneError if a name is unknown, or if no sensor
    would be left for the actor.
    """
    wanted, names = network.critic_only or [], [sensor.name for sensor in spec.sensors]
    for name in (each for each in wanted if each not in names):
        raise SceneError(
            f"Behaviour '{spec.name}' has no sensor named {name[:100]!r}, which critic_only asks for."
            f"{did_you_mean(name, names)} Its sensors are {', '.join(map(str, spec.sensors))}."
        )
    if not any(sensor.size and sensor.name not in wanted for sensor in spec.sensors):
        raise SceneError(f"critic_only names every sensor of behaviour '{spec.name}'. Leave one for its actor.")
    return [i for i, sensor in enumerate(spec.sensors) if sensor.size and sensor.name in wanted]


class Actor(nn.Module):
    """Maps observations to actions through a normaliser, encoders, an optional LSTM and a `head`."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings, head: Callable[[int, ActionSpec], Head]) -> None:
        super().__init__()
        self.spec, self.network = spec, network
        self.normalizer = Normalizer(spec.sensors, network.normalize)
        self.ignored = critic_only_sensors(spec, network)
        self.body = Body(spec, network, self.ignored)
        self.head = head(self.body.size, spec.actions)
        self.holding: Holding | None = None  # If an agent sets this, it explores in place of the head's own way.

    @property
    def state_size(self) -> int:
        """The number of columns of `Observations.memory`: the LSTM's state, then the state of exploration."""
        return self.network.memory_size + (self.holding or self.head).state_size

    def tensors(self) -> list[Tensor]:
        """Return every tensor that acting depends on, the normaliser's included, in a fixed order."""
        return [tensor.detach() for tensor in (*self.parameters(), *self.buffers())]

    def observe(self, observations: Observations, device: torch.device) -> Observed:
        """Return the observations as normalised tensors on the device."""
        *sensors, mask, state = inputs_of(observations, device)
        return Observed(self.normalizer(sensors), mask, state[:, : self.network.memory_size])

    def repeats(self, observations: Observations) -> np.ndarray:
        """Return a mask of the observations at which `holding` repeated an action, so that the policy had no say."""
        return observations.memory[:, self.network.memory_size] > 0

    def forward(self, observed: Observed) -> Any:
        """Return the head's distribution over actions for each row."""
        return self.head(self.body(observed), observed.mask)

    def step(self, mode: ActionMode, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Make one decision from the tensors of `inputs_of`, and return the fields of Decisions as a flat tuple.

        It uses only tensor operations, so that it can be captured.
        """
        *sensors, mask, state = inputs
        head, split = self.head, self.network.memory_size
        has_two_parts = self.state_size > split
        features, memory = self.body.step(self.normalizer(sensors), state[:, :split] if has_two_parts else state)
        policy = head(features, mask)
        exploration = state[:, split:] if has_two_parts else state
        if mode == "best" or self.network.deterministic:
            action = policy.mode()
        elif mode == "sample":
            action = policy.sample()
        elif self.holding is not None:
            action, exploration = self.holding(policy.sample(), mask, exploration)
        else:
            action, exploration = head.explore(policy, exploration)
        if has_two_parts:
            memory = torch.cat([memory, exploration], dim=1)
        return (*action, *head.to_unity(action), policy.log_prob(action), memory)

    def act(self, observations: Observations, device: torch.device, mode: ActionMode = "explore") -> Decisions:
        """Choose an action for each row of the observations, without gradients or capturing."""
        with torch.no_grad():
            results = [tensor.numpy(force=True) for tensor in self.step(mode, *inputs_of(observations, device))]
        return Decisions.of(results)


def inputs_of(observations: Observations, device: torch.device) -> list[Tensor]:
    """Return the inputs of `Actor.step` as tensors on the device: each sensor, the action mask and the memory."""
    return [
        on_device(array, device)
        for array in (*observations.sensors, observations.mask.astype(np.float32), observations.memory)
    ]
