"""How many cores and how much memory this process may really use."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores(root: Path = _CGROUP_ROOT, membership: Path = _MEMBERSHIP) -> int:
    """The cores in our affinity mask, capped by any cgroup quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limits = [cores or 1]
    for group in _groups("cpu", root, membership):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def usable_memory(root: Path = _CGROUP_ROOT, membership: Path = _MEMBERSHIP) -> int:
    """The bytes that are free on the machine, capped by any cgroup limit."""
    limits = [psutil.virtual_memory().available]
    for group in _groups("memory", root, membership):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def resident_memory() -> int:
    return psutil.Process().memory_info().rss


def require_memory(num_envs: int, row_bytes: float, usable: int | None = None) -> None:
    usable = usable_memory() if usable is None else usable
    if num_envs * row_bytes > usable:
        raise MemoryError(
            f"num_envs={num_envs:,} needs at least {num_envs * row_bytes / 2**30:,.1f} GiB of "
            f"memory ({row_bytes:,.0f} bytes an env), and {usable / 2**30:,.1f} GiB is available"
        )


def _groups(controller: str, root: Path, membership: Path) -> Iterator[Path]:
    """The folders of our cgroup and its ancestors, in version 1 or 2. Any may hold a limit."""
    try:
        lines = membership.read_text().splitlines()
    except OSError:
        return
    for line in lines:
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (root / controllers / part for part in (group, *group.parents))


def _numbers(file: Path) -> list[int]:
    """The integers in a cgroup file; none if it is missing or says "max"."""
    try:
        return [int(word) for word in file.read_text().split()]
    except (OSError, ValueError):
        return []
