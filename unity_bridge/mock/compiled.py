"""The decorators that compile the mock's physics.

As plain Python, physics costs more than the trainer that it is there to measure. So it is compiled if numba is
installed, which the `fast-mock` extra does.
"""

from collections.abc import Callable

try:
    from numba import njit
    from numba.extending import register_jitable

    compiled = njit(cache=True)
    inlined = register_jitable  # Such a function is compiled into compiled callers, and is plain Python for others.
except ImportError:

    def compiled(function: Callable) -> Callable:
        """Return the function unchanged, because numba is not installed."""
        return function

    inlined = compiled
