"""The ways of running an env that are worth timing."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from manyenv.cli.bench.probe import EnvProfile
from manyenv.cli.failures import Failure
from manyenv.core.machine import usable_cores

# Beyond these, and the cores, more processes or threads would only strain the machine.
_MOST_ASYNC_PROCESSES = 128
_MOST_WAITING_THREADS = 64
COMPILED = "compile=True"


@dataclass
class Contender:
    """One way to run the env, and how it fared.

    Attributes:
        name: A backend of ours, `COMPILED`, or one of Gymnasium's classes.
        workers: Its threads or processes.
        settings: The arguments that ask `make` for it: none for the defaults. None if not ours.
        speeds: Env steps a second in each round.
        skipped: Why it was not tried.
    """

    name: str
    workers: int
    settings: dict[str, Any] | None = None
    speeds: list[float] = field(default_factory=list)
    skipped: str | None = None
    failure: Failure | None = None

    @property
    def ours(self) -> bool:
        return self.settings is not None

    @property
    def is_default(self) -> bool:
        return self.settings == {}

    @property
    def batch_size(self) -> int | None:
        return (self.settings or {}).get("batch_size")

    @property
    def is_usable(self) -> bool:
        return self.skipped is None and self.failure is None

    @property
    def speed(self) -> float:
        return statistics.median(self.speeds)

    @property
    def quartiles(self) -> tuple[float, float]:
        low, _, high = statistics.quantiles(self.speeds, method="inclusive")
        return low, high


def choose_contenders(
    profile: EnvProfile,
    num_envs: int,
    backends: Sequence[str],
    worker_counts: Sequence[int],
    fast_math: bool = False,
) -> list[Contender]:
    """The defaults first, then ours from the fewest settings to the most, then Gymnasium's."""
    default, cores = profile.backends[0], usable_cores()
    usual = min(cores, num_envs)

    def ours(backend: str, workers: int, **more: int) -> Contender:
        settings: dict[str, Any] = {} if backend == default else {"backend": backend}
        # Ray's default is the cluster's size, which is not known here.
        if backend != "inline" and (workers != usual or backend == "ray"):
            settings["num_workers"] = workers
        contender = Contender(backend, 1 if backend == "inline" else workers, settings | more)
        if backend.replace("ray", "processes") not in profile.backends:
            contender.skipped = f"The env runs only on {', '.join(profile.backends)}."
        return contender

    contenders = [ours(default, usual)]
    for backend in backends or profile.backends:
        counts = worker_counts or _worker_counts(profile, backend, cores)
        contenders += [ours(backend, min(count, num_envs)) for count in counts]
    # Only Python envs finish one by one. Whether their times are uneven enough, the timing shows.
    if not (profile.native or profile.batched) and default in (backends or [default]):
        sizes = num_envs // 2, num_envs // 4
        contenders += [ours(default, usual, batch_size=size) for size in sizes if size > 1]
    if profile.can_compile and "threads" in (backends or ["threads"]):
        compiled = {"compile": True} | ({"fast_math": True} if fast_math else {})
        contenders.append(Contender(COMPILED, usual, compiled))
    contenders = [each for i, each in enumerate(contenders) if each not in contenders[:i]]
    contenders.sort(key=lambda each: len(each.settings or {}))
    return contenders + _gymnasiums(profile, num_envs, cores)


def _worker_counts(profile: EnvProfile, backend: str, cores: int) -> list[int]:
    counts = [cores]
    if backend == profile.backends[0]:
        # Cores may be halves of one, and cheap envs may not be worth spreading over all.
        counts += [count for count in (cores // 2, cores // 8) if count > 1]
    if profile.waits and backend == "threads":
        counts.append(max(cores, _MOST_WAITING_THREADS))
    if profile.waits and backend == "processes":
        counts.append(min(4 * cores, max(cores, _MOST_WAITING_THREADS)))
    return counts


def _gymnasiums(profile: EnvProfile, num_envs: int, cores: int) -> list[Contender]:
    serial, parallel = Contender("SyncVectorEnv", 1), Contender("AsyncVectorEnv", num_envs)
    if profile.batched:
        serial.skipped = parallel.skipped = "The env is a batch already, not a single env."
    elif profile.has_agents:
        serial.skipped = parallel.skipped = "Gymnasium takes no multi-agent envs."
    elif num_envs > max(_MOST_ASYNC_PROCESSES, cores):
        parallel.skipped = f"It would start {num_envs:,} processes."
    return [serial, parallel]
