"""Starting and ending worker processes. The differences between systems are kept here."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping, Sequence

import psutil

from manyenv.core.machine import OPENMP_BINDING, unbound_cores
from manyenv.executors.processes import orphan, signals
from manyenv.executors.processes.channel import Channel

# One thread each, whatever the trainer's setting: the workers already fill the cores, and a
# thread count that followed the worker count could change how sums round.
THREAD_CAPS = dict.fromkeys(
    (
        "BLIS_NUM_THREADS",
        "MKL_NUM_THREADS",
        "NUMBA_NUM_THREADS",
        "NUMEXPR_NUM_THREADS",
        "OMP_NUM_THREADS",
        "OPENBLAS_NUM_THREADS",
        "VECLIB_MAXIMUM_THREADS",
    ),
    "1",
)

_WINDOWS_CRASH = 0xC0000000  # The least status that Windows itself ends a process with.

# A fresh interpreter, not a fork, and not `multiprocessing`, which would run the user's script.
_BOOTSTRAP = """
import os, pickle, socket, sys
sys.path[:], sys.argv[:], handle, parent, cores = pickle.load(sys.stdin.buffer)
if cores:
    os.sched_setaffinity(0, cores)
link = socket.fromshare(handle) if isinstance(handle, bytes) else socket.socket(fileno=handle)
from manyenv.executors.processes.worker import main
main(link, parent)
"""


def _interpreter() -> tuple[str, dict[str, str]]:
    """The program to run, and the variables that it needs.

    A venv's python.exe only starts the real one, with which the socket would not be shared.
    """
    if sys.platform == "win32" and sys.prefix != sys.base_prefix:
        return sys._base_executable, {"__PYVENV_LAUNCHER__": sys.executable}  # noqa: SLF001
    return sys.executable, {}


class WorkerProcess:
    def __init__(self, shared: list[int], variables: Mapping[str, str]) -> None:
        self._mark = f"{orphan.OWN_MARK}_{uuid.uuid4().hex.upper()}"
        marks = {orphan.OWN_MARK: self._mark, self._mark: "1"}
        self._started = time.time()
        python, venv = _interpreter()
        flags = ["-u"] if getattr(sys.__stdout__, "write_through", False) else []
        # Every worker would bind itself to the same core.
        inherited = {k: v for k, v in os.environ.items() if k not in OPENMP_BINDING}
        cores = unbound_cores()
        ours, theirs = socket.socketpair()
        with theirs, signals.held_back():
            try:
                self._process = subprocess.Popen(
                    # -P: a file in the working folder must not shadow what the bootstrap imports.
                    [python, *flags, "-P", "-c", _BOOTSTRAP],
                    stdin=subprocess.PIPE,
                    env={**inherited, **THREAD_CAPS, **variables, **marks, **venv},
                    pass_fds=[] if sys.platform == "win32" else [theirs.fileno(), *shared],
                    # Ctrl-C then reaches the pool alone, and an env's children can be found. Not
                    # a new session: Linux would then not let a polling worker yield to the pool.
                    process_group=0,
                    creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
                )
            except BaseException:
                ours.close()
                raise
            handle: int | bytes = theirs.fileno()
            if sys.platform == "win32":
                handle = theirs.share(self._process.pid)
            assert self._process.stdin is not None
            self._stdin = self._process.stdin
            # It stays open, so that its closing tells of our death.
            with contextlib.suppress(BrokenPipeError):
                pickle.dump((sys.path, sys.argv, handle, os.getpid(), cores), self._stdin)
                self._stdin.flush()
        self.pid = self._process.pid
        self.channel = Channel(ours)
        self._children: list[psutil.Process] = []

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def how_it_ended(self) -> str:
        try:
            code = self._process.wait(0.5)
        except subprocess.TimeoutExpired:
            return "closed its connection"
        if code >= _WINDOWS_CRASH:
            return f"crashed with status 0x{code:X}"
        if code >= 0:
            return f"exited with code {code}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by signal {-code} ({names.get(-code, 'unnamed')})"

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def stop(self) -> None:
        """End the worker alone. Any thread may call it; `kill_all` must still follow."""
        self._process.kill()

    @staticmethod
    def hang_up_all(workers: Sequence["WorkerProcess"]) -> None:
        """Tell workers to close their envs and leave. What they say meanwhile can be read."""
        # Their children are noted first, as they cannot be traced once their parent has gone.
        owners = {worker.pid: worker for worker in workers if not worker.has_exited()}
        with contextlib.suppress(psutil.Error):
            # Parents come before their children.
            for process in psutil.Process().children(recursive=True) if owners else ():
                with contextlib.suppress(psutil.Error):
                    if (owner := owners.get(process.ppid())) is not None:
                        owners[process.pid] = owner
                        owner._children.append(process)  # noqa: SLF001
        for worker in workers:
            worker.channel.stop_sending()

    @staticmethod
    def kill_all(workers: Sequence["WorkerProcess"]) -> None:
        """End workers and whatever their envs started, in one scan of the machine's processes."""
        for worker in workers:
            worker._kill()  # noqa: SLF001
        if workers:
            marks, times = zip(*((w._mark, w._started) for w in workers), strict=True)  # noqa: SLF001
            orphan.end_marked(set(marks), min(times))
        for worker in workers:
            worker.wait(1.0)

    def kill(self) -> None:
        self.hang_up_all([self])
        self.kill_all([self])

    def _kill(self) -> None:
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        for child in self._children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        self.channel.close()
        with contextlib.suppress(OSError):
            self._stdin.close()
