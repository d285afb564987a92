"""The mock player in a thread of the test's process. It still speaks gRPC over a real socket.

A process of its own takes a third of a second to start, or over a second with numba, and hundreds of tests need one.
"""

import os
import threading
from pathlib import Path
from urllib.parse import unquote

from unity_bridge.mock.main import main
from unity_bridge.wire.process import PlayerProcess


class PlayerThread(PlayerProcess):
    pid, exit_code = None, None

    def __init__(self, build, port, no_graphics, log_file, user_args):
        self._log_file = log_file
        arguments = ["--scene", unquote(Path(build).stem), "--mlagents-port", str(port), *["-nographics"] * no_graphics]
        arguments += ["-logFile", str(log_file or os.devnull), *user_args]
        self._thread = threading.Thread(target=self._play, args=[arguments], daemon=True)
        self._thread.start()

    def _play(self, arguments):
        try:
            main(arguments)
        except SystemExit as ending:
            self.exit_code = ending.code
        else:
            self.exit_code = 0

    def end(self, grace_seconds):
        """A thread cannot be killed. It ends at its next call, which finds the server closed."""
        self._thread.join(grace_seconds)


def start_player(build, port, no_graphics, log_file, user_args):
    """A player with a fault gets a process, because it may crash or hang."""
    kind = PlayerProcess if "--fault" in user_args else PlayerThread
    return kind(build, port, no_graphics, log_file, user_args)
