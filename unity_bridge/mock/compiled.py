"""The decorator that compiles the mock's physics.

As plain Python, physics costs more than the trainer that it is there to measure. So it is compiled if numba is
installed, which the `fast-mock` extra does.
"""

from collections.abc import Callable

try:
    from numba import njit

    compiled = njit(cache=True)
except ImportError:

    def compiled(function: Callable) -> Callable:
        """Return the function unchanged, because numba is not installed."""
        return function
