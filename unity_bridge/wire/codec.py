"""Reading and writing whole messages: the handshake, a player's report and the trainer's answers."""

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
from unity_bridge.wire.packed_reading import PackedReader, locate_entries
from unity_bridge.wire.packed_writing import step_message
from unity_bridge.wire.side_channels import STATS_CHANNEL, frames, read_stat

log = logging.getLogger(__name__)

PROTOCOL = "1.5.0"
TRAINER_VERSION = "1.1.0"  # Players are told that the trainer is this version of ML-Agents.
OK, CLOSING = 200, 400
CLOSE_MESSAGE = UnityMessage(header={"status": CLOSING}).SerializeToString()
# Training analytics is left out, so that nothing about a run is passed on to Unity's analytics.
_CAPABILITIES = (
    "baseRLCapabilities",
    "concatenatedPngObservations",
    "compressedChannelMapping",
    "hybridActions",
    "variableLengthObservation",
    "multiAgentGroups",
)


def parse(content: bytes) -> Any:
    """Return the bytes as a UnityMessage, or raise SceneError."""
    try:
        return UnityMessage.FromString(content)
    except DecodeError as error:
        raise SceneError("A player sent a message that is not ML-Agents' protocol.") from error


def _answer(**unity_input: Any) -> bytes:
    return UnityMessage(header={"status": OK}, unity_input=unity_input).SerializeToString()


class Connection:
    """Decodes one player's messages and encodes the answers, from its greeting on.

    `deliver` is called with the channel's id and the payload of each side-channel message, and returns whether anybody
    reads that channel.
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
        """Return the answer to the greeting, with the seed, the number of training areas and our capabilities."""
        versions = {"communication_version": PROTOCOL, "package_version": TRAINER_VERSION}
        hello = {"seed": seed % 2**31, "num_areas": areas, "capabilities": dict.fromkeys(_CAPABILITIES, True)}
        return _answer(rl_initialization_input=hello | versions)

    def reset(self, side_channels: bytes) -> bytes:
        """Return the command that resets the scene, with these side-channel messages."""
        return _answer(rl_input={"command": RESET, "side_channel": side_channels})

    def step(self, actions: Mapping[str, Actions], side_channels: bytes) -> bytes:
        """Return the message that carries each behaviour's actions, and these side-channel messages.

        Actions carry no ids: Unity matches them to the deciding entries by position.
        """
        return step_message(actions, side_channels, self._flat_actions)

    def read_packed(self, content: bytes) -> Report | None:
        """Return the report in a step message, read quickly from its bytes.

        Return None if the message holds anything new, compressed or malformed. It must then be given to `read`.
        """
        if (opened := locate_entries(content)) is None:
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
        """Return the report in any parsed step message, and remember the specs of new behaviours."""
        self._tick += 1
        output = message.unity_output
        for brain in output.rl_initialization_output.brain_parameters:
            self._brains[brain.brain_name] = brain
        infos = output.rl_output.agentInfos
        teams = []
        for wire_name in sorted(infos):  # A protobuf map's own order changes from run to run.
            if entries := infos[wire_name].value[:]:
                spec = self._specs.get(wire_name) or self._add_spec(wire_name, entries[0])
                teams.append(Team(wire_name, spec, read_steps(spec, entries, self._player, self._tick)))
                if wire_name.encode() not in self._readers and PackedReader.can_read(entries[0]):
                    self._readers[wire_name.encode()] = PackedReader(spec, entries[0], self._player)
        return Report(self._player, teams, self._stats(output.rl_output.side_channel))

    def _add_spec(self, wire_name: str, first_entry: Any) -> BehaviorSpec:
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
