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
from unity_bridge.networks.layers import on_device
from unity_bridge.networks.normalizer import Normalizer
from unity_bridge.networks.settings import NetworkSettings

# As in training; as the exported model does; or as it does under Deterministic Inference.
ActionMode = Literal["explore", "sample", "best"]


class Decisions(NamedTuple):
    action: Actions  # as sampled
    for_unity: Actions
    log_prob: np.ndarray
    memory: np.ndarray

    @classmethod
    def of(cls, flat: list[np.ndarray]) -> "Decisions":
        """From arrays in the order that `Actor.step` gives them."""
        return cls(Actions(*flat[:2]), Actions(*flat[2:4]), *flat[4:])


class Snapshot(NamedTuple):
    version: int  # the updates that it has had
    tensors: list[Tensor]  # as `Actor.tensors` gives them


def critic_only_sensors(spec: BehaviorSpec, network: NetworkSettings) -> list[int]:
    """Their indices. An empty sensor stays with the actor, where it costs nothing."""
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
    """Normaliser, encoders, memory and a `head`. Called on a batch's observations, it gives their distribution."""

    def __init__(self, spec: BehaviorSpec, network: NetworkSettings, head: Callable[[int, ActionSpec], Head]) -> None:
        super().__init__()
        self.spec, self.network = spec, network
        self.normalizer = Normalizer(spec.sensors, network.normalize)
        self.ignored = critic_only_sensors(spec, network)
        self.body = Body(spec, network, self.ignored)
        self.head = head(self.body.size, spec.actions)

    @property
    def state_size(self) -> int:
        """Columns of `Observations.memory`: the LSTM's, then the head's exploration state."""
        return self.network.memory_size + self.head.state_size

    def tensors(self) -> list[Tensor]:
        """All that acting depends on, the normaliser included, in a fixed order."""
        return [tensor.detach() for tensor in (*self.parameters(), *self.buffers())]

    def observe(self, observations: Observations, device: torch.device) -> Observed:
        *sensors, mask, state = inputs_of(observations, device)
        return Observed(self.normalizer(sensors), mask, state)

    def forward(self, observed: Observed) -> Any:
        return self.head(self.body(observed), observed.mask)

    def step(self, mode: ActionMode, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The fields of Decisions, flat, from `inputs_of`. Tensor operations only, so that it can be captured."""
        *sensors, mask, state = inputs
        head, split = self.head, self.network.memory_size
        features, memory = self.body.step(self.normalizer(sensors), state[:, :split] if head.state_size else state)
        policy = head(features, mask)
        exploration = state[:, split:] if head.state_size else state
        if mode == "best" or self.network.deterministic:
            action = policy.mode()
        elif mode == "sample":
            action = policy.sample()
        else:
            action, exploration = head.explore(policy, exploration)
        if head.state_size:
            memory = torch.cat([memory, exploration], dim=1)
        return (*action, *head.to_unity(action), policy.log_prob(action), memory)

    def act(self, observations: Observations, device: torch.device, mode: ActionMode = "explore") -> Decisions:
        with torch.no_grad():
            results = [tensor.numpy(force=True) for tensor in self.step(mode, *inputs_of(observations, device))]
        return Decisions.of(results)


def inputs_of(observations: Observations, device: torch.device) -> list[Tensor]:
    """The sensors, the mask and the state."""
    return [
        on_device(array, device)
        for array in (*observations.sensors, observations.mask.astype(np.float32), observations.memory)
    ]
