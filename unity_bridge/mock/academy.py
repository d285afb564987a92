"""Unity's side of the protocol: the handshake, and the order of events within a physics tick."""

from collections.abc import Callable
from typing import Any

import numpy as np

from unity_bridge.mock.agents import Agents
from unity_bridge.mock.encoding import EntryEncoder
from unity_bridge.mock.packages import Package
from unity_bridge.mock.world import World
from unity_bridge.protocol.messages import QUIT, RESET, UnityMessage

Exchange = Callable[[Any], Any]


class Quit(Exception):
    """The trainer has told the player to quit."""


def _message() -> Any:
    message = UnityMessage()
    message.header.status = 200
    return message


def _input_of(reply: Any) -> Any:
    if reply.header.status != 200 or reply.unity_input.rl_input.command == QUIT:
        raise Quit
    return reply.unity_input


def handshake(exchange: Exchange, package: Package) -> tuple[Any, Any]:
    """Greet the trainer, and return its initialisation and its first command. That command may be slow to come."""
    greeting = _message()
    hello = greeting.unity_output.rl_initialization_output
    hello.name, hello.package_version, hello.communication_version = "AcademySingleton", package.version, "1.5.0"
    for capability in hello.capabilities.DESCRIPTOR.fields:
        setattr(hello.capabilities, capability.name, True)
    initialization = _input_of(exchange(greeting)).rl_initialization_input
    return initialization, _input_of(exchange(_message())).rl_input


class Academy:
    """Steps a scene's behaviours and exchanges their messages with the trainer, as Unity's Academy does."""

    def __init__(self, world: World, behaviors: list[Agents], exchange: Exchange, package: Package) -> None:
        self._world, self._exchange = world, exchange
        self._behaviors = {f"{agents.behavior}?team={agents.team}": agents for agents in behaviors}
        self._encoders = {name: EntryEncoder(agents, package) for name, agents in self._behaviors.items()}
        self.decisions = 0  # This counts the decisions that the trainer has answered.
        self._announced: set[str] = set()
        self._reset()

    def _reset(self) -> None:
        """Restart every enabled agent.

        As in Unity, no episode's end is sent, ids stay, and stacked observations are not cleared.
        """
        self._step = 0
        for agents in self._behaviors.values():
            agents.restart(agents.enabled)

    def tick(self) -> None:
        """Run one physics tick: collect requests for decisions, exchange them with the trainer, act, and move."""
        decided, has_entries = {}, False
        self._world.ticks += 1
        for name, agents in self._behaviors.items():
            rows = decided[name] = agents.deciding(self._step)
            if len(rows):
                agents.request_decisions(rows)
            has_entries = has_entries or bool(agents.queue)
        self._step += 1
        if has_entries:
            self._apply_command(_input_of(self._exchange(self._report())).rl_input, decided)
        for name, agents in self._behaviors.items():
            if len(rows := agents.acting(decided[name])):
                agents.act(rows)
                agents.interrupt_overdue(rows)
            agents.physics()

    def _report(self) -> Any:
        message = _message()
        output = message.unity_output
        for name, agents in self._behaviors.items():
            if agents.queue and name not in self._announced:
                self._announced.add(name)
                spec = {
                    "num_continuous_actions": agents.continuous_size,
                    "num_discrete_actions": len(agents.branches),
                    "discrete_branch_sizes": agents.branches,
                }
                output.rl_initialization_output.brain_parameters.add(
                    brain_name=name, is_training=True, action_spec=spec
                )
            if name in self._announced:
                # An idle behaviour stays in the map, with no entries.
                entries = b"".join(map(self._encoders[name].encode, agents.queue))
                output.rl_output.agentInfos[name].MergeFromString(entries)
                agents.queue = []
        output.rl_output.side_channel = self._world.take_outgoing()
        return message

    def _apply_command(self, command: Any, decided: dict[str, np.ndarray]) -> None:
        self._world.receive(command.side_channel)
        if command.command == RESET:
            self._world.log("Reset")
            self._reset()
            return
        for name, agents in self._behaviors.items():
            if len(rows := decided[name]):
                actions = command.agent_actions[name].value[:]
                if len(actions) != len(rows):
                    raise ValueError(f"{len(rows)} agents of {name} asked for a decision, and {len(actions)} got one.")
                self.decisions += len(rows)
                if agents.continuous_size:
                    agents.continuous[rows] = [action.continuous_actions[:] for action in actions]
                if agents.branches:
                    agents.discrete[rows] = [action.discrete_actions[:] for action in actions]
