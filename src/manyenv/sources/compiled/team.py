"""Spreads a step over threads, but only once steps have proved long enough to pay for it."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import pairwise
from time import perf_counter

from manyenv.sources.compiled.kernel import Job

# Waking a thread and hearing back takes tens of microseconds, so each needs this much to do.
_SECONDS_A_THREAD = 150e-6


class Team:
    """The caller's thread takes the first part. Rows give the same bits however they are split."""

    def __init__(self, job_for: Callable[[int, int], Job], rows: int, threads: int) -> None:
        self._job_for = job_for
        self._rows = rows
        self._most = min(threads, rows)
        self._splits = {1: [job_for(0, rows)]}
        self._helpers = ThreadPoolExecutor(max(1, threads - 1), "manyenv-kernel")
        self._pending: list[Future] = []
        self._seconds = 0.0  # A running mean of a whole step's time on one thread.
        self.run = self._run_timed if self._most > 1 else self._splits[1][0].run

    def _run_timed(self) -> None:
        if self._seconds < 2 * _SECONDS_A_THREAD:
            started = perf_counter()
            self._splits[1][0].run()
            seconds = perf_counter() - started
        else:
            seconds = self._run_split(min(self._most, int(self._seconds / _SECONDS_A_THREAD)))
        # The cap keeps one stall from counting as a slow env.
        self._seconds += 0.25 * (min(seconds, 4 * (self._seconds + 1e-4)) - self._seconds)

    def _run_split(self, parts: int) -> float:
        if parts not in self._splits:
            edges = [self._rows * k // parts for k in range(parts + 1)]
            self._splits[parts] = [self._job_for(start, stop) for start, stop in pairwise(edges)]
        own, *others = self._splits[parts]
        try:
            self._pending = [self._helpers.submit(job.run) for job in others]
            started = perf_counter()
            own.run()
            seconds = perf_counter() - started
            for future in self._pending:
                future.result()
        except BaseException:
            # No thread may still be writing rows when the caller moves on.
            wait(self._pending)
            raise
        return seconds * parts

    def close(self) -> None:
        self._helpers.shutdown()
