"""The mock player's process."""

import argparse
import contextlib
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import grpc

from unity_bridge.mock.academy import Academy, Quit, handshake
from unity_bridge.mock.arguments import MAX_AGENTS, parse_arguments
from unity_bridge.mock.catalog import find_scene, require_drawn
from unity_bridge.mock.errors import MockError
from unity_bridge.mock.faults import hang, inject
from unity_bridge.mock.world import World
from unity_bridge.protocol.messages import EXCHANGE, UnityMessage


def _play(options: argparse.Namespace, log: Callable[[str], None], stack: contextlib.ExitStack) -> None:
    # On Windows a launcher is a copy of this command under the scene's name.
    scene = find_scene(options.scene or unquote(Path(sys.argv[0]).stem))
    if options.mlagents_port is None:
        raise MockError(
            "No --mlagents-port was given. Pass this player to mlagents-learn --env, or to UnityEnvironment."
        )
    if options.mistake and scene.name != "Forage":
        raise MockError(f"--mistake is for the scene Forage, and not for {scene.name}.")
    if options.video:
        require_drawn(scene.name)
    faults = [fault for fault in options.faults if fault.port in (None, options.mlagents_port)]
    if any(fault.kind == "absent" for fault in faults):
        log("Fault: absent")
        hang()
    build = scene.load()
    obeys_proxy = any(fault.kind == "proxy" for fault in faults)
    channel = grpc.insecure_channel(
        f"localhost:{options.mlagents_port}", [("grpc.enable_http_proxy", int(obeys_proxy))]
    )
    stack.callback(channel.close)
    call = channel.unary_unary(EXCHANGE, UnityMessage.SerializeToString, UnityMessage.FromString)
    initialization, first_command = handshake(call, options.package_version)
    count = (options.agents or scene.agents) * max(initialization.num_areas, 1)
    if count > MAX_AGENTS:
        raise MockError(f"--agents times --num-areas is {count}; the mock takes at most {MAX_AGENTS}.")
    log(f"Scene {scene.name}, seed {initialization.seed}, {count} agents")
    world = World(initialization.seed, not options.nographics, log, options.reward_scale, options.mistake)
    world.receive(first_command.side_channel)
    sent = 0

    def exchange(message: Any) -> Any:
        nonlocal sent
        sent += 1
        for fault in faults:
            if sent == fault.at:
                log(f"Fault: {fault.kind}")
                inject(fault.kind, message, call)
        if options.step_ms:
            time.sleep(options.step_ms / 1000)
        if options.tally and (sent - 1) % options.tally == 0:
            log(f"Tally: {time.time():.4f} s, {sent - 1} messages, {academy.decisions} decisions")
        return call(message)

    behaviors = build(world, count)
    for agents in [each for each in behaviors if options.behavior_name and each.behavior == behaviors[0].behavior]:
        agents.behavior = options.behavior_name
    academy = Academy(world, behaviors, exchange, options.package_version)
    video = None
    if options.video:
        from unity_bridge.mock.kit.video import Video

        video = stack.enter_context(contextlib.closing(Video(options.video, behaviors)))
    while True:
        academy.tick()
        if video:
            video.tick()


def main(arguments: Sequence[str] | None = None) -> None:
    """Play the scene that the command line names until the trainer quits. Errors go to the player's log."""
    arguments = sys.argv[1:] if arguments is None else arguments
    try:
        options = parse_arguments(arguments)
    except MockError as error:
        sys.exit(str(error))
    with contextlib.ExitStack() as stack:
        file: Any = sys.stderr
        if options.log_file not in (None, "-"):
            file = stack.enter_context(open(options.log_file, "w", encoding="utf-8"))

        def log(line: str) -> None:
            print(line, file=file, flush=True)

        log(f"Unity Bridge mock player: {' '.join(arguments)}")
        try:
            with contextlib.ExitStack() as opened:
                _play(options, log, opened)
        except (Quit, grpc.RpcError):
            log("The trainer has gone. Quitting.")
        except Exception as error:
            log(str(error) if isinstance(error, MockError) else traceback.format_exc())
            sys.exit(1)
