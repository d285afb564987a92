"""Runs one A3C worker, which has its own player and its own copy of each agent, and updates the shared agents."""

import contextlib
import dataclasses
import logging
import signal
import sys
import time
from collections.abc import Iterable
from multiprocessing.connection import Connection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from unity_bridge.agents.a3c import A3C, Estimates
from unity_bridge.agents.auxiliaries import Auxiliaries
from unity_bridge.agents.base import Measurements
from unity_bridge.agents.on_policy import OnPolicyAgent
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.console import log_to
from unity_bridge.common.errors import BridgeError
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.experience.transitions import Transitions
from unity_bridge.learning import devices
from unity_bridge.learning.updaters.base import numbers_of
from unity_bridge.learning.updaters.choice import updater_for
from unity_bridge.metrics import pace
from unity_bridge.networks.actor import Snapshot
from unity_bridge.networks.normalizer import RunningScale
from unity_bridge.networks.optimizer import SharedAdam, optimizers_in
from unity_bridge.wire.players import EditorStopped, LaunchOptions, Players


class Shared(NamedTuple):
    """Holds what a worker is sent when it first meets a behaviour. Every tensor in it is in shared memory."""

    agent: OnPolicyAgent
    auxiliaries: Auxiliaries
    progress: Tensor


class NewParameters(NamedTuple):
    """Tells a worker to send new environment parameters to its player, and whether to reset the scene."""

    parameters: bytes
    reset: bool


class Segment(NamedTuple):
    """Reports what a worker did for one behaviour."""

    updates: int
    measurements: list[dict[str, float]]
    estimates: Estimates | None


class Work(NamedTuple):
    """Reports one round of collecting and learning to the main process, with a segment per behaviour."""

    segments: dict[str, Segment]
    batch: SampleBatch  # Only its vector observations are kept, which the normaliser needs.


def _scales(agent: OnPolicyAgent, auxiliaries: Auxiliaries) -> list[Tensor]:
    normalizers = [agent.actor.normalizer, *(reward.normalizer for reward in auxiliaries.rewards.values())]
    return [tensor for scale in (*normalizers, agent.critic.scale) for tensor in scale.buffers()]


class _LocalAgent:
    """Holds a worker's own copy of one behaviour's agent, whose optimisers update the shared weights."""

    def __init__(self, shared: Shared, requested_device: str | None, random: np.random.Generator) -> None:
        self._shared = shared
        blueprint = shared.agent.blueprint
        device = devices.choose_device(requested_device, devices.is_heavy(blueprint.spec, blueprint.network))
        # The shared optimisers come in the order in which they were made, so each pairs with its local copy.
        partners = iter(optimizers_in(shared.agent, shared.auxiliaries))

        def optimizer(parameters: Iterable[nn.Parameter], max_grad_norm: float) -> SharedAdam:
            return SharedAdam(parameters, max_grad_norm, next(partners))

        self._agent = type(shared.agent)(dataclasses.replace(blueprint, device=device, make_optimizer=optimizer))
        auxiliaries = Auxiliaries(self._agent, shared.auxiliaries.plan)
        with torch.no_grad():  # This copies the weights that no optimiser holds.
            for own, theirs in zip(auxiliaries.parameters(), shared.auxiliaries.parameters(), strict=True):
                own.copy_(theirs)
        self._tensors = self._agent.actor.tensors()
        self._scales = list(
            zip(_scales(self._agent, auxiliaries), _scales(shared.agent, shared.auxiliaries), strict=True)
        )
        for name, part in self._agent.named_modules():  # The scales are copied so that a resumed run keeps its units.
            if isinstance(part, RunningScale):
                part.load_state_dict(shared.agent.get_submodule(name).state_dict())
        self._copy_scales()
        self.updater = updater_for(self._agent, random, auxiliaries, owns_normalizer=False)
        self.policy = TorchPolicy(self._agent.actor, 0, device)

    def _copy_scales(self) -> None:
        for own, shared in self._scales:
            own.copy_(shared)

    def learn(self, data: Transitions) -> Segment:
        measured: list[Measurements] = []
        updates, progress = 0, float(self._shared.progress)
        if progress < 1:
            for update in self.updater.learn(data, progress, measured.append):
                updates += 1
                measured.append(numbers_of(update))
        if updates:
            self._copy_scales()
            self.policy.load(Snapshot(self.policy.version + 1, self._tensors))
        numbers = [{tag: float(value) for tag, value in each.items()} for each in measured]
        estimates = self._agent.latest if updates and isinstance(self._agent, A3C) else None
        return Segment(updates, numbers, estimates)

    def vectors_only(self, data: Transitions) -> Transitions:
        pairs = zip(self._agent.blueprint.spec.sensors, data.observations.sensors, strict=True)
        sensors = tuple(values if sensor.kind == "vector" else values[:, :0] for sensor, values in pairs)
        return data._replace(observations=data.observations._replace(sensors=sensors))


class _Worker:
    def __init__(self, parent: Connection, players: Players, device: str | None, seed: int, parameters: bytes) -> None:
        self._parent, self._device = parent, device
        self._random = np.random.default_rng(seed)
        self._agents: dict[str, _LocalAgent] = {}
        self._collector = Collector(players, self._policy_for, parameters=parameters)

    def _receive(self) -> Shared | None:
        message = self._parent.recv()
        if isinstance(message, NewParameters):
            self._collector.set_parameters(*message)
            return None
        return message

    def _policy_for(self, spec: BehaviorSpec, team: int) -> TorchPolicy:
        if spec.name not in self._agents:
            self._parent.send(spec)
            while (shared := self._receive()) is None:
                pass
            self._agents[spec.name] = _LocalAgent(shared, self._device, self._random)
        return self._agents[spec.name].policy

    def run(self) -> None:
        while True:
            while self._parent.poll():
                self._receive()
            batch = self._collector.collect({name: local.updater.wanted() for name, local in self._agents.items()})
            start = time.perf_counter()
            segments = {name: self._agents[name].learn(data) for name, data in batch.transitions.items()}
            seconds = {**batch.seconds, pace.UPDATING: time.perf_counter() - start}
            rows = {name: self._agents[name].vectors_only(data) for name, data in batch.transitions.items()}
            self._parent.send(Work(segments, batch._replace(transitions=rows, seconds=seconds, new_behaviors=())))


def work(parent: Connection, launch: LaunchOptions, parameters: bytes, device: str | None, log_level: int) -> None:
    """Collect and learn until the parent closes the pipe or ends.

    An error that a user can fix is sent to the parent.
    """
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # On Ctrl+C the parent saves first, and then stops the workers.
    log_to(sys.stdout, log_level or logging.INFO)
    torch.set_num_threads(1)
    torch.set_default_device(None)
    seed = (launch.seed + launch.numbers[0]) % 2**32
    torch.manual_seed(seed)
    with contextlib.suppress(EOFError, ConnectionError):
        try:
            with contextlib.closing(Players(launch, parameters)) as players:
                _Worker(parent, players, device, seed, parameters).run()
        except (BridgeError, EditorStopped) as error:
            parent.send(error)
