"""The limit: mock players answered with constant actions, over the same gRPC server, until this is killed.

python benchmarks/contenders/limit.py SCENE FOLDER PORT PLAYERS [the players' arguments]
"""

import functools
import sys
from pathlib import Path

import numpy as np

from unity_bridge.experience.steps import Actions
from unity_bridge.mock.launcher import write_launcher
from unity_bridge.wire import codec
from unity_bridge.wire.builds import find_build
from unity_bridge.wire.process import PlayerProcess
from unity_bridge.wire.server import open_servers


def main(scene: str, folder: str, port: str, players: str, *env_args: str) -> None:
    build = find_build(str(write_launcher(scene, Path(folder))))
    ports = {number: int(port) + number for number in range(int(players))}
    servers = open_servers(ports, None)
    for number, own in ports.items():
        PlayerProcess(build, own, False, Path(folder) / f"Player-{number}.log", list(env_args))
    connections: dict[int, codec.Connection] = {}
    was_reset, brains = set(), {}

    def zeros(name: str, rows: int) -> Actions:
        spec = brains[name].action_spec
        continuous = np.zeros((rows, spec.num_continuous_actions), np.float32)
        return Actions(continuous, np.zeros((rows, spec.num_discrete_actions), np.int64))

    @functools.cache
    def answer(player: int, *asked: tuple[str, int]) -> bytes:
        return connections[player].step({name: zeros(name, rows) for name, rows in asked if rows}, b"")

    while True:
        for call in servers.receive(1.0):
            message = codec.parse(call.content)
            if call.player not in connections:
                connections[call.player] = codec.Connection(call.player, message)
                call.reply(connections[call.player].welcome(call.player, 1))
            elif call.player not in was_reset:
                was_reset.add(call.player)
                call.reply(connections[call.player].reset(b""))
            else:
                output = message.unity_output
                brains = brains or {each.brain_name: each for each in output.rl_initialization_output.brain_parameters}
                teams = output.rl_output.agentInfos.items()
                asked = ((name, [entry.done for entry in entries.value].count(False)) for name, entries in teams)
                call.reply(answer(call.player, *asked))


if __name__ == "__main__":
    main(*sys.argv[1:])
