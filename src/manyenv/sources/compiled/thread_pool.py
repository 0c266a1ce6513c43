"""A kernel's job on a pool of threads."""

from manyenv.compiler.c_functions import function_address
from manyenv.compiler.threads.pool import CFunction, ThreadPool
from manyenv.compiler.threads.words import WANTS_HELPERS
from manyenv.sources.compiled import kernel


class SharedJob(kernel.Job):
    """A job over rows 0 to `rows`, on threads of its own that start once a step is worth it."""

    def __init__(
        self,
        work: kernel.Kernel,
        columns: kernel.JobMemory,
        rows: int,
        first_row: int,
        threads: int,
    ) -> None:
        self.threads = ThreadPool(threads)
        self._closed = False
        super().__init__(CFunction(self.threads.lead), columns, (0, rows), first_row)
        self._timing = self.threads.timing(function_address(work))
        self._words[kernel.JOB_TIMING] = self._timing.ctypes.data

    def _attend(self, status: int) -> None:
        if status & WANTS_HELPERS and not self._closed:
            self.threads.start()
        if status & kernel.FAULTED:
            super()._attend(status)

    def close(self) -> None:
        self._closed = True
        self.threads.stop()
