"""This machine's cores and memory, within a container's limits."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUP = Path("/sys/fs/cgroup")
_PROCESSORS = Path("/sys/devices/system/cpu")


def _cgroup_numbers(*names: str) -> list[int]:
    """Return the numbers in these cgroup files, or none when there is no such limit."""
    with suppress(OSError, ValueError):
        return [int(word) for name in names for word in (_CGROUP / name).read_text().split()]
    return []


def _core_of(processor: int) -> str:
    """Return a name that is the same for all logical processors of one physical core."""
    with suppress(OSError):
        return (_PROCESSORS / f"cpu{processor}/topology/thread_siblings_list").read_text()
    return str(processor)


def default_threads() -> int:
    """Return the number of physical cores that this process may use."""
    process = psutil.Process()
    counts = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(process, "cpu_affinity"):  # macOS has none
        counts.append(len(set(map(_core_of, process.cpu_affinity()))))
    quota = _cgroup_numbers("cpu.max") or _cgroup_numbers(
        "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"
    )
    if quota and quota[0] > 0:
        counts.append(math.floor(quota[0] / quota[1]))
    return max(min(counts), 1)


def total_memory() -> int:
    """Return the bytes of the machine's memory, or the container's limit if that is lower."""
    limits = _cgroup_numbers("memory.max") or _cgroup_numbers("memory/memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *limits])


def free_memory() -> int:
    """Return the bytes that this process can still allocate."""
    used = psutil.Process().memory_info()
    # Linux counts the pages of mapped files as `shared`, and takes them back when it needs room.
    unused = total_memory() - used.rss + getattr(used, "shared", 0)
    return int(min(psutil.virtual_memory().available, unused))
