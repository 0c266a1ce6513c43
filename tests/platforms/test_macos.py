"""Pools on a system that lacks what macOS lacks. The trainer and its workers are both patched."""

import os
import sys

import pytest
from support.faults import gone

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it patches Linux")

LIKE_MACOS = """
import fcntl, os, select, selectors, socket, sys
import gymnasium, multiprocessing.synchronize, numpy, psutil  # These keep to the real system.

sys.platform = "darwin"
for module, names in (
    (os, "eventfd memfd_create sched_getaffinity sched_setaffinity"),
    (select, "epoll poll"),
    (fcntl, "F_SETSIG"),
):
    for name in names.split():
        vars(module).pop(name, None)
selectors.DefaultSelector = selectors.SelectSelector
socket.MSG_DONTWAIT = 0

def small_pair(socketpair=socket.socketpair):
    for end in (pair := socketpair()):
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 8192)
    return pair

socket.socketpair = small_pair
"""
START = """
        import os, sys, time
        import numpy as np, psutil, pytest, manyenv
        from support.envs import Counter, Scripted, only_in, sleep_for
"""


@pytest.fixture
def on_macos(run_script, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LIKE_MACOS)
    path = os.pathsep.join([str(tmp_path), *sys.path])
    return lambda source: run_script(START + source, PYTHONPATH=path)


def test_steps_snapshots_large_arrays_and_a_restart_with_no_worker_alive(on_macos):
    on_macos("""
        table = np.arange(2.0**18)
        kwargs = {"info": {"frame": table}, "reward": 1.0}
        with manyenv.make(Scripted, 3, num_workers=2, env_kwargs=kwargs) as envs:
            assert envs.call("evaluate", lambda: sys.platform) == ("darwin",) * 3
            envs.reset()
            _, rewards, _, _, info = envs.step([0] * 3)
            assert rewards.tolist() == [1.0] * 3 and (info["frame"] == table).all()

        with manyenv.make(Counter, 2, num_workers=1, on_error="restart") as envs:
            envs.reset(seed=0)
            saved, expected = envs.snapshot(), envs.step([0, 1])[1].tolist()
            (worker,) = psutil.Process().children()
            worker.kill()
            assert envs.step([0, 1])[3].all()
            envs.restore(saved)
            assert envs.step([0, 1])[1].tolist() == expected
    """)


def test_a_large_message_to_a_stuck_worker_ends_at_the_deadline(on_macos):
    on_macos("""
        kwargs = only_in(0, 2, on_step=sleep_for(1000))
        with manyenv.make(Scripted, 2, num_workers=1, env_kwargs=kwargs, timeout=2) as envs:
            envs.reset()
            envs.send([0], [0])
            with pytest.raises(manyenv.EnvError, match="env 0"):
                envs.set_attr("table", bytes(100_000), env_ids=[1])
    """)


def test_a_stuck_worker_ends_after_its_trainer(on_macos):
    # This returns only when the worker has let go of the script's output.
    pid = on_macos("""
        envs = manyenv.make(Scripted, backend="processes", env_kwargs={"on_step": sleep_for(1000)})
        envs.reset()
        print(*envs.call("evaluate", os.getpid), flush=True)
        envs.send([0])
        os._exit(0)
    """)
    assert gone([int(pid)])
