"""Whole messages: the handshake, a player's report and our answers."""

import logging
import uuid
from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.message import DecodeError

from unity_bridge.common.errors import SceneError
from unity_bridge.experience.reports import Report, Stat, Team
from unity_bridge.experience.specs import BehaviorSpec, split_team
from unity_bridge.experience.steps import Actions
from unity_bridge.protocol.messages import RESET, UnityMessage
from unity_bridge.wire.entries import read_spec, read_steps
from unity_bridge.wire.packed_reading import PackedReader, open_envelope
from unity_bridge.wire.packed_writing import step_message
from unity_bridge.wire.side_channels import STATS_CHANNEL, frames, read_stat

log = logging.getLogger(__name__)

PROTOCOL = "1.5.0"
TRAINER_VERSION = "1.1.0"  # of the ML-Agents that we speak like
OK, CLOSING = 200, 400
FAREWELL = UnityMessage(header={"status": CLOSING}).SerializeToString()
# All but training analytics: nothing about a run is passed on to Unity's analytics.
_CAPABILITIES = (
    "baseRLCapabilities",
    "concatenatedPngObservations",
    "compressedChannelMapping",
    "hybridActions",
    "variableLengthObservation",
    "multiAgentGroups",
)


def parse(content: bytes) -> Any:
    try:
        return UnityMessage.FromString(content)
    except DecodeError as error:
        raise SceneError("A player sent a message that is not ML-Agents' protocol.") from error


def is_greeting(message: Any) -> bool:
    return bool(message.unity_output.rl_initialization_output.communication_version)


def _answer() -> Any:
    message = UnityMessage()
    message.header.status = OK
    return message


class Connection:
    """The state of one connection, from its greeting on.

    `deliver` is given each side-channel message with its channel's id, and returns whether anybody reads that channel.
    """

    def __init__(
        self,
        player: int,
        greeting: Any,
        deliver: Callable[[bytes, bytes], bool] = lambda channel, payload: False,
    ) -> None:
        hello = greeting.unity_output.rl_initialization_output
        self.package_version = hello.package_version
        if hello.communication_version.split(".")[0] != PROTOCOL.split(".")[0]:
            raise SceneError(
                f"The player speaks protocol {hello.communication_version} (com.unity.ml-agents "
                f"{hello.package_version}), and the trainer {PROTOCOL}. Build it with package 2.0 or later."
            )
        self._player, self._deliver = player, deliver
        self._flat_actions = not hello.capabilities.hybridActions
        self._brains: dict[str, Any] = {}
        self._specs: dict[str, BehaviorSpec] = {}
        self._readers: dict[bytes, PackedReader] = {}
        self._unknown_channels: set[bytes] = set()
        self._tick = 0

    def welcome(self, seed: int, areas: int) -> bytes:
        message = _answer()
        hello = message.unity_input.rl_initialization_input
        hello.seed, hello.num_areas = seed % 2**31, areas
        hello.communication_version, hello.package_version = PROTOCOL, TRAINER_VERSION
        for name in _CAPABILITIES:
            setattr(hello.capabilities, name, True)
        return message.SerializeToString()

    def reset(self, side_channels: bytes) -> bytes:
        message = _answer()
        message.unity_input.rl_input.command = RESET
        message.unity_input.rl_input.side_channel = side_channels
        return message.SerializeToString()

    def step(self, actions: Mapping[str, Actions], side_channels: bytes) -> bytes:
        """Actions carry no ids: Unity matches them to the deciding entries by position."""
        return step_message(actions, side_channels, self._flat_actions)

    def read_packed(self, content: bytes) -> Report | None:
        """A step message in which there is nothing new, compressed or wrong. Any other is for `read`."""
        if (opened := open_envelope(content)) is None:
            return None
        teams = []
        for name, span in sorted(opened[0].items()):
            reader = self._readers.get(name)
            if reader is None or (steps := reader.read(content, span, self._tick + 1)) is None:
                return None
            teams.append(Team(name.decode(), reader.spec, steps))
        self._tick += 1
        return Report(self._player, teams, self._stats(opened[1]) if opened[1] else [])

    def read(self, message: Any) -> Report:
        self._tick += 1
        output = message.unity_output
        for brain in output.rl_initialization_output.brain_parameters:
            self._brains[brain.brain_name] = brain
        infos = output.rl_output.agentInfos
        teams = []
        for wire_name in sorted(infos):  # a protobuf map's own order changes from run to run
            if entries := infos[wire_name].value[:]:
                spec = self._specs.get(wire_name) or self._learn_spec(wire_name, entries[0])
                teams.append(Team(wire_name, spec, read_steps(spec, entries, self._player, self._tick)))
                if wire_name.encode() not in self._readers and PackedReader.can_read(entries[0]):
                    self._readers[wire_name.encode()] = PackedReader(spec, entries[0], self._player)
        return Report(self._player, teams, self._stats(output.rl_output.side_channel))

    def _learn_spec(self, wire_name: str, first_entry: Any) -> BehaviorSpec:
        if wire_name not in self._brains:
            raise SceneError(f"The player sent agents of '{wire_name}' without that behaviour's parameters.")
        name, brain = split_team(wire_name)[0], self._brains[wire_name]
        spec = self._specs[wire_name] = read_spec(name, brain, first_entry, self.package_version)
        return spec

    def _stats(self, data: bytes) -> list[Stat]:
        stats = []
        for channel, payload in frames(data):
            is_read = self._deliver(channel, payload)
            if channel == STATS_CHANNEL:
                stats.append(read_stat(payload))
            elif not is_read and channel not in self._unknown_channels:
                self._unknown_channels.add(channel)
                log.warning(
                    "The scene sends on side channel %s, which no trainer reads. To read it from Python, pass "
                    "side_channels=[...].",
                    uuid.UUID(bytes_le=channel),
                )
        return stats
