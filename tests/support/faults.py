import ctypes
import faulthandler
import os
import signal
import sys
import time

import psutil

from support.envs import Counter, explode

FAULTS = {
    "raise": explode,
    "exit": lambda: os._exit(3),
    "segfault": lambda: ctypes.string_at(0),
    "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "hang": lambda: time.sleep(1000),
    # Sleeps without letting go of the GIL.
    "freeze": lambda: ctypes.PyDLL(None).sleep(1000),
}
if sys.platform == "win32":
    FAULTS |= {
        # There, ctypes would turn it into an exception.
        "segfault": lambda: faulthandler._read_null(),
        "kill": lambda: os.kill(os.getpid(), signal.SIGTERM),
        "freeze": lambda: ctypes.PyDLL("kernel32").Sleep(1_000_000),
    }


class Fragile(Counter):
    """A `Counter` that fails once it is armed. Its info shows a draw from its generator."""

    def __init__(self, length=100):
        super().__init__(length)
        self.armed = {}

    def arm(self, method, fault="raise"):
        self.armed[method] = fault

    def fail(self, fault):
        FAULTS[fault]()

    def pid(self):
        return os.getpid()

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.details["draw"] = self.np_random.random()
        FAULTS.get(self.armed.get("reset"), int)()
        return result

    def step(self, action):
        result = super().step(action)
        FAULTS.get(self.armed.get("step"), int)()
        return result


def gone(pids, seconds=5):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return eventually(lambda: not any(map(running, pids)), seconds)


def eventually(holds, seconds=30):
    deadline = time.monotonic() + seconds
    while not (held := holds()) and time.monotonic() < deadline:
        time.sleep(0.01)
    return held


def await_exit(worker):
    """Until its last thread has ended. Its status is left for the pool to collect."""
    os.waitid(os.P_PID, worker, os.WEXITED | os.WNOWAIT)


def first_times(count, folder, fault):
    """A hook that fails the first `count` times that it runs, in whichever process."""

    def hook():
        if (done := len(list(folder.iterdir()))) < count:
            (folder / str(done)).touch()
            FAULTS[fault]()

    return hook


# A script that ends, or closes its pool, while another thread is stepping it.
ENDS_UNDER_A_STEP = """
    import os, threading
    import manyenv

    env, rows, *require = os.environ["POOL"].split()
    envs = manyenv.make(env, int(rows), require=require)
    envs.reset(seed=0)
    actions, stepping = envs.action_space.sample(), threading.Event()

    def work():
        for count in range(10**9):
            if count == 5:
                stepping.set()
            try:
                envs.step(actions)
            except RuntimeError:
                return

    threading.Thread(target=work, daemon=True).start()
    stepping.wait()
    if os.environ["CLOSES"]:
        envs.close()
    print("ended")
"""
