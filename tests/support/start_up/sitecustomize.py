"""Python runs this in every process that a test starts, because conftest.py puts its folder on PYTHONPATH.

The garbage collector would scan all that torch and Ray import, many times as they load and once more at the exit.
"""

import atexit
import gc

gc.set_threshold(50_000)
atexit.register(gc.freeze)
