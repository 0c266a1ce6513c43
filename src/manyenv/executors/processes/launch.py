"""Starting and ending one worker process. The differences between systems are kept here."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Mapping

import psutil

from manyenv.executors.processes import orphan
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

# A fresh interpreter, not a fork, and not `multiprocessing`, which would run the user's script.
_BOOTSTRAP = """
import pickle, socket, sys
sys.path[:], sys.argv[:], handle, parent = pickle.load(sys.stdin.buffer)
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
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = subprocess.Popen(
                    # -P: a file in the working folder must not shadow what the bootstrap imports.
                    [python, "-P", "-c", _BOOTSTRAP],
                    stdin=subprocess.PIPE,
                    env={**os.environ, **THREAD_CAPS, **variables, **marks, **venv},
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
                pickle.dump((sys.path, sys.argv, handle, os.getpid()), self._stdin)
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
        if code >= 0:
            return f"exited with code {code}"
        names = {number.value: number.name for number in signal.Signals}
        return f"was killed by signal {-code} ({names.get(-code, 'unnamed')})"

    def hang_up(self) -> None:
        """Tell the worker to close its envs and leave."""
        if not self.has_exited():
            with contextlib.suppress(psutil.Error):
                self._children = psutil.Process(self._process.pid).children(recursive=True)
        self.channel.close()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def stop(self) -> None:
        """End the worker alone. Any thread may call it; `kill` must still follow."""
        self._process.kill()

    def kill(self) -> None:
        """End the worker and whatever its envs started."""
        if sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        for child in self._children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        orphan.end_marked(self._mark, self._started)
        self.wait(1.0)
        with contextlib.suppress(OSError):
            self._stdin.close()
