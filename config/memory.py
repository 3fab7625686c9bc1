"""Finds how much memory this process may use, which in a container is less than the machine's."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller, which version 2 leaves empty: the limit, the usage, and the cache that would yield.
_CGROUP_NAMES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def memory_limits() -> tuple[int, int]:
    """Return the total and the available bytes, under the tightest of all limits."""
    machine = psutil.virtual_memory()
    total, available = machine.total, machine.available
    for limit, used in (*_cgroup_limits(), *_process_limits()):
        total, available = min(total, limit), min(available, max(0, limit - used))
    return total, available


def _cgroup_limits() -> Iterator[tuple[int, int]]:
    """Yield the limit and the usage of our cgroup, and of each one above it."""
    with suppress(OSError):  # Only Linux has them.
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _CGROUP_NAMES:
                own = PurePosixPath(group.lstrip("/"))
                for level in (own, *own.parents):
                    with suppress(OSError, ValueError):  # not visible from here, or "max"
                        folder = _CGROUP_ROOT / controller / level
                        yield _read_cgroup(folder, *_CGROUP_NAMES[controller])


def _read_cgroup(folder: Path, limit: str, usage: str, cache: str) -> tuple[int, int]:
    most, used = (int((folder / name).read_text()) for name in (limit, usage))
    with suppress(OSError, KeyError):
        stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
        used -= int(stats[cache])
    return most, used


def _process_limits() -> Iterator[tuple[int, int]]:
    """Yield the limits of `ulimit -d` and `ulimit -v`, each with its usage."""
    if sys.platform == "linux":  # macOS does not enforce them.
        process = psutil.Process()
        held = process.memory_info()
        for kind, used in ((psutil.RLIMIT_DATA, held.data), (psutil.RLIMIT_AS, held.vms)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit, used
