"""Times the contenders in short rounds, in turn, so that a slow spell costs each the same."""

import contextlib
import os
import time
from collections.abc import Iterator

import psutil
from tqdm import tqdm

from manyenv.cli.bench.contender_process import ContenderProcess
from manyenv.cli.bench.contenders import Contender
from manyenv.cli.bench.workload import Workload
from manyenv.cli.failures import Failure
from manyenv.core.machine import usable_cores

_FEWEST_ROUNDS, _USUAL_ROUNDS = 3, 11
_LONGEST_ROUND_SECONDS = 0.5
_LOAD_SECONDS = 0.2


def time_in_rounds(
    workload: Workload, contenders: list[Contender], seconds: float, timeout: float
) -> None:
    """Give each contender its speeds, or the reason that it has none."""
    with contextlib.ExitStack() as stack:
        entries = []
        usable = [contender for contender in contenders if contender.is_usable]
        for contender in tqdm(usable, "building", leave=False, disable=None):
            process = stack.enter_context(ContenderProcess(workload, timeout))
            with _noting_failure(contender, process):
                contender.skipped = process.build(contender)
            entries.append((contender, process))
        _run_rounds(entries, seconds, min(_LONGEST_ROUND_SECONDS, timeout / 4))


def idle_cores() -> float:
    """How many of our cores other programs leave alone just now."""
    loads = psutil.cpu_percent(_LOAD_SECONDS, percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(loads))
    # A container may number its cores apart from their loads.
    ours = [load for core, load in enumerate(loads) if core in allowed]
    idle = sum(1 - load / 100 for load in (ours if len(ours) == len(allowed) else loads))
    return min(idle, float(usable_cores()))


def _run_rounds(
    entries: list[tuple[Contender, ContenderProcess]], seconds: float, longest: float
) -> None:
    rounds, began = 0, time.perf_counter()
    bar_format = "timing: {percentage:3.0f}%|{bar}|"
    with tqdm(total=seconds, bar_format=bar_format, leave=False, disable=None) as bar:
        while entries := [entry for entry in entries if entry[0].is_usable]:
            length = min(seconds / _USUAL_ROUNDS / len(entries), longest)
            for contender, process in entries:
                with _noting_failure(contender, process):
                    contender.speeds.append(process.speed(length))
                bar.update(min(time.perf_counter() - began, seconds) - bar.n)
            rounds += 1
            if rounds >= _FEWEST_ROUNDS and time.perf_counter() - began >= seconds:
                return


@contextlib.contextmanager
def _noting_failure(contender: Contender, process: ContenderProcess) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        contender.failure = failure
        contender.speeds.clear()
    if not contender.is_usable:
        process.close()
