"""Runs a Collector on a node of a Ray cluster, with players and policies of its own."""

import contextlib
import dataclasses
import logging
import socket
import tempfile
from collections.abc import Mapping
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from unity_bridge.agents.base import Agent
from unity_bridge.collecting.collector import Collector
from unity_bridge.collecting.policies import TorchPolicy
from unity_bridge.collecting.sampler import SampleBatch
from unity_bridge.common.errors import BridgeError, ConfigError, PlayerError
from unity_bridge.config.behavior import BehaviorSettings
from unity_bridge.experience.specs import BehaviorSpec
from unity_bridge.mock.launcher import resolve_env
from unity_bridge.networks.actor import Snapshot
from unity_bridge.wire.builds import find_build
from unity_bridge.wire.players import LaunchOptions, Players
from unity_bridge.wire.ports import any_free_ports

EPISODES_PER_PLAYER = 2**40  # Each player has its own range of episode ids, so that collectors never share one.


class Request(NamedTuple):
    """Asks a remote collector for its next batch, and brings it any new weights and environment parameters."""

    wanted: Mapping[str, int]
    # Each behaviour's weights come with their version, and only if this collector lacks that version.
    weights: Mapping[str, tuple[int, list[np.ndarray]]]
    parameters: tuple[bytes, bool] | None  # The flag says whether to reset the scene.
    settings: Mapping[str, BehaviorSettings] = {}  # These come with a behaviour's first weights.


class Response(NamedTuple):
    """Holds a remote collector's batch or error, its log messages with their levels, and its machine's name."""

    batch: SampleBatch | None
    messages: list[tuple[int, str]]
    error: BridgeError | None
    node: str


class RemoteCollector:
    """Collects experience as a Ray actor.

    Its players start at the first request, so that their errors are sent back.
    """

    def __init__(self, launch: LaunchOptions, agents: Mapping[str, type[Agent]], parameters: bytes) -> None:
        self._launch, self._agents, self._parameters = launch, agents, parameters
        self._specs: dict[str, BehaviorSpec] = {}
        self._collector: Collector | None = None
        self._policies: dict[str, TorchPolicy] = {}
        self._closing = contextlib.ExitStack()
        self._messages = BufferingHandler(capacity=10**6)
        logger = logging.getLogger("unity_bridge")
        logger.handlers, logger.propagate = [self._messages], False
        logger.setLevel(logging.INFO)
        torch.set_num_threads(1)
        torch.manual_seed((launch.seed + launch.numbers[0]) % 2**32)

    def _start(self) -> Collector:
        launch = self._launch
        assert launch.env is not None
        own = Path(self._closing.enter_context(tempfile.TemporaryDirectory("", "unity-bridge-", None, True)))
        try:
            build = find_build(resolve_env(launch.env, launch.env_args, own))
        except PlayerError as error:
            raise ConfigError(f"{error} Every node needs the build at that same path.") from error
        logs = launch.log_folder if launch.log_folder and launch.log_folder.is_dir() else own
        ports = dict(zip(launch.numbers, any_free_ports(len(launch.numbers)), strict=True))
        players = Players(dataclasses.replace(launch, build=build, log_folder=logs, ports=ports), self._parameters)
        self._closing.callback(players.close)
        return Collector(players, lambda spec, team: self._policies[spec.name], parameters=self._parameters)

    def _new_policy(self, spec: BehaviorSpec, settings: BehaviorSettings) -> TorchPolicy:
        """Build a policy for a new behaviour. Its weights come with the same request, before it first acts."""
        cpu = torch.device("cpu")
        agent = self._agents[settings.trainer_type].build(settings.blueprint(spec, cpu))
        return TorchPolicy(agent.actor, -1, cpu, "explore" if settings.learns else "sample")

    def _batch(self, request: Request) -> SampleBatch:
        self._collector = self._collector or self._start()
        self._policies |= {name: self._new_policy(self._specs[name], x) for name, x in request.settings.items()}
        for name, (version, arrays) in request.weights.items():
            self._policies[name].load(Snapshot(version, [torch.tensor(array) for array in arrays]))
        if request.parameters is not None:
            self._collector.set_parameters(*request.parameters)
        batch, first = self._collector.collect(request.wanted), self._launch.numbers[0] * EPISODES_PER_PLAYER
        self._specs |= {spec.name: spec for spec in batch.new_behaviors}
        numbered = {name: data._replace(episode_id=data.episode_id + first) for name, data in batch.transitions.items()}
        return batch._replace(transitions=numbered)

    def collect(self, request: Request) -> Response:
        """Collect one batch, and return it, or the error that prevented it, with all that was logged meanwhile."""
        batch = error = None
        try:
            batch = self._batch(request)
        except BridgeError as failure:
            error = failure
        records, self._messages.buffer = self._messages.buffer, []
        messages = [(record.levelno, record.getMessage()) for record in records]
        return Response(batch, messages, error, socket.gethostname())

    def close(self) -> None:
        """Close the players and remove their temporary folder."""
        self._closing.close()
