"""This module finds how much memory the process may use. psutil alone ignores a container's or `ulimit`'s limit."""

import contextlib
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

from unity_bridge.common.errors import BridgeError

CGROUP_ROOT, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Each cgroup version has its own names for the limit's file, the usage's file, and the usage that is only cache.
_V2 = ("memory.max", "memory.current", "inactive_file")
_V1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")


class Memory(NamedTuple):
    """The process can take `free` more bytes now, and `most` bytes if other programs released theirs."""

    free: int
    most: int


def _left_in_cgroups() -> Iterator[int]:
    for line in OWN_CGROUPS.read_text("utf-8").splitlines() if OWN_CGROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            limit, usage, cache = _V1 if controllers else _V2
            own = Path(path.lstrip("/"))
            for folder in (CGROUP_ROOT / controllers / each for each in (own, *own.parents)):
                with contextlib.suppress(OSError, ValueError):  # The group may not exist, or its limit is "max".
                    stats = dict(map(str.split, (folder / "memory.stat").read_text("utf-8").splitlines()))
                    used = int((folder / usage).read_bytes()) - int(stats.get(cache, 0))
                    yield int((folder / limit).read_bytes()) - used


def _left_under_ulimit() -> Iterator[int]:
    if sys.platform == "linux":
        import resource  # psutil's own `rlimit` needs `prlimit`, which conda's Python lacks.

        usage = psutil.Process().memory_info()
        for kind, used in ((resource.RLIMIT_AS, usage.vms), (resource.RLIMIT_DATA, usage.data)):
            if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
                yield limit - used


def available_memory() -> Memory:
    """Return the memory that is left under the tightest of the machine's, the container's and `ulimit`'s limits."""
    caps, machine = [max(left, 0) for left in (*_left_in_cgroups(), *_left_under_ulimit())], psutil.virtual_memory()
    return Memory(min([machine.available, *caps]), min([machine.total, *caps]))


def format_bytes(count: float) -> str:
    """Format a number of bytes in GiB or MiB."""
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"


@contextlib.contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    """Turn Python's and PyTorch's out-of-memory errors into a BridgeError that says which settings to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not re.search(
            "can't allocate memory|not enough memory|out of memory|bad_alloc|can't start new thread", str(error)
        ):
            raise
        detail = str(error).partition("\n")[0][:200] or type(error).__name__
        raise BridgeError(
            f"Out of memory ({detail}). Lower buffer_size, batch_size or --num-envs, or allow the process more "
            "memory. --resume goes on from the last checkpoint."
        ) from error
