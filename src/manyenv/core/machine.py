"""How many cores and how much memory this process may really use."""

import contextlib
import ctypes
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# Under any of these, OpenMP binds the thread that loads it, as torch's does, to one core.
OPENMP_BINDING = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"


def usable_cores(
    root: Path = _CGROUP_ROOT, membership: Path = _MEMBERSHIP, *, for_processes: bool = False
) -> int:
    """The cores in our affinity mask, capped by any cgroup quota and by our share of a job.

    New threads are bound as this one is, but worker processes get all of `unbound_cores`.
    """
    cores = unbound_cores() if for_processes else _affinity(0)
    # A launcher that has given each rank its own cores still has all of them itself.
    limits = [len(cores and cores | _affinity(os.getppid())) or os.cpu_count() or 1]
    for group in _groups("cpu", root, membership):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2 and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    ranks = _count("LOCAL_WORLD_SIZE") or _count("OMPI_COMM_WORLD_LOCAL_SIZE") or 1
    shares = [min(limits) // ranks, len(cores) or limits[0]]
    if task_cores := _count("SLURM_CPUS_PER_TASK"):
        # A task is one rank, or else a launcher of several.
        shares.append(task_cores // math.ceil(ranks / (_count("SLURM_NTASKS_PER_NODE") or 1)))
    return max(1, min(shares))


def unbound_cores() -> set[int]:
    """Our affinity mask as it was before OpenMP narrowed it. Empty where there are no masks."""
    cores = _affinity(0)
    if not (cores and any(name in os.environ for name in OPENMP_BINDING)):
        return cores
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    places: list[set[int]] = []
    for path in set(re.findall(r" (/.*/lib[gi]?omp[^/\n]*\.so[.\d]*)$", maps, re.MULTILINE)):
        with contextlib.suppress(OSError, AttributeError):
            runtime = ctypes.CDLL(path)
            for place in range(runtime.omp_get_num_places()):
                members = (ctypes.c_int * runtime.omp_get_place_num_procs(place))()
                runtime.omp_get_place_proc_ids(place, members)
                places.append(set(members))
    return cores.union(*places) if cores in places else cores


def _affinity(pid: int) -> set[int]:
    try:
        return os.sched_getaffinity(pid)
    except (AttributeError, OSError):
        return set()


def _count(variable: str) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else 0


def usable_memory(root: Path = _CGROUP_ROOT, membership: Path = _MEMBERSHIP) -> int:
    """The bytes that are free on the machine, capped by any cgroup limit."""
    limits = [psutil.virtual_memory().available]
    for group in _groups("memory", root, membership):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return min(limits)


def resident_memory() -> int:
    """Without shared pages, which Linux counts again for each map of them."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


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
