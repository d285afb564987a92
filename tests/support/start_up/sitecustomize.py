"""Saves CPU time in every Python that a test starts, for which conftest.py puts this folder on PYTHONPATH."""

import atexit
import gc
import os
import sys
import time

# The garbage collector would scan all that torch and Ray import, many times as they load and once more at the exit.
gc.set_threshold(50_000)
atexit.register(lambda: "triton" in sys.modules or gc.freeze())  # Triton would report frozen objects as leaks.

# ML-Agents' loop spins on an empty queue while it waits, which takes the core from the very player that it waits for.
# Windows cannot sleep so briefly.
if "TEST_RUN_MARK" in os.environ and sys.platform != "win32":
    from multiprocessing.queues import Queue

    def get_nowait(self):
        if self.empty():
            time.sleep(0.0001)
        return self.get(False)

    Queue.get_nowait = get_nowait
